# The flags and the environments of the programs that the sandbox runs. The code fills in each {name}.

# What `sovereign sandbox run` adds to a command's environment.
command-env:
  PULUMI_HOME: "{folder}/pulumi"
  PULUMI_BACKEND_URL: "file://{folder}/state"
  PULUMI_PYTHON_CMD: "{folder}/shims/pulumi-python"
  PULUMI_SKIP_UPDATE_CHECK: "true"
  PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true"
  PULUMI_IGNORE_AMBIENT_PLUGINS: "true"
  PIP_DISABLE_PIP_VERSION_CHECK: "1"
  SOVEREIGN_PYTHON: "{python}"
  SOVEREIGN_SANDBOX: "{folder}"
  HCLOUD_TOKEN: "{token}"
  HCLOUD_ENDPOINT: "{endpoint}"
  HETZNER_ENDPOINT: "{endpoint}"
  KUBECONFIG: "{folder}/kubeconfig"
  KUBECACHEDIR: "{folder}/kube-cache"
  # Python's clients do not understand 127.0.0.0/8 here.
  NO_PROXY: "*"
  no_proxy: "*"

# The script with which a server sets up its cluster. `root` stands for the server's disk.
cluster-script-env:
  PATH: "{folder}/shims:{folder}/bin:{path}"
  HOME: "{root}"
  KUBECACHEDIR: "{root}/.kube"
  KUBECONFIG: "{kubeconfig}"
  NO_PROXY: "*"
  SOVEREIGN_ROOT: "{root}"
  SOVEREIGN_POLL: "0.5"

# The script of a node Job. `folder` holds its files, and the shims that list their calls in `calls`.
node-job-env:
  PATH: "{folder}/bin:/usr/bin:/bin"
  SOVEREIGN_ROOT: "{root}"
  SOVEREIGN_POLL: "0.01"
  CALLS: "{folder}/calls"

# A restore from a snapshot takes these flags too.
etcd-member: &member
  data-dir: "{folder}/etcd"
  initial-advertise-peer-urls: "http://{address}:{peer_port}"
  initial-cluster: "default=http://{address}:{peer_port}"

etcd:
  <<: *member
  listen-client-urls: "http://{address}:{etcd_port}"
  advertise-client-urls: "http://{address}:{etcd_port}"
  listen-peer-urls: "http://{address}:{peer_port}"
  unsafe-no-fsync: "true"
  logger: zap
  heartbeat-interval: "50"
  election-timeout: "250"

kube-apiserver:
  authorization-mode: RBAC
  allow-privileged: "true"
  service-account-issuer: https://kubernetes.default.svc.cluster.local
  endpoint-reconciler-type: none
  # These leave work for controllers that do not run here.
  disable-admission-plugins: ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection
  # With this, a foreground deletion gets no `foregroundDeletion` finalizer, and so needs no collector.
  enable-garbage-collector: "false"
  # These four cost time at the start, or keep an idle cluster busy.
  watch-cache: "false"
  enable-priority-and-fairness: "false"
  etcd-count-metric-poll-period: "0"
  feature-gates: APIServerIdentity=false
  encryption-provider-config: "{folder}/encryption.json"
  etcd-servers: "http://{address}:{etcd_port}"
  bind-address: "{address}"
  advertise-address: "{address}"
  secure-port: "{api_port}"
  tls-cert-file: "{folder}/serving.pem"
  tls-private-key-file: "{folder}/serving.pem"
  client-ca-file: "{folder}/client-ca.crt"
  service-account-key-file: "{folder}/service.key"
  service-account-signing-key-file: "{folder}/service.key"
  service-cluster-ip-range: "{services}"

minio-env:
  MINIO_ROOT_USER: "{user}"
  MINIO_ROOT_PASSWORD: "{password}"
  MINIO_BROWSER: "off"
  MINIO_UPDATE: "off"
  # Otherwise MinIO refuses a data folder on the root disk, and claims a gigabyte of memory.
  MINIO_CI_CD: "on"

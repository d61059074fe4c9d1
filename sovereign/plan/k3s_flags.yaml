# What we know about k3s's flags. An unknown name only ever draws a warning.

# A switch takes true or false, and any other flag takes a value. A server also knows an agent's flags.
agent_switches: >-
  alsologtostderr debug disable-apiserver-lb disable-default-registry-endpoint docker enable-pprof
  nonroot-devices prefer-bundled-bin protect-kernel-defaults rootless selinux with-node-id
agent_values: >-
  airgap-extra-registry bind-address config container-runtime-endpoint data-dir default-runtime
  flannel-cni-conf flannel-conf flannel-iface image-credential-provider-bin-dir
  image-credential-provider-config image-service-endpoint kube-proxy-arg kubelet-arg lb-server-port log
  node-external-dns node-external-ip node-internal-dns node-ip node-label node-name node-taint pause-image
  private-registry resolv-conf server snapshotter token token-file v vmodule vpn-auth vpn-auth-file
server_switches: >-
  cluster-init cluster-reset disable-agent disable-apiserver disable-cloud-controller
  disable-controller-manager disable-etcd disable-helm-controller disable-kube-proxy disable-network-policy
  disable-scheduler embedded-registry etcd-disable-snapshots etcd-expose-metrics etcd-s3 etcd-s3-insecure
  etcd-s3-skip-ssl-verify etcd-snapshot-compress flannel-external-ip flannel-ipv6-masq kine-tls
  secrets-encryption supervisor-metrics tls-san-security
server_values: >-
  advertise-address advertise-port agent-token agent-token-file apiserver-bind-address apiserver-port
  cluster-cidr cluster-dns cluster-domain cluster-reset-restore-path datastore-cafile datastore-certfile
  datastore-endpoint datastore-keyfile default-local-storage-path disable egress-selector-mode etcd-arg
  etcd-s3-access-key etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint
  etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-proxy etcd-s3-region etcd-s3-retention etcd-s3-secret-key
  etcd-s3-session-token etcd-s3-timeout etcd-snapshot-dir etcd-snapshot-name etcd-snapshot-reconcile-interval
  etcd-snapshot-retention etcd-snapshot-schedule-cron flannel-backend helm-controller-arg helm-job-image
  https-listen-port kube-apiserver-arg kube-cloud-controller-arg kube-cloud-controller-manager-arg
  kube-controller-arg kube-controller-manager-arg kube-scheduler-arg secrets-encryption-provider service-cidr
  service-node-port-range servicelb-namespace supervisor-port system-default-registry tls-san write-kubeconfig
  write-kubeconfig-group write-kubeconfig-mode

# The parts that `disable` takes.
components: ccm coredns local-storage metrics-server runtimes servicelb traefik

# These follow from other settings, so the operator may not set them.
derived: >-
  advertise-address agent-token agent-token-file cluster-cidr cluster-init cluster-reset
  cluster-reset-restore-path data-dir datastore-endpoint disable-agent disable-apiserver
  disable-cloud-controller disable-etcd disable-helm-controller disable-kube-proxy disable-network-policy
  flannel-backend https-listen-port lb-server-port node-external-ip node-ip node-name node-taint
  private-registry server service-cidr token token-file with-node-id write-kubeconfig

# Only a server takes a flag that starts with one of these, unless an agent's lists have it.
server_prefixes: >-
  disable etcd- tls-san cluster- secrets-encryption egress-selector write-kube kube-apiserver kube-controller
  kube-scheduler kube-cloud service-node-port embedded-registry default-local-storage

short: {t: token, s: server, d: data-dir, i: node-ip, o: write-kubeconfig, l: log}

# k3s does not start with any other value.
choices:
  egress-selector-mode: [agent, cluster, pod, disabled]
  secrets-encryption-provider: [aescbc, secretbox]

# The arguments of each program that do the job of a k3s flag.
same_as:
  kubelet-arg:
    node-labels: node-label
    register-with-taints: node-taint
    hostname-override: node-name
    node-ip: node-ip
    resolv-conf: resolv-conf
    cluster-dns: cluster-dns
    cluster-domain: cluster-domain
  kube-apiserver-arg:
    service-cluster-ip-range: service-cidr
    secure-port: https-listen-port
    etcd-servers: datastore-endpoint
    advertise-address: advertise-address
    service-node-port-range: service-node-port-range
  kube-controller-manager-arg: &controller
    cluster-cidr: cluster-cidr
    service-cluster-ip-range: service-cidr
  kube-controller-arg: *controller
  etcd-arg:
    data-dir: data-dir
    name: node-name

# A flag that matches one of these regular expressions draws the warning beside it.
unwise:
  kube-proxy-arg|flannel-.*|servicelb-namespace: has no effect, because Cilium does that job here.
  docker|rootless|container-runtime-endpoint: needs a setup that these nodes do not get.
  disable-(scheduler|controller-manager): leaves a new cluster unable to run pods.
  bind-address|advertise-port|apiserver-port|supervisor-port: can put the API out of nodes' reach.
  kubelet-arg.(provider-id|cloud-provider): changes how a Node is matched with its server.
  kube-controller(-manager)?-arg.allocate-node-cidrs: decides whether Cilium gets its pod ranges.

# A flag that matches one of these takes the place of our setting, if that is set.
overrides:
  etcd-(snapshot-schedule-cron|snapshot-retention|disable-snapshots): etcd_snapshots
  kube-apiserver-arg.oidc-(issuer-url|client-id|(username|groups)-(claim|prefix)): oidc
  resolv-conf: nameservers

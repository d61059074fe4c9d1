# What the check knows about Flux, kustomize, Kubernetes and common charts. tables.py reads this file.
# A pattern is a list of regular expressions, of which one must match.

names:
  rules:
    - build
    - unset-variable
    - unused-variable
    - null-or-retyped
    - dead-overlay
    - storage-class
    - broken-backend
    - stale-service-address
    - unbounded-job
    - oversized-apply
    - longhorn-node
    - pin-mismatch
    - second-controller
    - dependency
    - first-install
    - invalid-object
    - two-owners
    - no-load-balancer
    - placeholder-form

  # Flux
  # The fields of a Kustomization that shape its output before substitution.
  shaping_fields:
    - path
    - targetNamespace
    - namePrefix
    - nameSuffix
    - patches
    - images
    - commonMetadata
    - components
    - ignoreMissingComponents
  source_references: [spec.sourceRef, spec.chartRef, spec.chart.spec.sourceRef]
  source_secret_references: [secretRef, certSecretRef, proxySecretRef, verify.secretRef]
  # Flux passes Kubernetes' other kinds through their Go types, which silently drops an undeclared field.
  kinds_sent_as_written: [Role, ClusterRole, CustomResourceDefinition, APIService]

  # The keys of a kustomization file. They are in lower case, because kustomize matches them in any case.
  keys_of_plugins: [generators, transformers, validators]
  keys_naming_files:
    - resources
    - bases
    - components
    - generators
    - transformers
    - validators
    - crds
    - configurations
    - patchesstrategicmerge
    - path
    - paths
    - targetfilepath
    - env
    - envs
    - files
  keys_naming_manifests: [resources, bases, components, patchesstrategicmerge, path]
  keys_naming_plain_files: [files, env, envs]
  keys_with_inline_yaml: [generators, transformers, validators, patch, patchesstrategicmerge]
  keys_with_nested_keys: [patches, patchesjson6902, replacements, openapi, configmapgenerator, secretgenerator]

  # What a new cluster comes with
  stock_namespaces: [default, kube-system, kube-public, kube-node-lease, flux-system]
  stock_config_maps: [kube-root-ca.crt]
  k3s_groups: [helm.cattle.io, k3s.cattle.io]

  # Kinds and fields
  workload_kinds: [Deployment, StatefulSet, DaemonSet, Job, CronJob, Pod]
  controller_kinds: [Deployment, DaemonSet, StatefulSet]
  # Each of these asks an operator for a Secret.
  secret_request_kinds: [ExternalSecret, SealedSecret, Certificate]
  # These belong to an operator, but it creates no Service or StorageClass for them.
  inert_kinds: [ServiceMonitor, PodMonitor, PrometheusRule, Probe, ScrapeConfig, AlertmanagerConfig]
  # Kubernetes' schemas call some fields required that its server lets be empty. It does insist on these.
  enforced_fields:
    - selector
    - template
    - jobTemplate
    - schedule
    - containers
    - containerPort
    - mountPath
    - pathType
    - port
    - provisioner
    - roleRef
  # The fields whose text reaches a program.
  program_inputs: [env, extraEnv, extraEnvVars, args, command]

  # Annotations
  hook_annotations: [helm.sh/hook, argocd.argoproj.io/hook]
  default_class_annotations:
    - storageclass.kubernetes.io/is-default-class
    - storageclass.beta.kubernetes.io/is-default-class
  # A word in the annotations of each tool that copies a ConfigMap or a Secret to other namespaces.
  copier_words: [reflector, replicat, kubed]

patterns:
  # Flux leaves these paths out of an artifact, unless the source has ignore patterns of its own.
  ignored_by_default:
    - '\.(jpg|jpeg|gif|png|wmv|flv|tar\.gz|zip)(/|$)'
    - '(^|/)\.(github|circleci)/'
    - '(^|/)(\.travis|\.gitlab-ci|appveyor|\.drone|codeship-services|codeship-steps|\.goreleaser)\.yml(/|$)'
    - '(^|/)(cloudbuild|\.sops|\.flux)\.yaml(/|$)'
  # Objects of these API groups create no Service or StorageClass. Any other group is assumed to belong to an
  # operator.
  inert_groups:
    - '[a-z]*'
    - '.*\.k8s\.io'
    - '.*\.fluxcd\.io'
    - 'cert-manager\.io'
    - 'external-secrets\.io'
    - 'bitnami\.com'
    - 'cilium\.io'
    - 'upgrade\.cattle\.io'
    - 'longhorn\.io'
    - 'traefik\.io'
  # The charts, images and kinds that give a LoadBalancer Service its address.
  address_givers: [cloud-controller, ccm, metallb, kube-vip, purelb, openelb, loxilb, LoadBalancerIPPool]
  # These storage classes often come with a cluster, so an unknown cluster may have them.
  stock_storage_classes:
    - local-path
    - default
    - standard.*
    - premium-rw.
    - gp[23]
    - managed.*
    - azurefile.*
    - hostpath
    - hcloud-volumes
    - .*-block-storage.*
    - microk8s-hostpath
    - longhorn-static
    - csi-cinder.*
  charts_without_storage: ['(bp-)?(cilium|flux2?|cert-manager|external-dns|ingress-nginx|metrics-server)']

  # Fields that the API server takes only as text, or only as a number. Helm values have no such schema.
  text_fields:
    - '(data|stringData)\..*'
    - 'spec\.postBuild\.substitute\..*'
    - 'spec\.ref\.\w+'
    - 'spec\.chart\.spec\.version'
    - '(.*\.)?(metadata\.(labels|annotations)|matchLabels|nodeSelector)\..*'
    - '.*\.env\[\d+\]\.value'
    - '.*\.(args|command|hostnames|hosts|dnsNames)\[\d+\]'
    - '.*\.(name|namespace|targetNamespace|host|hostname|image|secretName|storageClassName)'
  number_fields:
    - 'spec\.replicas'
    - '.*\.containerPort'
    - 'spec\.ports\[\d+\]\.(port|nodePort)'
    - '.*\.port\.number'
  required_fields:
    - '.*\.(name|image|containerPort|number)'
    - '.*\.(hostnames|hosts|dnsNames)\[\d+\]'
  helm_value_fields: ['spec\.(values|source\.helm\.valuesObject)\..*']
  # A placeholder that stays as written is not valid in these.
  name_fields:
    - 'metadata\.(name|namespace|labels\..*)'
    - '.*\.(host|hostnames\[\d+\])'

maps:
  # The charts that a Sovereign installs, with the API group that each one defines.
  our_charts:
    cilium: cilium.io
    longhorn: longhorn.io
    flux2: ""
    hcloud-csi: ""
    hcloud-cloud-controller-manager: ""
    cluster-autoscaler: ""
    kured: ""
  # The classes that a Sovereign can have: the provisioner, and a word in the name of a chart that brings it.
  our_storage_classes:
    local-path: {provisioner: rancher.io/local-path, chart: local-path}
    longhorn: {provisioner: driver.longhorn.io, chart: longhorn}
    hcloud-volumes: {provisioner: csi.hetzner.cloud, chart: hcloud}
  storage_class_defaults: {reclaimPolicy: Delete, volumeBindingMode: Immediate, allowVolumeExpansion: false}
  # The type in a schema for each type of Python.
  schema_types: {str: string, bool: boolean, int: integer, float: number, list: array, dict: object}
  # What a message calls each type of a schema.
  schema_type_words:
    string: text
    boolean: true or false
    integer: a whole number
    number: a number
    array: a list
    object: a map

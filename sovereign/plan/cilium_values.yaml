# What we know about the values of Cilium's chart.

# The values that we set. The operator may write those under `only` with that content, and none under `never`.
# `when` limits a rule to some plans, and a `dependent` rule follows from other settings.
fixed:
  - cause: follows from the region's identity and ranges.
    only: {ipam.mode: kubernetes}
    never: [cluster, ipam.operator]
  - cause: is how nodes without kube-proxy reach their API.
    only: {k8sServiceHost: 127.0.0.1, k8sServicePort: 6444, kubeProxyReplacement: true}
  - cause: follows from the network on which nodes meet.
    never: [MTU]
  - cause: "would carry no pod traffic: Hetzner's networks and our firewall pass only the VXLAN tunnel."
    only: {routingMode: tunnel, tunnelProtocol: vxlan, tunnelPort: 8472}
  - cause: would be readable in user-data.
    never: [tls.ca.key]
  - when: meshed
    cause: &mesh is part of the mesh, which is set up for you.
    never:
      - clustermesh.useAPIServer
      - clustermesh.config
      - clustermesh.apiserver.service
      - clustermesh.apiserver.tls.auto.method
  - when: always_encrypted
    cause: *mesh
    only: {encryption.enabled: true, encryption.type: wireguard}
  - when: cilium_ingress
    dependent: true
    cause: follows from sovereign:ingress and sovereign:loadBalancer.
    only: {ingressController.enabled: true}
    never:
      - ingressController.loadbalancerMode
      - ingressController.enableProxyProtocol
      - ingressController.service.type
      - ingressController.service.insecureNodePort
      - ingressController.service.secureNodePort

# Each of these values draws a warning.
unwise:
  - cause: leaves a new cluster without a pod network.
    values:
      agent: false
      operator.enabled: false
      ipv4.enabled: false
      cni.install: false
      preflight.enabled: true
  - cause: makes the agents wait for an IPv6 pod range, and nodes have none.
    values: {ipv6.enabled: true}
  - cause: cuts off CoreDNS and Flux until a policy allows them.
    values: {policyEnforcementMode: always}
  - cause: lets pods read the tokens and keys in the metadata service.
    values: {policyEnforcementMode: never}
  - cause: is for another cloud than Hetzner's.
    values:
      eni.enabled: true
      azure.enabled: true
      aksbyocni.enabled: true
      gke.enabled: true
      alibabacloud.enabled: true

# The agent's own names for the values that we check. `extraConfig` and `extraArgs` take these.
options:
  auto-direct-node-routes: autoDirectNodeRoutes
  direct-routing-skip-unreachable: directRoutingSkipUnreachable
  install-no-conntrack-iptables-rules: installNoConntrackIptablesRules
  bpf-lb-mode: loadBalancer.mode
  bpf-lb-mode-annotation: bpf.lbModeAnnotation
  bpf-lb-dsr-dispatch: loadBalancer.dsrDispatch
  cluster-name: cluster.name
  cluster-id: cluster.id
  ipam: ipam.mode
  kube-proxy-replacement: kubeProxyReplacement
  mtu: MTU
  routing-mode: routingMode
  tunnel-protocol: tunnelProtocol
  tunnel-port: tunnelPort
  enable-wireguard: encryption.enabled
  enable-ipv4: ipv4.enabled
  enable-ipv6: ipv6.enabled
  enable-l7-proxy: l7Proxy
  enable-policy: policyEnforcementMode
  enable-host-firewall: hostFirewall.enabled
  encrypt-node: encryption.nodeEncryption

# The keys of the chart 1.20 with some of older ones, for the groups that are often set. "" is the top.
# An unknown name only ever draws a warning.
keys:
  "": >-
    affinity agent agentNotReadyTaintKey aksbyocni alibabacloud annotateK8sNode annotations apiRateLimit
    authentication autoDirectNodeRoutes azure bandwidthManager bgp bgpControlPlane bpf bpfClockProbe certgen
    cgroup ciliumEndpointSlice cleanBpfState cleanState cluster clustermesh cni commonLabels
    configDriftDetection connectivityProbeFrequencyRatio conntrackGCInterval conntrackGCMaxInterval
    containerRuntime crdWaitTimeout customCalls daemon dashboards datapathPlugins debug defaultLBServiceIPAM
    devices directRoutingSkipUnreachable disableEndpointCRD disableEnvoyVersionCheck dnsConfig dnsPolicy
    dnsProxy egressGateway egressMasqueradeInterfaces enableCiliumEndpointSlice enableCriticalPriorityClass
    enableInternalTrafficPolicy enableIPMasqAgent enableIPv4BIGTCP enableIPv4Masquerade enableIPv6BIGTCP
    enableIPv6Masquerade enableK8sEndpointSlice enableK8sTerminatingEndpoint enableLBIPAM
    enableMasqueradeRouteSource enableNonDefaultDenyPolicies enableNoServiceEndpointsRoutable
    enableRuntimeDeviceDetection enableXTSocketFallback encryption endpointHealthChecking
    endpointLockdownOnMapOverflow endpointPolicyUpdateTimeoutDuration endpointRoutes eni envoy envoyConfig
    etcd externalIPs externalWorkloads extraArgs extraConfig extraContainers extraEnv extraHostPathMounts
    extraInitContainers extraVolumeMounts extraVolumes forceDeviceDetection gatewayAPI gke global
    healthCheckICMPFailureThreshold healthChecking healthPort highScaleIPcache hostFirewall hostPort hubble
    identityAllocationMode identityChangeGracePeriod identityManagementMode image imagePullSecrets
    ingressController initResources installNoConntrackIptablesRules ipam ipMasqAgent iptablesRandomFully ipv4
    ipv4NativeRoutingCIDR ipv6 ipv6NativeRoutingCIDR k8s k8sClientExponentialBackoff k8sClientRateLimit
    k8sClusterNetworkPolicy k8sNetworkPolicy k8sServiceHost k8sServiceHostRef k8sServiceLookupConfigMapName
    k8sServiceLookupNamespace k8sServicePort keepDeprecatedLabels keepDeprecatedProbes kubeConfigPath
    kubeProxyReplacement kubeProxyReplacementHealthzBindAddr l2announcements l2NeighDiscovery
    l2podAnnouncements l7Proxy labels livenessProbe loadBalancer localRedirectPolicies localRedirectPolicy
    logSystemLoad maglev minReadySeconds monitor MTU name namespaceOverride nat nat46x64Gateway
    nativeRoutingCIDRFromClusterPool nodeinit nodeIPAM nodePort nodeSelector nodeSelectorLabels operator
    pmtuDiscovery podAnnotations podLabels podSecurityContext policyCIDRMatchMode policyDenyResponse
    policyEnforcementMode pprof preferIpv6 preflight priorityClassName prometheus proxy rbac readinessProbe
    resourceQuotas resources rollOutCiliumPods routingMode scheduling sctp secretsNamespaceAnnotations
    secretsNamespaceLabels securityContext serviceAccounts serviceNoBackendResponse sessionAffinity
    sleepAfterInit socketLB standaloneDnsProxy startupProbe svcSourceRangeCheck synchronizeK8sNodes sysctlfix
    terminationGracePeriodSeconds tls tmpVolume tolerations tunnelPort tunnelProtocol tunnelSourcePortRange
    underlayProtocol updateStrategy upgradeCompatibility vtep waitForKubeProxy wellKnownIdentities
  bpf: >-
    authMapMax autoMount ctAccounting ctAnyMax ctTcpMax datapathMode disableExternalIPMitigation
    distributedLRU enableTCX events hostLegacyRouting lbAlgorithmAnnotation lbBypassFIBLookup
    lbExternalClusterIP lbMapMax lbModeAnnotation lbSourceRangeAllTypes mapDynamicSizeRatio masquerade
    monitorAggregation monitorFlags monitorInterval monitorTraceIPOption natMax neighMax nodeMapMax
    policyMapMax policyMapPressureMetricsThreshold policyStatsMapMax preallocateMaps root tproxy vlanBypass
  cni: >-
    binPath chainingMode chainingTarget confFileMountPath configMap configMapKey confPath customConf
    enableRouteMTUForCNIChaining exclusive hostConfDirMountPath install iptablesRemoveAWSRules logFile
    readCniConf resources uninstall
  encryption: enabled ipsec nodeEncryption strictMode type wireguard ztunnel
  envoy: >-
    affinity annotations baseID bootstrapConfigMap clusterMaxConnections clusterMaxPendingRequests
    clusterMaxRequests connectTimeoutSeconds debug dnsPolicy enabled extraArgs extraContainers extraEnv
    extraHostPathMounts extraVolumeMounts extraVolumes healthPort httpRetryCount httpUpstreamLingerTimeout
    idleTimeoutDurationSeconds image initContainers initialFetchTimeoutSeconds livenessProbe log
    maxConcurrentRetries maxConnectionDurationSeconds maxGlobalDownstreamConnections maxRequestsPerConnection
    minReadySeconds nodeLocality nodeSelector podAnnotations podLabels podSecurityContext
    policyRestoreTimeoutDuration priorityClassName prometheus readinessProbe resources rollOutPods
    securityContext startupProbe streamIdleTimeoutDurationSeconds terminationGracePeriodSeconds tolerations
    updateStrategy useOriginalSourceAddress xdsMode xffNumTrustedHopsL7PolicyEgress
    xffNumTrustedHopsL7PolicyIngress
  gatewayAPI: >-
    enableAlpn enableAppProtocol enabled enableProxyProtocol externalTrafficPolicy gatewayClass hostNetwork
    secretsNamespace useRemoteAddress xffNumTrustedHops
  hubble: >-
    annotations dropEventEmitter enabled eventBufferCapacity eventQueueSize export hostUsers listenAddress
    metrics networkPolicyCorrelation peerService preferIpv6 redact relay skipUnknownCGroupIDs socketPath tls
    ui
  hubble.metrics: dashboards dynamic enabled enableOpenMetrics port serviceAnnotations serviceMonitor tls
  hubble.relay: >-
    affinity annotations dialTimeout enabled extraEnv extraVolumeMounts extraVolumes gops image listenHost
    listenPort logOptions nodeSelector podAnnotations podDisruptionBudget podLabels podSecurityContext pprof
    priorityClassName prometheus replicas resources retryTimeout rollOutPods securityContext service
    sortBufferDrainTimeout sortBufferLenMax terminationGracePeriodSeconds tls tolerations
    topologySpreadConstraints updateStrategy
  hubble.ui: >-
    affinity annotations backend baseUrl enabled frontend ingress labels nodeSelector podAnnotations
    podDisruptionBudget podLabels priorityClassName replicas rollOutPods securityContext service standalone
    tls tmpVolume tolerations topologySpreadConstraints updateStrategy
  ingressController: >-
    default defaultSecretName defaultSecretNamespace enabled enableProxyProtocol enforceHttps hostNetwork
    ingressLBAnnotationPrefixes loadbalancerMode secretsNamespace service useRemoteAddress xffNumTrustedHops
  ipam: >-
    ciliumNodeUpdateRate installUplinkRoutesForDelegatedIPAM mode multiPoolPreAllocation nodeSpec operator
  loadBalancer: acceleration algorithm dsrDispatch experimental l7 mode serviceTopology standalone
  operator: >-
    affinity annotations dashboards dnsPolicy enabled endpointGCInterval extraArgs extraEnv
    extraHostPathMounts extraVolumeMounts extraVolumes hostNetwork hostUsers identityGCInterval
    identityHeartbeatTimeout image nodeGCInterval nodeSelector podAnnotations podDisruptionBudget podLabels
    podSecurityContext pprof priorityClassName prometheus removeNodeTaints replicas resources rollOutPods
    securityContext setNodeNetworkStatus setNodeTaints skipCRDCreation tolerations topologySpreadConstraints
    unmanagedPodWatcher updateStrategy
  prometheus: controllerGroupMetrics enabled metrics metricsService port serviceMonitor
  socketLB: enabled hostNamespaceOnly terminatePodConnections tracing

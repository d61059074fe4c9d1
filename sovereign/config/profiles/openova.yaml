# What OpenOva's bootstrap kit expects of every cluster. `openova.py` adds what depends on the stack file.

settings:
  k3s:
    all:
      kubelet-arg: [max-pods=220]
  oidc:
    clientId: kubectl
    usernameClaim: preferred_username
  registries:
    # Harbor answers with HTML when the project is in the endpoint's path.
    mirrors:
      docker.io: {endpoints: &harbor ["https://harbor.openova.io"], rewrite: {(.*): proxy-dockerhub/$1}}
      quay.io: {endpoints: *harbor, rewrite: {(.*): proxy-quay/$1}}
      gcr.io: {endpoints: *harbor, rewrite: {(.*): proxy-gcr/$1}}
      registry.k8s.io: {endpoints: *harbor, rewrite: {(.*): proxy-k8s/$1}}
      ghcr.io: {endpoints: *harbor, rewrite: {(.*): proxy-ghcr/$1}}
  firewall:
    - {port: "80"}
    - {port: "443"}
    - {port: "53"}
    - {port: "53", protocol: udp}
  ingress: nodePorts
  loadBalancer:
    services:
      - {port: 53, nodePort: 30053}
  cilium:
    # These equal the kit's own, or its first upgrade would change a running network.
    values:
      bpf: {masquerade: true}
      l7Proxy: true
      envoy: {enabled: true}
      envoyConfig: {enabled: true}
      encryption: {enabled: true, type: wireguard}
      # The chart compares `create` with a string.
      gatewayAPI: {enabled: true, gatewayClass: {create: "true"}}
      hubble:
        enabled: true
        relay: {enabled: false}
        ui: {enabled: false}
        metrics: {enabled: null, serviceMonitor: {enabled: false}}
      l2announcements: {enabled: false}
      prometheus: {enabled: false, serviceMonitor: {enabled: false}}
      operator: {replicas: 1}
      resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
    helmRelease: {name: bp-cilium, subchart: cilium}
    metadataAccess:
      hcloud-csi: [hcloud-csi]
  flux:
    helmRelease: {name: bp-flux}
  gitops:
    name: openova
    path: ./clusters/_template/bootstrap-kit
    ignore: |
      /*
      !/clusters/_template
      !/platform
      !/products
    cloneTimeout: 20m
    kustomizations:
      - name: sovereign-tls
        path: ./clusters/_template/sovereign-tls
        dependsOn: [bootstrap-kit]
        variables: [SOVEREIGN_FQDN, SOVEREIGN_LB_IP, MARKETPLACE_ENABLED, PARENT_DOMAINS_YAML]
      - name: infrastructure-config
        path: ./clusters/_template/infrastructure
        dependsOn: [bootstrap-kit, sovereign-tls]
        variables: [SOVEREIGN_FQDN, SOVEREIGN_LB_IP, MARKETPLACE_ENABLED]

# Pods mount these whether they are used or not, so each exists even when it is empty.
# One without `data` gets it from the stack file.
secrets:
  - name: ghcr-pull
    type: kubernetes.io/dockerconfigjson
    annotations:
      reflector.v1.k8s.emberstack.com/reflection-allowed: "true"
      reflector.v1.k8s.emberstack.com/reflection-allowed-namespaces:
        &pullers sme,catalyst,catalyst-system,gitea,harbor,newapi
      reflector.v1.k8s.emberstack.com/reflection-auto-enabled: "true"
      reflector.v1.k8s.emberstack.com/reflection-auto-namespaces: *pullers
  - name: harbor-robot-token
    annotations:
      reflector.v1.k8s.emberstack.com/reflection-allowed: "true"
      reflector.v1.k8s.emberstack.com/reflection-allowed-namespaces: ""
      reflector.v1.k8s.emberstack.com/reflection-auto-enabled: "true"
      reflector.v1.k8s.emberstack.com/reflection-auto-namespaces: ""
  - name: pdm-basicauth
    annotations:
      reflector.v1.k8s.emberstack.com/reflection-allowed: "true"
      reflector.v1.k8s.emberstack.com/reflection-allowed-namespaces:
        &consumers sme,catalyst,catalyst-system,gitea,harbor
      reflector.v1.k8s.emberstack.com/reflection-auto-enabled: "true"
      reflector.v1.k8s.emberstack.com/reflection-auto-namespaces: *consumers
  - name: powerdns-api-credentials
    namespace: cert-manager
  - name: catalyst-handover-jwt-public
    namespace: catalyst-system
  - name: openbao-recovery-seed
    namespace: openbao
    annotations:
      openbao.openova.io/single-use: "true"
    data:
      recovery-seed: {generate: 32, base64: true, perRegion: true}
  - name: object-storage
  - name: cloud-credentials
    data:
      hcloud-token: {from: hcloudToken}
      hcloud-cloud-init: {from: workerCloudInit}
      hcloud-network-name: {from: networkName}
      hcloud-firewall-name: {from: firewallName}
      hcloud-ssh-key-name: {from: sshKeyName}

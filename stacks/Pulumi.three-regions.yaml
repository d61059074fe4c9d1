# yaml-language-server: $schema=../docs/stack.schema.json
# Three meshed regions, in which Flux manages Cilium. `sovereign demo` builds this one.
config:
  sovereign:fqdn: omantel.omani.works
  sovereign:clusterMeshName: omantel-fsn
  sovereign:clusterMeshId: 1
  sovereign:k3sVersion: v1.36.4+k3s1
  sovereign:cilium:
    version: 1.20.3
    helmRelease: {name: cilium}
  sovereign:gitops:
    url: https://git.example.org/fleet
    path: ./examples/mesh/bootstrap-kit
    substitute:
      TEAM: core
  sovereign:regions:
    - location: fsn1
      controlPlane: {count: 3}
      workers: {count: 2}
    - location: hel1
      workers: {count: 1}
      substitute:
        TEAM: recovery
    - location: nbg1

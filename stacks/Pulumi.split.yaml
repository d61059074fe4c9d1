# yaml-language-server: $schema=../docs/stack.schema.json
# Two meshed regions, of which hel1 has a stack of its own. Run this stack first, then split-hel1.
config:
  sovereign:fqdn: split.example.org
  sovereign:clusterMeshName: split-fsn
  sovereign:clusterMeshId: 10
  sovereign:k3sVersion: v1.36.4+k3s1
  sovereign:cilium:
    version: 1.20.3
  sovereign:gitops:
    url: https://git.example.org/fleet
    path: ./examples/website/bootstrap-kit
    substitute:
      ACME_EMAIL: ops@example.org
    kustomizations:
      - name: website
        path: ./examples/website/site
        dependsOn: [bootstrap-kit]
  sovereign:regions:
    - location: fsn1
    - location: hel1
      stack: split-hel1
      controlPlane: {count: 3}

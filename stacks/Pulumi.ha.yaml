# yaml-language-server: $schema=../docs/stack.schema.json
# One region that survives the loss of any server, with replicated volumes.
# A new Hetzner account may not allow this many servers. `sovereign plan` says what it needs.
config:
  sovereign:fqdn: ha.example.org
  sovereign:k3sVersion: v1.36.4+k3s1
  sovereign:cilium:
    version: 1.20.3
  sovereign:storage: longhorn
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
    - location: nbg1
      controlPlane: {size: cpx22, count: 3}
      workers: {size: cpx32, count: 2}
      pools:
        batch:
          size: cpx32
          fallbackSizes: [cx33]
          count: 1
          labels: {tier: batch}
          taints: ["dedicated=batch:NoSchedule"]

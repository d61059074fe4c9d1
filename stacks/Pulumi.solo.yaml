# yaml-language-server: $schema=../docs/stack.schema.json
# One server that is both control plane and worker.
config:
  sovereign:fqdn: solo.example.org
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

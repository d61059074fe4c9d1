# yaml-language-server: $schema=../docs/stack.schema.json
# One cluster that survives the loss of a location. The zone example.org must exist in the Hetzner project.
config:
  sovereign:fqdn: shop.example.org
  sovereign:namePrefix: shop
  sovereign:k3sVersion: v1.36.4+k3s1
  sovereign:cilium:
    version: 1.20.3
  # A name with a record for each control-plane server. Unlike a load balancer, it is in no one location.
  sovereign:apiEndpoint: dns
  sovereign:dns: {zone: example.org}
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
    - location: fsn1
      controlPlane: {size: cx23, fallbackSizes: [cpx22], count: 3, locations: [fsn1, nbg1, hel1]}
      workers: {size: cx33, fallbackSizes: [cpx32], count: 3, locations: [fsn1, nbg1, hel1]}

encryptionsalt: v1:4F0/fCNh3R4=:v1:g9/Nncv/P9yCSm84:aawTvEWkDL+J4e0g0HMKWoIuVhrlyQ==
config:
  sovereign:fqdn: unpinned.example.org
  sovereign:regions:
  - location: fsn1
    workers: {}
  sovereign:timeouts:
    api: 120
    boot: 180
    nodes: 90
    drain: 60
    upgrade: 60
    probe: 20
    stage: 120
  sovereign:gitops:
    url: https://git.example.org/fleet
  sovereign:secrets:
  - name: database
    namespace: shop
    data:
      password:
        generate: 24

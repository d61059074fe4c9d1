encryptionsalt: v1:y58rRaflZek=:v1:uFIBcaheBT4l+Ntk:UxnkyFnMOefm7RUGJzEIbw8GPzYGDQ==
config:
  sovereign:fqdn: elastic.example.org
  sovereign:regions:
  - location: fsn1
    workers:
      publicAddress: false
    pools:
      burst:
        autoscale:
          min: 1
          max: 3
        publicAddress: false
  sovereign:timeouts:
    api: 120
    boot: 180
    nodes: 90
    drain: 60
    upgrade: 60
    probe: 20
    stage: 120

encryptionsalt: v1:QJtH23GxUvA=:v1:ih1jfxVOJt37ZMo2:3s/6vPLkbM2Z+ihSknOlzf6IKuGW8g==
config:
  sovereign:etcdSnapshots:
    bucket: snapshots
  sovereign:fqdn: longhorn.example.org
  sovereign:objectStorage:
    accessKey:
      secure: v1:NHnftvNEdweUa+MW:JQzevth0oCIw5mrpoXSdm0DRkUBXAkg=
    buckets:
      snapshots: {}
    endpoint: http://127.11.32.1:19000
    secretKey:
      secure: v1:dYqCAfRP3ev+m2TF:4QRIPLI29CmoFBlaNx9DGLH3wFS+aRje2+lGHRRFI/s6WFnKGxjKWWdk4Pin3QGCnoRrR3HKx74=
  sovereign:regions:
    - controlPlane:
        count: 3
      location: fsn1
      workers: {}
  sovereign:secrets:
    - data:
        password:
          generate: 24
      name: database
      namespace: shop
  sovereign:storage: longhorn
  sovereign:timeouts:
    api: 120
    boot: 180
    drain: 60
    nodes: 90
    probe: 20
    stage: 120
    upgrade: 60

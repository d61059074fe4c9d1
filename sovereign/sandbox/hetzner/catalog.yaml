# What Hetzner sells. These tables are not the product's, so that the sandbox does not share its mistakes.
# Each section is a read-only path of the API. Every item also has the fields under `common`.
# An item's id is its place in the list. Sandbox folders store these ids, so add new items at the end.

locations:
  common: {city: Sandbox, country: DE, latitude: 0, longitude: 0}
  items:
    - {name: fsn1, network_zone: eu-central}
    - {name: nbg1, network_zone: eu-central}
    - {name: hel1, network_zone: eu-central}
    - {name: ash, network_zone: us-east}
    - {name: hil, network_zone: us-west}
    - {name: sin, network_zone: ap-southeast}

server_types:
  common: {storage_type: local, deprecated: false, deprecation: null, prices: []}
  families:
    - &cx {architecture: x86, cpu_type: shared, locations: [fsn1, nbg1, hel1]}
    - &cax {architecture: arm, cpu_type: shared, locations: [fsn1, nbg1, hel1]}
    - &cpx {architecture: x86, cpu_type: shared, locations: [fsn1, nbg1, hel1, sin]}
    - &cpx_us {architecture: x86, cpu_type: shared, locations: [ash, hil]}
    - &ccx {architecture: x86, cpu_type: dedicated, locations: [fsn1, nbg1, hel1, ash, hil, sin]}
  items:
    - {<<: *cx, name: cx23, cores: 2, memory: 4, disk: 40}
    - {<<: *cx, name: cx33, cores: 4, memory: 8, disk: 80}
    - {<<: *cx, name: cx43, cores: 8, memory: 16, disk: 160}
    - {<<: *cx, name: cx53, cores: 16, memory: 32, disk: 320}
    - {<<: *cax, name: cax11, cores: 2, memory: 4, disk: 40}
    - {<<: *cax, name: cax21, cores: 4, memory: 8, disk: 80}
    - {<<: *cax, name: cax31, cores: 8, memory: 16, disk: 160}
    - {<<: *cax, name: cax41, cores: 16, memory: 32, disk: 320}
    - {<<: *cpx, name: cpx12, cores: 1, memory: 2, disk: 40}
    - {<<: *cpx, name: cpx22, cores: 2, memory: 4, disk: 80}
    - {<<: *cpx, name: cpx32, cores: 4, memory: 8, disk: 160}
    - {<<: *cpx, name: cpx42, cores: 8, memory: 16, disk: 320}
    - {<<: *cpx, name: cpx52, cores: 12, memory: 24, disk: 480}
    - {<<: *cpx, name: cpx62, cores: 16, memory: 32, disk: 640}
    - {<<: *cpx_us, name: cpx11, cores: 2, memory: 2, disk: 40}
    - {<<: *cpx_us, name: cpx21, cores: 3, memory: 4, disk: 80}
    - {<<: *cpx_us, name: cpx31, cores: 4, memory: 8, disk: 160}
    - {<<: *cpx_us, name: cpx41, cores: 8, memory: 16, disk: 240}
    - {<<: *cpx_us, name: cpx51, cores: 16, memory: 32, disk: 360}
    - {<<: *ccx, name: ccx13, cores: 2, memory: 8, disk: 80}
    - {<<: *ccx, name: ccx23, cores: 4, memory: 16, disk: 160}
    - {<<: *ccx, name: ccx33, cores: 8, memory: 32, disk: 240}
    - {<<: *ccx, name: ccx43, cores: 16, memory: 64, disk: 360}
    - {<<: *ccx, name: ccx53, cores: 32, memory: 128, disk: 600}
    - {<<: *ccx, name: ccx63, cores: 48, memory: 192, disk: 960}

images:
  common:
    type: system
    status: available
    disk_size: 5
    created: "2024-04-25T00:00:00+00:00"
    labels: {}
    protection: {delete: false}
    bound_to: null
    created_from: null
    deleted: null
    deprecated: null
    image_size: null
  items:
    - {name: ubuntu-22.04, os_flavor: ubuntu, os_version: "22.04", architecture: x86}
    - {name: ubuntu-22.04, os_flavor: ubuntu, os_version: "22.04", architecture: arm}
    - {name: ubuntu-24.04, os_flavor: ubuntu, os_version: "24.04", architecture: x86}
    - {name: ubuntu-24.04, os_flavor: ubuntu, os_version: "24.04", architecture: arm}
    - {name: ubuntu-26.04, os_flavor: ubuntu, os_version: "26.04", architecture: x86}
    - {name: ubuntu-26.04, os_flavor: ubuntu, os_version: "26.04", architecture: arm}
    - {name: debian-12, os_flavor: debian, os_version: "12", architecture: x86}
    - {name: debian-12, os_flavor: debian, os_version: "12", architecture: arm}
    - {name: debian-13, os_flavor: debian, os_version: "13", architecture: x86}
    - {name: debian-13, os_flavor: debian, os_version: "13", architecture: arm}

load_balancer_types:
  common: {max_connections: 10000, max_assigned_certificates: 10, deprecated: null, prices: []}
  items:
    - {name: lb11, max_services: 5, max_targets: 25}
    - {name: lb21, max_services: 15, max_targets: 75}
    - {name: lb31, max_services: 30, max_targets: 150}

# The hcloud provider's resources. Each comes after the resources that it can refer to.
# An entry is enough to create, read, list, rename, label, protect and delete a resource.
# A resource for which the real provider makes further calls also has a class in own_calls.py.
#
# path         The collection in Hetzner's API.
# named        False if the provider does not make up a missing name.
# plain        Properties that the API takes and shows under the same name, in snake case.
# shown        Further outputs, each with its path in the API's answer.
# empty        The value of such an output when the API has none.
# editable     Inputs that a PUT changes, besides the name and the labels.
# local        Inputs whose change needs no call.
# protections  What `deleteProtection` switches on. The default is [delete].
# replaced_by  Inputs whose change replaces the resource.
# ints, texts  Property paths whose type the provider checks.
# one_of       Exactly one of these inputs must be given.
# computed     Outputs that a preview does not know before the resource exists.
# nested       For a resource that the API keeps inside another. Without `shown`, all its fields are outputs.
#   owner        The input that holds the other resource's id.
#   field        The list in the other resource.
#   add, remove  The actions that change this list.
#   key          The fields of the request that adds it which also remove it.
#   id           The provider's id, made from the owner's id and those fields.

Network:
  path: networks
  plain: [ipRange]
  replaced_by: [ipRange]

NetworkSubnet:
  path: networks
  named: false
  nested:
    owner: networkId
    field: subnets
    add: add_subnet
    remove: delete_subnet
    key: [ip_range]
    id: "{owner}-{ip_range}"
  replaced_by: [networkId, ipRange, networkZone, type]
  ints: [networkId]
  computed: [gateway]

Firewall:
  path: firewalls
  plain: [rules]
  ints: [applyTos.server]
  texts: [rules.port]

SshKey:
  path: ssh_keys
  plain: [publicKey, fingerprint]
  replaced_by: [publicKey]
  computed: [fingerprint]

PrimaryIp:
  path: primary_ips
  plain: [type, location, autoDelete]
  shown: {assigneeId: assignee_id, assigneeType: assignee_type}
  empty: {assigneeId: 0}
  editable: [autoDelete]
  replaced_by: [type, location]
  ints: [assigneeId]
  one_of: [location, assigneeId]
  computed: [ipAddress]

PlacementGroup:
  path: placement_groups
  plain: [type, servers]
  computed: [servers]

Server:
  path: servers
  plain: [serverType, location, image, status, primaryDiskSize]
  shown:
    ipv4Address: public_net.ipv4.ip
    ipv6Network: public_net.ipv6.ip
    placementGroupId: placement_group.id
  empty: {ipv4Address: "", ipv6Network: "", placementGroupId: 0}
  local: [keepDisk, ignoreRemoteFirewallIds, shutdownBeforeDeletion, rebuildProtection]
  protections: [delete, rebuild]
  replaced_by: [image, location, userData, sshKeys]
  ints: [firewallIds, placementGroupId, networks.networkId, publicNets.ipv4, publicNets.ipv6]
  texts: [sshKeys, networks.subnetId, userData]
  computed: [ipv4Address, ipv6Address, ipv6Network, primaryDiskSize, status, networks]

Volume:
  path: volumes
  plain: [size, location, format]
  shown: {serverId: server}
  replaced_by: [location, format]

LoadBalancer:
  path: load_balancers
  plain: [loadBalancerType, location, networkZone, algorithm]
  shown:
    ipv4: public_net.ipv4.ip
    ipv6: public_net.ipv6.ip
    networkId: private_net.network
    networkIp: private_net.ip
    networkZone: location.network_zone
  replaced_by: [location, networkZone]
  ints: [ipv4Id, ipv6Id]
  one_of: [location, networkZone]
  computed: [ipv4, ipv6]

LoadBalancerNetwork:
  path: load_balancers
  named: false
  nested:
    owner: loadBalancerId
    field: private_net
    add: attach_to_network
    remove: detach_from_network
    key: [network]
    id: "{owner}-{network}"
  shown: {networkId: network, ip: ip}
  replaced_by: [loadBalancerId, networkId, subnetId, ip]
  ints: [loadBalancerId, networkId]
  texts: [subnetId]
  one_of: [networkId, subnetId]

LoadBalancerService:
  path: load_balancers
  named: false
  nested:
    owner: loadBalancerId
    field: services
    add: add_service
    remove: delete_service
    key: [listen_port]
    id: "{owner}__{listen_port}"
  replaced_by: [loadBalancerId, protocol, listenPort]
  ints: [listenPort, destinationPort]
  texts: [loadBalancerId]

LoadBalancerTarget:
  path: load_balancers
  named: false
  nested:
    owner: loadBalancerId
    field: targets
    add: add_target
    remove: remove_target
    key: [type, server, label_selector, ip]
  shown:
    type: type
    usePrivateIp: use_private_ip
    serverId: server.id
    labelSelector: label_selector.selector
    ip: ip.ip
  replaced_by: [loadBalancerId, serverId, labelSelector, ip]
  ints: [loadBalancerId, serverId]
  one_of: [serverId, labelSelector, ip]

NetworkRoute:
  path: networks
  named: false
  nested:
    owner: networkId
    field: routes
    add: add_route
    remove: delete_route
    key: [destination, gateway]
    id: "{owner}-{destination}"
  replaced_by: [networkId, destination, gateway]
  ints: [networkId]

Zone:
  path: zones
  plain: [mode, ttl, registrar]
  replaced_by: [name, mode]

ZoneRrset:
  path: zones/{zone}/rrsets
  named: false
  plain: [type, ttl, records]
  replaced_by: [zone, name, type]
  ints: [ttl]
  texts: [zone, records.value]
  computed: [changeProtection]

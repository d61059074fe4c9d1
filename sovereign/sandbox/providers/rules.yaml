# Rules of the real providers that hold for more than one resource.

hcloud:
  # Leaving one of these out asks for its empty value. Any other that is left out stays as Hetzner has it.
  reset: [labels, deleteProtection, rules, placementGroupId, usePrivateIp, proxyprotocol, userData]
  # Hetzner adds these to a server's network block.
  filled_in: [networkId, ip, macAddress]

kubernetes:
  # `skipAwait` ends the wait for a deletion for these kinds only.
  not_awaited: [Namespace, Pod, ReplicationController, DaemonSet, Deployment, StatefulSet, Job]
  # An update takes over the fields of the managers whose names start like this.
  taken_over:
    Apply: [kubectl]
    Update: [kubectl, before-first-apply, pulumi-kubernetes]
  # A change to one of these paths replaces the object.
  immutable:
    ConfigMap: [data, binaryData]
    Secret: [type, data, stringData]
    StorageClass: [provisioner, parameters, reclaimPolicy, volumeBindingMode]
    DaemonSet: [spec.selector]
    Deployment: [spec.selector]
    Job: [spec.selector, spec.template]
    RoleBinding: [roleRef]
    ClusterRoleBinding: [roleRef]
  # The provider's option with which the data of that kind changes in place.
  mutable_by:
    ConfigMap: enableConfigMapMutable
    Secret: enableSecretMutable

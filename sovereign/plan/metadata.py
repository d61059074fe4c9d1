"""The pods that may ask Hetzner's metadata service, which gives out a server's user-data with its tokens."""

from sovereign.config import SovereignConfig
from sovereign.plan.secrets import SYSTEM

# The `app.kubernetes.io/name` of pods, by namespace.
Readers = dict[str, list[str]]


def readers(config: SovereignConfig) -> Readers:
    """Those that Cilium lets through from the pod network."""
    return _with_system(config, "hcloud-csi")


def host_readers(config: SovereignConfig) -> Readers:
    """Those that a node lets through from its own network, where a cloud controller often runs."""
    return _with_system(config, "hcloud-csi", "hcloud-cloud-controller-manager")


def _with_system(config: SovereignConfig, *ours: str) -> Readers:
    access = config.cilium.metadata_access
    given = {**access, SYSTEM: (*ours, *access.get(SYSTEM, ()))}
    return {namespace: sorted(set(apps)) for namespace, apps in sorted(given.items()) if apps}

"""Labels. Cloud labels record what is deployed, so their keys are a stored format and must not change."""

import hashlib
import re
from collections.abc import Mapping

from sovereign.config import RegionConfig, SovereignConfig
from sovereign.plan.k3s_flags import FALSE, SECRETS_ENCRYPTION, TRUE
from sovereign.plan.model import NodeGroup, PoolPlan, RegionPlan, Role, ServerPlan

OURS = "sovereign/"
CATALYST = "catalyst.openova.io/"

OWNER = f"{OURS}owner"
PART_OF = f"{OURS}part-of"
FQDN = f"{CATALYST}sovereign"
ROLE = f"{CATALYST}role"
REGION = f"{OURS}region"
LOCATION = f"{OURS}location"
SLOT = f"{OURS}slot"
MESH_NAME = f"{OURS}mesh-name"
MESH_ID = f"{OURS}mesh-id"
POD_CIDR = f"{OURS}pod-cidr"
SERVICE_CIDR = f"{OURS}service-cidr"
NODE_ADDRESS = f"{OURS}node-address"
K3S_SHARED = f"{OURS}k3s-shared"
# These two are only there when they differ from the default, as on servers that are older than they are.
NAME_PREFIX = f"{OURS}name-prefix"
PRIVATE = f"{OURS}private"
# On a gateway: a digest of the settings that only a rebuild can change.
SETTINGS = f"{OURS}settings"
POOL = f"{OURS}pool"
SERVER = f"{OURS}server"
REBUILT = f"{OURS}rebuilt"
RESIZE = f"{OURS}resize"
RESTORE = f"{OURS}restore"
# These labels are only on the founding record, which is written once a cluster is initialised.
CLUSTER = f"{OURS}cluster"
MEMBERS = f"{OURS}members"
# It counts the updates that changed something which Pulumi does not see, so that Pulumi shows a change too.
UPDATES = f"{OURS}updates"
# These labels are on the founding record. They are also on the control-plane servers that exist before it.
FIRST_STORAGE = f"{OURS}first-storage"
K3S = f"{OURS}k3s"
CILIUM = f"{OURS}cilium"
FLUX = f"{OURS}flux"
LONGHORN = f"{OURS}longhorn"
STORAGE = f"{OURS}storage"
INGRESS = f"{OURS}ingress"
POD_ENCRYPTION = f"{OURS}encrypt-pod-traffic"
PROXY_PROTOCOL = f"{OURS}proxy-protocol"
SCHEDULABLE = f"{OURS}schedulable"
BORN_ENCRYPTED = f"{OURS}born-encrypted"

MANAGED_BY = f"{OURS}managed-by"
# Hetzner's autoscaler and cloud controller put these two on what they make.
NODE_GROUP = "hcloud/node-group"
SERVICE_UID = "hcloud-ccm/service-uid"
# Beside an autoscaled pool, Longhorn keeps replicas only on the nodes with this label.
LONGHORN_DISK = {"node.longhorn.io/create-default-disk": "true"}
TOPOLOGY_REGION, TOPOLOGY_ZONE = "topology.kubernetes.io/region", "topology.kubernetes.io/zone"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"

# A server cannot join its peers if one of these k3s flags differs from theirs.
SHARED_FLAGS = (
    *("cluster-dns", "cluster-domain", "egress-selector", "embedded-registry"),
    "secrets-encryption-provider",
)


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:12]


def confirmation(*parts: object) -> str:
    """What the operator writes to allow one change. It starts with a letter, so YAML reads it as text."""
    return f"c{digest(*parts)[:7]}"


def owner(project: str, stack: str, component: str) -> str:
    readable = re.sub(r"[^A-Za-z0-9]+", "-", stack)[:40].strip("-")
    return f"{readable}-{digest(project, stack, component)}".lstrip("-")


def encode(value: object) -> str:
    """Write a range or a k3s release as a label value, which may not contain / or +."""
    return str(value).replace("/", "_").replace("+", "_")


def of_sovereign(fqdn: str, owner: str) -> dict[str, str]:
    return {FQDN: fqdn, OWNER: owner}


def shared_flags(config: SovereignConfig, encryption: str | None = None) -> str:
    """A digest of those flags. Formats 1 and 2 counted the value of `secrets-encryption` too."""
    flags = {k: v for k, v in (config.k3s.all | config.k3s.server).items() if k.startswith(SHARED_FLAGS)}
    flags |= {SECRETS_ENCRYPTION: encryption} if encryption else {}
    return digest(*sorted(f"{flag}={str(value).lower()}" for flag, value in flags.items()))


def has_shared_flags(config: SovereignConfig, own: Mapping[str, str]) -> bool:
    return own[K3S_SHARED] in (shared_flags(config, value) for value in (None, *TRUE, *FALSE))


def was_born_encrypted(config: SovereignConfig, own: Mapping[str, str]) -> bool:
    """For a cluster of format 1 or 2, in which the flag could not change."""
    return own.get(K3S_SHARED, "") in (shared_flags(config, value) for value in TRUE)


def identity(region: RegionPlan) -> dict[str, str]:
    """Return the labels whose values must not change once the region has a server."""
    return {
        FQDN: region.sovereign.fqdn,
        REGION: region.name,
        LOCATION: region.location,
        SLOT: str(region.slot),
        MESH_NAME: region.mesh_name,
        MESH_ID: str(region.mesh_id),
        POD_CIDR: encode(region.pod_cidr),
        SERVICE_CIDR: encode(region.service_cidr),
        NODE_ADDRESS: region.node_address,
        K3S_SHARED: shared_flags(region.sovereign),
        **({NAME_PREFIX: prefix} if (prefix := region.sovereign.name_prefix) else {}),
    }


def of_region(region: RegionPlan, owner: str, part_of: str) -> dict[str, str]:
    secondary = {f"{CATALYST}region": region.location, f"{CATALYST}region-id": region.name}
    return {OWNER: owner, PART_OF: part_of, **identity(region), **(secondary if region.slot else {})}


def _of_pool(pool: PoolPlan) -> dict[str, str]:
    return {ROLE: pool.role, POOL: pool.name, **({} if pool.public_address else {PRIVATE: "true"})}


def of_server(server: ServerPlan) -> dict[str, str]:
    return {**_of_pool(server.pool), SERVER: server.name}


def of_group(group: NodeGroup) -> dict[str, str]:
    return {**_of_pool(group.pool), MANAGED_BY: "autoscaler"}


def is_autoscaled(own: Mapping[str, str]) -> bool:
    """Whether our autoscaler made the server with these labels."""
    return own.get(MANAGED_BY) == "autoscaler" and NODE_GROUP in own


def of_volume(owner: str, region: str) -> dict[str, str]:
    return {OWNER: owner, REGION: region}


def selector(owner: str, region: str) -> str:
    """Finds what a stack, or its cluster, has made in one region."""
    return f"{OWNER}={owner},{REGION}={region}"


def kubelet_may_set(key: str) -> bool:
    """A kubelet refuses to start with most labels of Kubernetes' own. Those are set through the API."""
    domain = f".{key.rpartition('/')[0]}"
    allowed = domain.endswith((".node.kubernetes.io", ".kubelet.kubernetes.io")) or key in topology("", "")
    return allowed or not domain.endswith((".kubernetes.io", ".k8s.io"))


def topology(location: str, size: str) -> dict[str, str]:
    """Kubernetes' usual Node labels. A location is Hetzner's unit of failure, so it is the zone too."""
    return {TOPOLOGY_REGION: location, TOPOLOGY_ZONE: location, INSTANCE_TYPE: size}


def of_node(region: RegionConfig, role: Role, pool: str) -> dict[str, str]:
    return {ROLE: role, POOL: pool, REGION: region.key, **region.node_labels}


def restore(region: RegionPlan) -> str:
    """Return a digest that identifies one use of the `restore` setting, or "" if it is not set."""
    given = region.config.restore
    return digest(given.snapshot, given.attempt) if given else ""

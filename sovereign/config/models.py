"""The two kinds of stack file: a Sovereign's, and that of a region with a stack of its own."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from sovereign import pins
from sovereign.config.buckets import BucketName, ObjectStorageConfig, SnapshotsConfig
from sovereign.config.gitops import CiliumConfig, FluxConfig, GitOpsConfig
from sovereign.config.nodes import (
    BootManifest,
    FirewallRule,
    Image,
    K3sConfig,
    LoadBalancerConfig,
    Nameserver,
    NodeFile,
    OidcConfig,
    Packages,
    RegistriesConfig,
    Timeouts,
)
from sovereign.config.reboots import RebootsConfig
from sovereign.config.regions import (
    MAX_REGIONS,
    ClusterSettings,
    ControlPlaneSize,
    GatewayConfig,
    MeshId,
    RegionConfig,
)
from sovereign.config.secret import Secret
from sovereign.config.types import (
    ChartVersion,
    Cidr,
    Domain,
    Int,
    K3sVersion,
    LabelValue,
    Model,
    Name,
    RegionName,
    SshKeys,
    StackName,
    Storage,
    Text,
    Url,
    matching,
    spelled,
)
from sovereign.config.values import SecretConfig


class ParentDomain(Model):
    name: Domain
    """The domain."""
    role: Name = "primary"
    """What OpenOva uses it for. Exactly one is `primary`."""


class DnsConfig(Model):
    zone: Domain
    """The zone in the Hetzner project that holds the fqdn. It must exist, and is never deleted."""
    ttl: Annotated[Int, Field(ge=60, le=86400)] = 300
    """For how many seconds resolvers may keep a record."""


class VersionsConfig(Model):
    longhorn: ChartVersion = pins.LONGHORN
    """The version of Longhorn's chart. A running cluster keeps its minor release."""


class Postback(Model):
    url: Url
    """Receives a PUT of each region's kubeconfig, once; secondaries add `?region=<name>`."""
    token: Secret
    """The bearer token."""


ApiEndpoint = Annotated[Literal["servers", "dns", "loadBalancer"], spelled("servers", "dns", "loadBalancer")]
OneLine = Annotated[Text, matching(r"[^\x00-\x1f]*", "one line of text", "Take out line breaks and tabs")]


class OpenOvaConfig(Model):
    org_name: OneLine
    """The organisation that owns the Sovereign."""
    org_email: Annotated[
        Text, matching(r"[^@\s]+@[^@\s]+\.[^@\s]+", "an email address", "Write it as ops@example.org")
    ]
    """Its address."""
    bucket: BucketName
    """The bucket for OpenOva's backups, made in `objectStorage`."""
    subdomain: Text = ""
    """Recorded in `/var/lib/catalyst/sovereign.json`."""
    deployment_id: OneLine = ""
    """Passed to Flux as `SOVEREIGN_DEPLOYMENT_ID`."""
    ghcr_pull_token: Secret | None = None
    """Pulls OpenOva's charts and images, as the Secret `ghcr-pull`."""
    harbor_robot_token: Secret | None = None
    """Signs in to the registry mirror, on every node and as the Secret `harbor-robot-token`."""
    powerdns_api_key: Secret | None = None
    """For the Secret `powerdns-api-credentials`."""
    pdm_user: Secret | None = None
    """The user in the Secret `pdm-basicauth`."""
    pdm_password: Secret | None = None
    """Its password."""
    handover_jwt_public_key: Secret | None = None
    """A JWK, for the Secret `catalyst-handover-jwt-public` and a file on control-plane servers."""


def _protection(value: object) -> object:
    if isinstance(value, str) and re.sub(r"[\W_]", "", value).lower() == "exceptworkers":
        return "exceptWorkers"
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise ValueError("is not a choice.\nWrite true, false or exceptWorkers") from None


class StackSettings(Model):
    """The settings that control one stack's updates. A region's own stack does not inherit them."""

    force_remove: tuple[Name, ...] = ()
    """Leaving nodes that go without a drain, because they are dead."""
    discard_volumes_on: tuple[Name, ...] = ()
    """Nodes that may go although they hold the only copy of a volume."""
    discard_pods_on: tuple[Name, ...] = ()
    """Nodes that may be drained although they run a pod that no controller would make again."""
    deletion_protection: Annotated[bool | Literal["exceptWorkers"], BeforeValidator(_protection)] = False
    """Protect servers, addresses, networks, load balancers and keys. With `exceptWorkers`, workers can go."""
    timeouts: Timeouts = Field(default_factory=Timeouts)
    """Every deadline."""
    owner: LabelValue | None = None
    """The label by which this stack knows its resources. Only needed after renaming a stack or project."""

    @property
    def is_protected(self) -> bool:
        """Whether all that is not a worker is protected from deletion."""
        return bool(self.deletion_protection)


class SovereignConfig(StackSettings):
    fqdn: Domain
    """The Sovereign's domain."""
    name_prefix: Name | None = None
    """The start of every name in the cloud. Default: `catalyst-`, and the fqdn with dashes for its dots."""
    regions: Annotated[tuple[RegionConfig, ...], Field(min_length=1, max_length=MAX_REGIONS)]
    """One k3s cluster each."""
    gitops: GitOpsConfig | None = None
    """The repository that Flux follows. Without it, Flux is not installed."""
    profile: Annotated[Literal["openova"], spelled("openova")] | None = None
    """A bundle of settings that goes under yours. `openova` gives what OpenOva's bootstrap kit expects."""
    openova: OpenOvaConfig | None = None
    """The inputs of the profile `openova`."""
    cluster_mesh_name: Text = ""
    """The primary's name in the mesh."""
    cluster_mesh_id: MeshId = 0
    """The primary's id in the mesh; 0 means not meshed."""
    node_address: Annotated[Literal["private", "public"], spelled("private", "public")] | None = None
    """Where nodes meet. Default: `public` for a mesh that spans zones, else `private`."""
    marketplace_enabled: bool = False
    """Passed to Flux as `MARKETPLACE_ENABLED`."""
    parent_domains: tuple[ParentDomain, ...] = ()
    """Passed to Flux as `PARENT_DOMAINS_YAML`. Default: the fqdn."""
    k3s_version: K3sVersion = pins.K3S
    """The exact k3s release. A running cluster keeps its minor release."""
    versions: VersionsConfig = Field(default_factory=VersionsConfig)
    """The versions of add-ons."""
    image: Image = pins.SERVER_IMAGE
    """The servers' image: Ubuntu, or a snapshot of it."""
    ssh_public_keys: SshKeys = ()
    """Keys for root on every server."""
    ssh_allowed_cidrs: Annotated[tuple[Cidr, ...], Field(max_length=100)] = ()
    """Who may reach SSH. Default: nobody."""
    api_allowed_cidrs: Annotated[tuple[Cidr, ...], Field(min_length=1, max_length=100)] = ("0.0.0.0/0",)
    """Who may reach the Kubernetes API. It must include the machine that runs Pulumi."""
    api_endpoint: ApiEndpoint = "servers"
    """How kubeconfigs reach the API: at the `servers`' addresses, by a `dns` name, or by a `loadBalancer`."""
    dns: DnsConfig | None = None
    """Write the records of the output `dns_records` into a zone at Hetzner."""
    gateway: GatewayConfig | None = None
    """The server through which workers with no public address reach the internet. A zone has one."""
    firewall: tuple[FirewallRule, ...] = ()
    """Further open ports."""
    storage: Storage = "local-path"
    """The default StorageClass. Beside an autoscaled pool, the default is `hcloud-volumes`."""
    ingress: Annotated[Literal["cilium", "nodePorts", "none"], spelled("cilium", "nodePorts", "none")] = (
        "cilium"
    )
    """What the load balancer leads to: `cilium`, your own ingress (`nodePorts`), or `none`."""
    load_balancer: LoadBalancerConfig = Field(default_factory=LoadBalancerConfig)
    """Each region's load balancer."""
    cloud_controller: bool = False
    """Run Hetzner's controller, which serves Services of the type LoadBalancer. Autoscaling turns it on."""
    encrypt_pod_traffic: bool | None = None
    """Encrypt pods' traffic between nodes with WireGuard. Default: on for a new cluster and in every mesh."""
    cilium: CiliumConfig = Field(default_factory=CiliumConfig)
    """Cilium's release."""
    flux: FluxConfig = Field(default_factory=FluxConfig)
    """Flux's release."""
    secrets: tuple[SecretConfig, ...] = ()
    """Secrets for every region."""
    k3s: K3sConfig = Field(default_factory=K3sConfig)
    """Further k3s settings."""
    oidc: OidcConfig | None = None
    """Sign-in to the Kubernetes API."""
    registries: RegistriesConfig = Field(default_factory=RegistriesConfig)
    """Registry mirrors for every node."""
    fail2ban: bool = True
    """Ban addresses that keep failing at SSH."""
    security_upgrades: bool = True
    """Install security updates daily, and drain and reboot the nodes that need it, one at a time."""
    reboots: RebootsConfig | None = None
    """When nodes may reboot for those updates."""
    nameservers: Annotated[tuple[Nameserver, ...], Field(max_length=3)] = ()
    """The DNS resolvers of nodes and pods, as IPv4 addresses. Default: Hetzner's two."""
    packages: Packages = ()
    """Further Ubuntu packages for every server."""
    node_files: tuple[NodeFile, ...] = ()
    """Files for every server."""
    boot_manifests: tuple[BootManifest, ...] = ()
    """Manifests that come before Cilium."""
    object_storage: ObjectStorageConfig | None = None
    """Buckets, and on MinIO users."""
    etcd_snapshots: SnapshotsConfig | None = None
    """Scheduled etcd snapshots in a bucket."""
    kubeconfig_postback: Postback | None = None
    """Send each region's kubeconfig to a service."""
    retire: tuple[RegionName, ...] = ()
    """Regions that are gone from `regions` on purpose, and whose servers and data may be deleted."""
    join_mesh: Literal["restart-all-pods"] | None = None
    """Acknowledges that running clusters take a mesh identity, after which every pod must be restarted."""


class RegionStackConfig(ClusterSettings, StackSettings):
    part_of: StackName
    """The Sovereign's stack."""
    region: RegionName
    """The region, in that stack's file, that this stack builds."""
    control_plane: ControlPlaneSize = Field(default_factory=ControlPlaneSize)
    """The size of its control-plane servers. Their count and locations are in the Sovereign's file."""

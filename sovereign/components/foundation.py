"""The resources that all regions of a Sovereign share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import pulumi
import pulumi_hcloud as hcloud

from sovereign.components import keys
from sovereign.components.network import declare_gateway, fixed_address, subnet
from sovereign.components.runtime import child, number, settled
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Server, SshKey
from sovereign.plan import Plan, RegionPlan, addresses, firewall, labels, names, secrets
from sovereign.review.gateway import rollouts

# A Hetzner project can hold an SSH key only once, so two Sovereigns in one program share its resource.
_KEYS_IN_PROGRAM: WeakKeyDictionary[pulumi.Resource, dict[object, hcloud.SshKey]] = WeakKeyDictionary()


@dataclass(frozen=True)
class FoundationOutputs:
    """The Foundation's outputs for one region.

    A region's own stack reads them from the Sovereign's stack, so the fields are a stored format.
    """

    control_subnet_id: pulumi.Input[str]
    worker_subnet_id: pulumi.Input[str]
    firewall_id: pulumi.Input[str]
    ssh_key_ids: Sequence[pulumi.Input[str]]
    ssh_key_name: pulumi.Input[str]
    primary_ip_ids: Mapping[str, pulumi.Input[str]]
    public_ips: Mapping[str, pulumi.Input[str]]
    mesh_ca_certificate: pulumi.Input[str]
    mesh_ca_key: pulumi.Input[str]
    generated: Mapping[str, pulumi.Input[str]]
    egress_ip: pulumi.Input[str] | None = None
    """The address of the zone's gateway, if it has one."""


class Foundation(pulumi.ComponentResource):
    def __init__(
        self, name: str, plan: Plan, deployed: ObservedProject, opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__("sovereign:index:Foundation", name, None, opts)
        config = plan.config
        self._name_prefix, self._plan = name, plan
        self._labels = labels.of_sovereign(config.fqdn, deployed.owner)
        self._lasting = child(self, protect=config.is_protected)
        self._networks = {zone: self._network(zone) for zone in plan.zones}
        self._firewall = self._make_firewall(names.firewall(config), firewall.base_rules(config))
        unique = {names.fingerprint(key): key for key in config.ssh_public_keys}
        self._ssh_keys = [self._ssh_key(key, deployed) for key in unique.values()]
        self._addresses = {
            s.name: fixed_address(s.name, s.location, self._labels, self, protected=config.is_protected)
            for region in plan.regions
            for s in region.control_plane
        }
        self._mesh_ca = keys.authority(f"{name}-mesh-ca", "Cilium CA", self._lasting)
        """It signs the certificates of the mesh and of Hubble."""
        wanted = {
            value.name: value for region in plan.regions for value in secrets.generated(region, "shared")
        }
        self._generated = {key: keys.generate(name, value, child(self)) for key, value in wanted.items()}
        self.services = self._object_storage()
        self.running_gateways: list[tuple[pulumi.Output[str], Server]] = []
        """Each that this run keeps, after the id of its firewall."""
        """Buckets, their users and gateways. Servers need them from their first boot."""
        self._egress_ips = self._gateways(deployed)
        self.guarded = [each for each in self.services if not isinstance(each, hcloud.Server)]
        """What a founding record may depend on, to keep `destroy` away from it.

        Pulumi rejects its own state when it resumes the failed rebuild of a resource that another depends on.
        """
        self.shared = {region.name: self._share(region) for region in plan.regions}
        self.register_outputs({})

    async def admit(self, nodes: Sequence[pulumi.Input[str]]) -> None:
        """Open the node-to-node ports to these public addresses, which are known once the servers exist."""
        size, selector = firewall.NODES_PER_FIREWALL, f"{labels.OWNER}={self._labels[labels.OWNER]}"
        firewalls = [
            self._make_firewall(
                names.node_firewall(self._plan.config, start // size + 1),
                # A server that the engine skipped has no address.
                pulumi.Output.all(*nodes[start : start + size]).apply(
                    lambda ips: firewall.node_rules(sorted(filter(None, ips)))
                ),
                selector,
            )
            for start in range(0, len(nodes), size)
        ]
        await settled(firewalls, self._plan.config.timeouts.nodes)

    def _network(self, zone: str) -> hcloud.Network:
        name = names.network(self._plan.config, zone)
        return hcloud.Network(
            name,
            name=name,
            ip_range=str(addresses.NETWORK),
            labels=self._labels,
            delete_protection=self._plan.config.is_protected,
            opts=self._lasting,
        )

    def _make_firewall(
        self, name: str, rules: pulumi.Input[Sequence[firewall.Rule]], selector: str | None = None
    ) -> hcloud.Firewall:
        def arguments(rules: Sequence[firewall.Rule]) -> list[hcloud.FirewallRuleArgs]:
            return [
                hcloud.FirewallRuleArgs(
                    direction="in",
                    description=rule.description,
                    protocol=rule.protocol,
                    port=rule.port,
                    source_ips=list(rule.sources),
                )
                for rule in rules
            ]

        return hcloud.Firewall(
            name,
            name=name,
            rules=rules.apply(arguments) if isinstance(rules, pulumi.Output) else arguments(rules),  # type: ignore[arg-type]
            apply_tos=[hcloud.FirewallApplyToArgs(label_selector=selector)] if selector else None,
            labels=self._labels,
            opts=self._lasting,
        )

    def _ssh_key(
        self, public_key: str, deployed: ObservedProject
    ) -> tuple[pulumi.Input[str], pulumi.Input[str]]:
        """Return the SSH key's id and name.

        A key that this stack did not create is used, and never deleted.
        """
        fingerprint = names.fingerprint(public_key)
        found = next((key for key in deployed.of_type(SshKey) if key.fingerprint == fingerprint), None)
        if found and not deployed.owns(found):
            return found.id, found.name
        made = _KEYS_IN_PROGRAM.setdefault(pulumi.runtime.get_root_resource() or self, {})
        identity = (fingerprint, self.get_provider("hcloud:index/sshKey:SshKey"))
        if found or identity not in made:
            made[identity] = hcloud.SshKey(
                f"{self._name_prefix}-{fingerprint.replace(':', '')[:8]}",
                name=names.ssh_key(self._plan.config, public_key),
                # The key's comment is left out, because changing it would replace the key.
                public_key=" ".join(public_key.split()[:2]),
                labels=self._labels,
                opts=child(self),
            )
        return made[identity].id, made[identity].name

    def _gateways(self, deployed: ObservedProject) -> dict[str, pulumi.Output[str]]:
        """Returns their addresses, by zone."""
        config, found = self._plan.config, {}
        if not self._plan.gateways:
            return {}
        wall = self._make_firewall(names.gateway_firewall(config), firewall.gateway_rules(config))
        key_ids = [key_id for key_id, _ in self._ssh_keys]
        for each in rollouts(self._plan, deployed):
            zone = each.plan.zone
            found[zone], parts = declare_gateway(
                config, each, self._networks[zone], wall, key_ids, self._labels, self
            )
            self.services += parts
            self.running_gateways += [(wall.id, each.server)] if each.server and not each.builds else []
        return found

    def _object_storage(self) -> list[pulumi.CustomResource]:
        config = self._plan.config
        if not (store := config.object_storage):
            return []
        from sovereign.components import dynamic  # The S3 client is slow to import.

        access: dict[str, Any] = {
            "url": store.url,
            "region": store.signing_region,
            "access_key": keys.opened(store.access_key),
            "secret_key": keys.opened(store.secret_key),
            "opts": child(self),
        }
        made: list[pulumi.CustomResource] = [
            dynamic.Bucket(f"{self._name_prefix}/{name}", bucket=name, versioning=bucket.versioning, **access)
            for name, bucket in store.buckets.items()
        ]
        for name, user in store.users.items():
            key = secrets.user_key(config, name)
            password = self._generated[key.name] if isinstance(key, secrets.Random) else keys.opened(key)
            login: dict[str, Any] = {"user_access_key": user.access_key or name, "user_secret_key": password}
            made.append(
                dynamic.BucketUser(
                    f"{self._name_prefix}/{name}", buckets=dict(user.buckets), **login | access
                )
            )
        return made

    def _share(self, region: RegionPlan) -> FoundationOutputs:
        network = number(self._networks[region.zone].id)
        control, worker = (
            subnet(f"{self._plan.prefix}-{cidr}", network, region.zone, cidr, self)
            for cidr in (region.control_subnet, region.worker_subnet)
        )
        peers = region.peers if region.node_address == "public" else ()
        dialled = (*region.control_plane, *(server for peer in peers for server in peer.control_plane))
        return FoundationOutputs(
            control_subnet_id=control.id,
            worker_subnet_id=worker.id,
            firewall_id=self._firewall.id,
            ssh_key_ids=[key_id for key_id, _ in self._ssh_keys],
            ssh_key_name=self._ssh_keys[0][1] if self._ssh_keys else "",
            primary_ip_ids={s.name: self._addresses[s.name].id for s in region.control_plane},
            public_ips={s.name: self._addresses[s.name].ip_address for s in dialled},
            mesh_ca_certificate=self._mesh_ca.certificate,
            mesh_ca_key=self._mesh_ca.key,
            generated=self._generated,
            egress_ip=self._egress_ips.get(region.zone),
        )

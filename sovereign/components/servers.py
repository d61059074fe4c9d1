"""A region's servers, and the record that their cluster was founded."""

from collections.abc import Mapping, Sequence

import pulumi
import pulumi_hcloud as hcloud

from sovereign.components.foundation import FoundationOutputs
from sovereign.components.runtime import child, known, number, rebuild_stamp, settled, unknown
from sovereign.errors import SovereignError
from sovereign.observed.resources import Server
from sovereign.plan import ServerPlan, labels, names
from sovereign.review import Rollout, history
from sovereign.update import marks
from sovereign.update.steps import Build, Keep, ServerStep

# Only a new server gets these. One that runs cannot even join a placement group.
_AS_BUILT = ("userData", "image", "sshKeys", "placementGroupId")


class RegionServers:
    def __init__(
        self,
        rollout: Rollout,
        shared: FoundationOutputs,
        region_labels: Mapping[str, str],
        parent: pulumi.Resource,
    ) -> None:
        self.rollout, self._shared, self._labels, self._parent = rollout, shared, region_labels, parent
        self._firewall = number(shared.firewall_id)
        self.groups = {
            name: hcloud.PlacementGroup(
                name, name=name, type="spread", labels=region_labels, opts=child(parent)
            )
            for name in dict.fromkeys(server.placement_group for server in rollout.region.servers)
        }
        self._group_ids = {name: number(group.id) for name, group in self.groups.items()}
        self.resources: dict[str, hcloud.Server] = {}
        self.guarded: list[pulumi.CustomResource] = []
        """What the record depends on. While the record is protected, `destroy` never comes to these."""
        self.outlived_by: list[pulumi.Resource] = []
        """What Pulumi deletes only after the control-plane servers."""
        self._declared: dict[str, tuple[ServerStep, str, Mapping[str, str]]] = {}

    async def declare(self, step: ServerStep, user_data: Mapping[str, pulumi.Output[str]]) -> None:
        """Side by side. Returns when they all exist."""
        rollout = self.rollout
        made = [self._server(rollout.planned[name], user_data[name], step) for name in step.names]
        await settled(made, rollout.region.sovereign.timeouts.nodes)
        if isinstance(step, Build) and not pulumi.runtime.is_dry_run():
            ids = await self.ids()
            if same := [n for n in step.names if n in rollout.existing and rollout.existing[n].id == ids[n]]:
                raise SovereignError(f"Pulumi did not rebuild {', '.join(same)}. Run it with no --target.")

    async def ids(self) -> dict[str, str]:
        """Of the planned and the leaving servers, as of now."""
        observed = {name: server.id for name, server in self.rollout.observed.by_node.items()}
        return observed | {name: id for name, made in self.resources.items() if (id := await known(made.id))}

    async def declared(self) -> dict[str, Server]:
        """The servers that were declared so far, as Hetzner would now list them."""
        return {
            name: Server(
                "Server",
                await known(self.resources[name].id) or "",
                name,
                own,
                size=size,
                disk=0,
                public_ip=await known(self.resources[name].ipv4_address) or "",
            )
            for name, (_, size, own) in self._declared.items()
        }

    async def public_ips(self) -> list[pulumi.Input[str]]:
        """Of the planned servers that exist or are being built. A control-plane server's never changes."""
        built = {name for name, (step, *_) in self._declared.items() if isinstance(step, Build)}
        found: dict[str, pulumi.Input[str]] = {name: s.public_ip for name, s in self.rollout.existing.items()}
        # As plain text, so that the firewall depends on no server. See `Sovereign.providers` for the reason.
        addresses = {name: await known(self.resources[name].ipv4_address) for name in built}
        found |= {name: unknown() if address is None else address for name, address in addresses.items()}
        found |= {s.name: self._shared.public_ips[s.name] for s in self.rollout.region.control_plane}
        return [found[name] for name in self.rollout.planned if name in found]

    def _server(self, plan: ServerPlan, user_data: pulumi.Output[str], step: ServerStep) -> hcloud.Server:
        rollout, shared, region = self.rollout, self._shared, self.rollout.region
        was = rollout.existing.get(plan.name)
        size = marks.size_of(rollout, plan, step)
        own = {**self._labels, **marks.of_server(rollout, plan, step)}
        self._declared[plan.name] = step, size, own
        # A changed label makes Pulumi replace a server that is to be rebuilt.
        rebuilt = isinstance(step, Build) and bool(rollout.record or was)
        protected = region.protects(plan.role)
        control = plan.role == "control-plane"
        subnet = shared.control_subnet_id if control else shared.worker_subnet_id
        self.resources[plan.name] = hcloud.Server(
            plan.name,
            name=plan.name,
            server_type=size,
            location=plan.location,
            image=region.image_of(plan.pool),
            user_data=user_data,
            ssh_keys=list(shared.ssh_key_ids),
            networks=[hcloud.ServerNetworkArgs(subnet_id=subnet, ip=plan.private_ip, alias_ips=[])],
            public_nets=self._public_nets(plan),
            # Hetzner refuses a firewall on a server with no public address.
            firewall_ids=[self._firewall] if plan.pool.public_address else None,
            ignore_remote_firewall_ids=True,
            placement_group_id=self._group_ids[plan.placement_group],
            # A disk that has grown cannot shrink, and would rule out going back to the smaller size.
            keep_disk=True,
            labels={**own, labels.REBUILT: rebuild_stamp()} if rebuilt else own,
            delete_protection=protected,
            rebuild_protection=protected,
            opts=child(
                self._parent,
                protect=protected,
                depends_on=self.outlived_by if control else None,
                # The state may have another size than Hetzner. Only a step with a drain changes that.
                ignore_changes=[*_AS_BUILT, "serverType"] if isinstance(step, Keep) else [*_AS_BUILT],
                replace_on_changes=["labels"] if rebuilt else None,
            ),
        )
        return self.resources[plan.name]

    def _public_nets(self, plan: ServerPlan) -> list[hcloud.ServerPublicNetArgs] | None:
        if plan.role == "control-plane":
            address = number(self._shared.primary_ip_ids[plan.name])
            return [hcloud.ServerPublicNetArgs(ipv4_enabled=True, ipv4=address, ipv6_enabled=True)]
        none = hcloud.ServerPublicNetArgs(ipv4_enabled=False, ipv6_enabled=False)
        return None if plan.pool.public_address else [none]

    async def record(self, cluster: pulumi.Input[str], k3s_version: str, *, changes: bool) -> None:
        """The record is an empty placement group, which is free, has labels and outlives every server."""
        facts = history.facts(self.rollout, k3s_version)
        await self._record({**self._labels, labels.CLUSTER: cluster, **facts}, changes)

    async def keep_record(self) -> None:
        """Declares it unchanged, since only a declared resource loses or gains its protection."""
        await self._record(self.rollout.record, changes=False)

    async def _record(self, facts: Mapping[str, pulumi.Input[str]], changes: bool) -> None:
        """`changes` says whether the run changes something that is no resource of Pulumi's."""
        count = self.rollout.record.get(labels.UPDATES, "")
        if updates := (int(count) if count.isdecimal() else 0) + bool(changes and self.rollout.record):
            facts = {**facts, labels.UPDATES: str(updates)}
        config = self.rollout.region.sovereign
        name = names.founding_record(self.rollout.region.prefix)
        guarded: Sequence[pulumi.Resource] = self.guarded if config.is_protected else []
        opts = child(self._parent, protect=config.is_protected, depends_on=guarded)
        record = hcloud.PlacementGroup(name, name=name, type="spread", labels=facts, opts=opts)
        await settled([record], config.timeouts.nodes)

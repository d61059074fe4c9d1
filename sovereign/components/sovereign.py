"""The component that a program builds."""

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from sovereign import plan as planning
from sovereign.components import access, dns, handoff, outputs
from sovereign.components.foundation import Foundation, FoundationOutputs
from sovereign.components.hetzner import Access
from sovereign.components.region import Region
from sovereign.components.run.convergence import converge
from sovereign.components.run.reviews import Reviews, Stock
from sovereign.components.runtime import Gate, failing
from sovereign.config import SovereignConfig
from sovereign.config.secret import secrets_in
from sovereign.errors import InputError, Source
from sovereign.observed.stack import SOVEREIGN_TYPE
from sovereign.plan import Plan, labels


class Sovereign(pulumi.ComponentResource):
    """A k3s cluster per region, each handed to Flux if there is a repository.

    `hcloud_token` is only needed with a provider of your own, when a cluster needs the token too.
    `replace` lists nodes to drain and rebuild. `sovereign replace` adds its own.
    A resource with `depends_on=[sovereign]` waits until every region is done.
    """

    plan: Plan
    regions: dict[str, Region]
    outputs: dict[str, Any]
    """What the stock program exports."""
    kubeconfig: pulumi.Output[str]
    """The primary's. It resolves once every region is done, so a provider built on it finds a cluster."""
    kubeconfigs: pulumi.Output[dict[str, str]]
    control_plane_ip: pulumi.Output[str]
    load_balancer_ip: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        config: SovereignConfig | Plan,
        opts: pulumi.ResourceOptions | None = None,
        *,
        hcloud_token: pulumi.Input[str] | None = None,
        replace: Sequence[str] = (),
        _stock: Stock | None = None,
    ) -> None:
        with failing():
            plan = _plan_of(config)
            super().__init__(SOVEREIGN_TYPE, name, None, opts)
            hetzner = Access(self, hcloud_token)
            reviews = Reviews(self, plan, hetzner, replace, _stock)
        self.plan = plan = reviews.plan
        deployed, received, gate = reviews.deployed, _stock and _stock.handoff, Gate()
        inside = pulumi.ResourceOptions(parent=self, transformations=[gate.hold])

        foundation = None if received else Foundation(name, plan, deployed, inside)
        shared = foundation.shared if foundation else {str(plan.part): received.shared} if received else {}
        self.regions = {
            each.region.name: Region(
                f"{name}-{each.region.name}",
                each,
                shared[each.region.name],
                labels.of_region(each.region, deployed.owner, deployed.part_of),
                hetzner,
                reviews.dropped_services,
                self,
                inside,
            )
            for each in reviews.rollouts
        }
        regions = list(self.regions.values())
        records = dns.declare(plan, shared, self.regions, deployed.owner, inside)
        for region in regions:
            region.servers.guarded += [*records, *(foundation.guarded if foundation else ())]

        self._parts = [*regions, *filter(None, [foundation])]
        self._outlasting: list[pulumi.Resource] = []
        update = converge(reviews, gate, foundation, regions, uses_providers=lambda: self._outlasting)
        done: pulumi.Output[None] = pulumi.Output.from_input(update)
        # The stock program has no resources of the user's that could need them.
        served = () if _stock else regions
        self._by_region = {r.plan.name: access.provider(name, r, done, self._outlasting) for r in served}
        self._publish(shared, deployed.owner, done)

    def _publish(
        self, shared: Mapping[str, FoundationOutputs], owner: str, done: pulumi.Output[None]
    ) -> None:
        self.outputs = outputs.of(self.plan, shared, self.regions)
        if not self.plan.part and self.plan.built != self.plan.regions:
            self.outputs[handoff.OUTPUT] = handoff.export(self.plan, owner, shared)
        for key in ("kubeconfig", "kubeconfigs"):
            self.outputs[key] = pulumi.Output.all(self.outputs[key], done).apply(lambda both: both[0])
        self.kubeconfig, self.kubeconfigs = self.outputs["kubeconfig"], self.outputs["kubeconfigs"]
        self.control_plane_ip = pulumi.Output.from_input(self.outputs["control_plane_ip"])
        self.load_balancer_ip = pulumi.Output.from_input(self.outputs["load_balancer_ip"])
        self.register_outputs({})

    @property
    def providers(self) -> dict[str, kubernetes.Provider]:
        """By region, for your own resources. They wait for every region, and never cause a replacement."""
        # `destroy` must delete those resources before the servers. Only a program that has some gets this
        # dependency, because `review.engine` refuses a rebuild with it on an old Pulumi.
        self._outlasting[:] = self._parts
        return self._by_region


def _plan_of(config: SovereignConfig | Plan) -> Plan:
    plan = config if isinstance(config, Plan) else planning.of(config, Source(stack=pulumi.get_stack()))
    if any(secret.open() is None for secret in secrets_in(plan.config)):
        raise InputError("This config was read from a stack file, so its secrets are still encrypted.")
    return plan

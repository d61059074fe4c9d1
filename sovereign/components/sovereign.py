"""The component that a program builds."""

import dataclasses
import os
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from sovereign import plan as planning
from sovereign.components import access, dns, handoff, inventory, outputs, own_state
from sovereign.components.foundation import Foundation
from sovereign.components.handoff import Handoff
from sovereign.components.region import Region
from sovereign.components.run import retiring
from sovereign.components.run.convergence import converge
from sovereign.components.runtime import Gate, describe, failing, warn
from sovereign.config import Secret, SovereignConfig
from sovereign.config.secret import secrets_in
from sovereign.errors import ConfigError, InputError, Source, SovereignError
from sovereign.live import pulumi_cli
from sovereign.live.state import REPLACE_OUTDATED, REPLACE_VARIABLE
from sovereign.observed.stack import Deployment, server_ids
from sovereign.plan import Plan, labels, loading
from sovereign.plan.secrets import Random
from sovereign.render import userdata
from sovereign.render.inputs import ResolvedInputs, stand_in
from sovereign.render.objects import objects
from sovereign.review import ObservedProject, Review, engine, generated, interrupted, review, stored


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
        _handoff: Handoff | None = None,
        _state: Deployment | None = None,
        _stock: bool = False,
    ) -> None:
        with failing():
            plan = (
                config if isinstance(config, Plan) else planning.of(config, Source(stack=pulumi.get_stack()))
            )
            token = hcloud_token or inventory.configured_token()
            _require_open_secrets(plan)
            super().__init__("sovereign:index:Sovereign", name, None, opts)
            if not self.get_provider("hcloud:index/server:Server"):
                inventory.require_token(pulumi.get_stack())
            owner = plan.config.owner or labels.owner(pulumi.get_project(), pulumi.get_stack(), name)
            ids = None if _state is None else server_ids(_state)
            zone = plan.config.dns.zone if plan.config.dns else None
            deployed = inventory.read(owner, _handoff.owner if _handoff else owner, self, ids, zone)
            _review_state(_state or {}, deployed, plan.source)
            plan = loading.following(plan, deployed.records)
            _check(plan, has_token=token is not None)
            # The program may hold several Sovereigns, and each takes its own nodes.
            asked = os.environ.get(REPLACE_VARIABLE, "").split()
            own = {server.name for region in plan.built for server in region.servers}
            names = (*replace, *(name for name in asked if name in own))
            judge = partial(review, plan, deployed, names, outdated=REPLACE_OUTDATED in asked)
            verdict = judge()
            warn(plan.warnings, plan.source, self)
            state = cache(lambda: (_state if _stock else own_state.read()) or {})
            replaced = generated.refusals(plan, name, state()) if plan.config.secrets else ()
            if refusals := [*verdict.refusals, *(loading.placed(plan, problem) for problem in replaced)]:
                raise ConfigError(refusals, plan.source)
            staying = retiring.in_the_cloud(plan, deployed, self)
            ports = inventory.balancer_ports
            dropped = {r.name: stored.dropped_services(_state or {}, deployed, r, ports) for r in plan.built}

        gate = Gate()
        inside = pulumi.ResourceOptions(parent=self, transformations=[gate.hold])
        foundation = None if _handoff else Foundation(name, plan, deployed, inside)
        shared = foundation.shared if foundation else {str(plan.part): _handoff.shared} if _handoff else {}
        self.plan = plan
        self.regions = {
            rollout.region.name: Region(
                f"{name}-{rollout.region.name}",
                rollout,
                shared[rollout.region.name],
                labels.of_region(rollout.region, owner, deployed.part_of),
                token or "",
                dropped[rollout.region.name],
                self,
                inside,
            )
            for rollout in verdict.rollouts
        }
        records = dns.declare(
            plan, shared, self.regions, labels.of_sovereign(plan.config.fqdn, owner), inside
        )
        for region in self.regions.values():
            region.servers.guarded += [*records, *(foundation.guarded if foundation else ())]

        def judge_again(**seen: Any) -> Review:
            """By now the program has asked for `providers`, if it uses them."""
            found = judge(**seen)
            risky = (
                engine.refusals(plan, deployed, found.rollouts, state(), pulumi_cli.engine_version)
                if self._outlasting
                else ()
            )
            return dataclasses.replace(found, refusals=(*found.refusals, *risky))

        async def update() -> None:
            warn(await retiring.advisories(plan, staying, ask=bool(_state)), plan.source, self)
            await converge(plan, foundation, list(self.regions.values()), deployed, judge_again, gate)

        done: pulumi.Output[None] = pulumi.Output.from_input(update())
        # The stock program has no resources of the user's that could need them.
        self._outlasting: list[pulumi.Resource] = []
        self._parts = [*self.regions.values(), *filter(None, [foundation])]
        self._by_region = {
            key: access.provider(f"{name}-{key}", region, done, self._outlasting)
            for key, region in self.regions.items()
            if not _stock
        }
        self.outputs = outputs.of(plan, shared, self.regions)
        if foundation and plan.built != plan.regions:
            self.outputs[handoff.OUTPUT] = handoff.export(plan, owner, shared)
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


def _review_state(state: Deployment, deployed: ObservedProject, source: Source) -> None:
    if parted := dict.fromkeys(stored.refusals(state, deployed)):
        raise SovereignError("\n".join(describe(problem, source) for problem in parted))
    warn(stored.advisories(state, deployed), source)
    # Making again what a killed update had made would fail on its name, or leave an orphan.
    if pending := interrupted.pending(state):
        command = interrupted.command(state, deployed, pulumi.get_stack())
        raise SovereignError(
            f"An earlier update was cut off while it was creating {len(pending)} of the resources.\n"
            f"  Record those that exist, then run `pulumi up` again:\n    {command}"
        )


def _require_open_secrets(plan: Plan) -> None:
    if any(secret.open() is None for secret in secrets_in(plan.config)):
        raise InputError("This config was read from a stack file, so its secrets are still encrypted.")


def _check(plan: Plan, *, has_token: bool) -> None:
    """What needs rendering to be found, and must be found before any resource is created."""
    problems = []
    for region in plan.built:
        spare = stand_in(region)
        # Given secrets count at their real size, and what Pulumi has yet to make at its worst.
        inputs = dataclasses.replace(spare, reveal=partial(_at_hand, spare))
        entries = objects(region, inputs)
        problems += userdata.oversized(region, userdata.packed(userdata.of_region(region, inputs, entries)))
        if not has_token and any(
            spare.hcloud_token in e.body.get("stringData", {}).values() for e in entries
        ):
            raise InputError(
                f"{region.name} needs the Hetzner token in a Secret.\n  Set hcloud:token or hcloud_token=."
            )
    if problems:
        raise ConfigError(problems, plan.source)


def _at_hand(spare: ResolvedInputs, secret: Secret | Random) -> str:
    text = secret.open() if isinstance(secret, Secret) else None
    return text if isinstance(text, str) else spare.reveal(secret)

"""Finds the Hetzner volumes that stay when a region is retired."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

import pulumi

from sovereign.components import inventory
from sovereign.errors import Problem, SovereignError
from sovereign.live import state
from sovereign.live.kube import probe
from sovereign.live.kube.client import connect
from sovereign.observed.project import HetznerVolume
from sovereign.plan import Plan, labels
from sovereign.review import ObservedProject
from sovereign.review.volumes import staying


def in_the_cloud(
    plan: Plan, deployed: ObservedProject, parent: pulumi.Resource
) -> dict[str, list[HetznerVolume]]:
    """For each region that this run retires, the volumes that have its labels or are on its servers."""
    names = [name for name in plan.config.retire if name in deployed.clusters and not plan.part]
    listed = inventory.volumes(parent) if names else []
    return {
        name: [
            volume
            for volume, own, server in listed
            if labels.of_volume(deployed.owner, name).items() <= own.items()
            or any(each.id == server for each in deployed.clusters[name].servers)
        ]
        for name in names
    }


async def advisories(plan: Plan, found: dict[str, list[HetznerVolume]], *, ask: bool) -> Iterator[Problem]:
    """A cluster also knows its detached volumes that have no labels. Its keys are only in the state."""
    claimed: dict[str, list[HetznerVolume]] = {}
    for name in found if ask else ():
        # A region that is retired is often dead, and nothing may depend on its answer.
        with suppress(SovereignError, TimeoutError, KeyError):
            kubeconfig = state.read(pulumi.get_stack()).regions[name].kubeconfig
            async with asyncio.timeout(plan.config.timeouts.probe), connect(kubeconfig) as cluster:
                claimed[name] = await probe.hetzner_volumes(cluster)
    return (problem for name in found for problem in staying(name, [*claimed.get(name, ()), *found[name]]))

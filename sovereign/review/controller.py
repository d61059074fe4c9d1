"""Refuses to turn Hetzner's cloud controller off while something depends on it."""

from collections.abc import Iterator

from sovereign.errors import Edit, Problem
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Balancer, Network
from sovereign.plan import names
from sovereign.render.addons import controller
from sovereign.review.rollout import Rollout


def refusals(rollout: Rollout, deployed: ObservedProject) -> Iterator[Problem]:
    region, cluster = rollout.region, rollout.observed.cluster
    if region.cloud_controller or not cluster or controller.ADDON.name not in cluster.addons:
        return
    edit, name = Edit(("cloudController",), True), names.network(region.sovereign, region.zone)
    network = deployed.named(Network, name)
    # The provider would try for 45 minutes to delete a subnet that still holds one of these.
    balancers = deployed.of_type(Balancer)
    left = [each.name for each in balancers if network and each.is_in(network.id, region.balancer_subnet)]
    if cluster.balanced:
        cause = f"would be off in {region.name}, where it serves the Services {', '.join(cluster.balanced)}."
        yield Problem(edit.path, cause, "Delete them first, or keep it on", (edit,))
    elif left:
        cause = (
            f"would be off in {region.name}, and its subnet still has the load balancers {', '.join(left)}."
        )
        yield Problem(edit.path, cause, "Delete them in the Hetzner console first, or keep it on", (edit,))

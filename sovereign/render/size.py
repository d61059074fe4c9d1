"""Measures user-data against Hetzner's limit, before Pulumi has made any of the values in it."""

from dataclasses import replace

from sovereign.config import Secret
from sovereign.errors import Problem
from sovereign.plan import Plan, RegionPlan
from sovereign.plan.secrets import Random
from sovereign.render import userdata
from sovereign.render.inputs import stand_in
from sovereign.render.objects import objects

MAX_BYTES = 32 * 1024


def measure(plan: Plan) -> tuple[dict[str, int], list[Problem]]:
    """The packed bytes of each server and node group, and a problem for each region that has too many."""
    sizes: dict[str, int] = {}
    problems = []
    for region in plan.built:
        sizes |= (own := _of_region(region))
        if own[name := max(own, key=own.__getitem__)] > MAX_BYTES:
            cause = f"the user-data of {name} is {own[name]:,} bytes packed, and Hetzner takes {MAX_BYTES:,}."
            fix = "Move large variables, Helm values or node files into the repository or a Secret"
            problems.append(Problem(region.cluster_path, cause, fix))
    return sizes, problems


def _of_region(region: RegionPlan) -> dict[str, int]:
    spare = stand_in(region)

    def reveal(value: Secret | Random) -> str:
        # A secret that is at hand counts at its real size, and any other at its worst.
        text = value.open() if isinstance(value, Secret) else None
        return text if isinstance(text, str) else spare.reveal(value)

    inputs = replace(spare, reveal=reveal)
    packed = userdata.packed(userdata.of_region(region, inputs, objects(region, inputs)))
    return {name: len(text) for name, text in packed.items()}

"""How far a cluster's Secrets are encrypted. k3s shows that on each server's Node, as `<stage>-<hash>`."""

from collections.abc import Iterator, Mapping

from sovereign.errors import Edit, Problem
from sovereign.observed.cluster import Node
from sovereign.plan import RegionPlan, k3s_flags
from sovereign.plan.model import Version

START, ACTIVE, FINISHED = "start-", "reencrypt_active-", "reencrypt_finished-"
# The first patch of each minor release that can encrypt a running cluster. Later minor releases all can.
_FIRST_PATCH = {33: 10, 34: 6, 35: 3}


def can_migrate(version: str) -> bool:
    release = Version.of(version)
    return release.minor >= min(_FIRST_PATCH) and release.patch >= _FIRST_PATCH.get(release.minor, 0)


def is_wanted(region: RegionPlan) -> bool:
    """Whether the cluster is to be encrypted, and was not from its first start."""
    return not (k3s_flags.against_encryption(region.sovereign) or region.choices.encrypted_from_birth)


def reported(nodes: Mapping[str, Node]) -> dict[str, str]:
    return {name: node.encryption for name, node in nodes.items() if node.control_plane}


def is_finished(nodes: Mapping[str, Node]) -> bool:
    marks = set(reported(nodes).values())
    return len(marks) == 1 and marks.pop().startswith(FINISHED)


def too_old(region: RegionPlan) -> Problem:
    releases = ", ".join(f"v1.{minor}.{patch}" for minor, patch in _FIRST_PATCH.items())
    cause = f"the Secrets of {region.name} are not encrypted, and {region.k3s_version} cannot change that."
    return Problem(region.version_path, cause, f"Upgrade to {releases} or later. That update encrypts them")


def refusals(region: RegionPlan, nodes: Mapping[str, Node]) -> Iterator[Problem]:
    has_keys = region.choices.encrypted_from_birth or any(reported(nodes).values())
    if has_keys and (flag := k3s_flags.against_encryption(region.sovereign)):
        cause = (
            f"{region.name} encrypts its Secrets with k3s's key, and its API could not read them with this."
        )
        yield Problem(flag.path, cause, "Remove it", (Edit(flag.path),))

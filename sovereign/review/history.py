"""Refuses changes that conflict with a cluster's past.

That past is kept in the labels of the founding record, a cloud resource that is written once the cluster is
initialised.
"""

import json
from collections.abc import Callable, Iterator, Sequence

from sovereign.config.tree import dump
from sovereign.errors import Edit, KeyPath, Problem
from sovereign.plan import RegionPlan, defaults, labels
from sovereign.review.rollout import Rollout

_SWITCHES: dict[str, tuple[KeyPath, str]] = {
    labels.POD_ENCRYPTION: (
        ("encryptPodTraffic",),
        "Pods on different nodes may not reach each other until every Cilium agent has restarted.",
    ),
    labels.PROXY_PROTOCOL: (
        ("loadBalancer", "proxyProtocol"),
        "New connections fail until both the load balancer and the ingress have the change.",
    ),
}


def facts(rollout: Rollout, k3s_version: str) -> dict[str, str]:
    """Return the labels that this update writes on the founding record, besides the cluster's id."""
    region = rollout.region
    restored = labels.restore(region) or rollout.record.get(labels.RESTORE)
    return {
        **defaults.recorded(region.choices),
        labels.K3S: labels.encode(k3s_version),
        labels.MEMBERS: str(len(region.control_plane)),
        labels.FIRST_STORAGE: rollout.first_storage,
        **({labels.RESTORE: restored} if restored else {}),
        **{_label(key): digest for key, digest in _founding_only(region).items()},
    }


def _founding_only(region: RegionPlan) -> dict[str, str]:
    """Return digests of the settings that are applied only once, by the server that initialises etcd."""
    config, choices = region.sovereign, region.choices
    given = {"bootManifests": dump(config.boot_manifests)}
    for key, release, version in (
        ("cilium", config.cilium, choices.cilium),
        ("flux", config.flux, choices.flux),
    ):
        given |= {key: [version, release.values]} if release.helm_release else {}
    return {key: labels.digest(json.dumps(value, sort_keys=True)) for key, value in given.items()}


def _label(key: str) -> str:
    return f"{labels.OURS}founding-{key.lower()}"


def refusals(rollouts: Sequence[Rollout]) -> Iterator[Problem]:
    running = [rollout for rollout in rollouts if rollout.record or rollout.control_plane]
    for rollout in running:
        region, pin, reached = rollout.region, rollout.region.release, rollout.reached
        stay = _put_back(rollout, running, lambda r: Edit(r.region.version_path, str(r.reached)))
        if reached and pin < reached:
            cause = f"{region.name} runs {reached}, and k3s cannot be downgraded to {pin}."
            yield Problem(region.version_path, cause, "Keep it", (stay,))
        # The record's version is used only for a restore. A running cluster is asked for its version, which
        # may be newer than the record's.
        elif reached and rollout.restoring and pin.minor > reached.minor + 1:
            cause = f"{region.name} ran {reached}, and its snapshot cannot skip a minor release to {pin}."
            yield Problem(region.version_path, cause, "Restore it as it was", (stay,))
        if region.storage == "local-path" != (first := rollout.first_storage):
            cause = f"{region.name} began with {first}, so its servers have k3s's local-path disabled."
            edit = _put_back(rollout, running, lambda r: Edit(r.region.storage_path, r.first_storage))
            fix = "Keep the class that it has, or the one that it began with"
            yield Problem(region.storage_path, cause, fix, (edit,))


def _put_back(rollout: Rollout, running: Sequence[Rollout], edit_of: Callable[[Rollout], Edit]) -> Edit:
    """Return the edit that restores a setting.

    It changes the Sovereign's setting if that suits every region that inherits it. Otherwise it changes the
    region's own setting.
    """
    edit = edit_of(rollout)
    if all(other == edit for other in map(edit_of, running) if other.path == edit.path):
        return edit
    return Edit((*rollout.region.cluster_path, edit.path[-1]), edit.value)


def advisories(rollout: Rollout) -> Iterator[Problem]:
    region, record = rollout.region, rollout.record
    for key, digest in _founding_only(region).items():
        if record.get(_label(key), digest) != digest:
            cause = f"is applied only to a new cluster, so this change does not reach {region.name}."
            yield Problem((key,), cause, "Make the same change in the repository")
    now = defaults.recorded(region.choices)
    for label, (path, effect) in _SWITCHES.items():
        unused = label == labels.PROXY_PROTOCOL and not region.load_balancer
        if record.get(label, now[label]) != now[label] and not unused:
            yield Problem(path, f"changes in {region.name}. {effect}")

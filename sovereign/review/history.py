"""Refuses changes that conflict with a cluster's past.

That past is kept in the labels of the founding record, a cloud resource that is written once the cluster is
initialised.
"""

import json
from collections.abc import Callable, Iterator, Sequence

from sovereign.config.tree import dump
from sovereign.errors import Edit, KeyPath, Problem
from sovereign.plan import RegionPlan, defaults, labels
from sovereign.plan.model import Version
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
        region, reached = rollout.region, rollout.reached
        pin = Version.of(region.k3s_version)
        stay = _put_back(rollout, running, lambda r: Edit(r.region.version_path, str(r.reached)))
        if reached and pin < reached:
            cause = f"{region.name} runs {reached}, and k3s cannot be downgraded to {pin}."
            yield Problem(region.version_path, cause, "Keep it", (stay,))
        # The record's version is used only for a restore. A running cluster is asked for its version, which
        # may be newer than the record's.
        elif reached and rollout.restoring and pin.minor > reached.minor + 1:
            cause = f"{region.name} ran {reached}, and its snapshot cannot skip a minor release to {pin}."
            yield Problem(region.version_path, cause, "Restore it as it was", (stay,))
        yield from _skipped_releases(rollout)
        if region.storage == "local-path" != (first := rollout.first_storage):
            cause = f"{region.name} began with {first}, so its servers have k3s's local-path disabled."
            edit = _put_back(rollout, running, lambda r: Edit(r.region.storage_path, r.first_storage))
            yield Problem(
                region.storage_path,
                cause,
                "Keep the class that it has, or the one that it began with",
                (edit,),
            )


def _skipped_releases(rollout: Rollout) -> Iterator[Problem]:
    """Cilium can also go back by one minor release. Longhorn cannot go back at all."""
    region, record, cluster = rollout.region, rollout.record, rollout.observed.cluster
    if not record:
        return
    # While Flux manages Cilium, the record does not say which version runs.
    was_ours = labels.CILIUM in record and _label("cilium") not in record
    if was_ours and not region.sovereign.cilium.helm_release:
        was, now, path = record[labels.CILIUM], region.choices.cilium, ("cilium", "version")
        if abs(_minors_between(was, now)) > 1:
            cause = f"would take {region.name} from {was} to {now}, and Cilium cannot skip a minor release."
            yield _one_at_a_time(path, cause, was if was.count(".") > 1 else None)
    if cluster and "longhorn" in cluster.addons:
        was = record.get(labels.LONGHORN, defaults.UNRECORDED_LONGHORN)
        now, where = region.choices.longhorn, ("versions", "longhorn")
        if defaults.numbers(now) < defaults.numbers(was):
            cause = f"{region.name} runs {was}, and Longhorn cannot be downgraded to {now}."
            yield Problem(where, cause, "Keep it", (Edit(where, was),))
        elif _minors_between(was, now) > 1:
            cause = f"would take {region.name} from {was} to {now}, and Longhorn cannot skip a minor release."
            yield _one_at_a_time(where, cause, was)


def _minors_between(was: str, now: str) -> int:
    """A new major release counts as the next minor one, if it is the first of its series."""
    (old_major, old_minor), (major, minor) = (defaults.numbers(each)[:2] for each in (was, now))
    return minor - old_minor if major == old_major else (major - old_major) * (minor + 1)


def _one_at_a_time(path: KeyPath, cause: str, was: str | None) -> Problem:
    fix = "Run `pulumi up` with each minor release in between"
    return Problem(path, cause, f"{fix}, or stay", (Edit(path, was),)) if was else Problem(path, cause, fix)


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

"""The defaults that are not safe to change under a running cluster.

A new cluster gets today's default, and the choice is recorded in labels. A running cluster keeps what is
recorded, until the stack file names a value. The labels are a stored format.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

from sovereign import pins
from sovereign.config import RegionConfig, SovereignConfig
from sovereign.config.types import Model, StorageName, text
from sovereign.plan import k3s_flags, labels
from sovereign.plan.model import Choices, repels

T = TypeVar("T", str, bool)
# The labels of a running cluster's record. A new cluster has None.
Record = Mapping[str, str] | None
NEW_CLUSTERS = (
    "This shows new clusters. Where the file leaves a setting out, a running one keeps what it has."
)


@dataclass(frozen=True)
class Default(Generic[T]):
    label: str
    new: T
    unrecorded: T
    """What a cluster has if its record lacks the label. This value never changes."""

    def choose(self, record: Record, given: T | None, kept: Callable[[T], T] = lambda value: value) -> T:
        if given is not None:
            return given
        if record is None:
            return self.new
        if self.label not in record:
            return kept(self.unrecorded)
        has = record[self.label]
        return kept(has == "true" if isinstance(self.new, bool) else has.replace("_", "+"))


def choose(
    config: SovereignConfig, region: RegionConfig, record: Record, *, always_encrypted: bool
) -> Choices:
    """`always_encrypted` says that pods' traffic crosses the internet or a mesh."""
    cilium, flux, has_room = config.cilium, config.flux, has_untainted_worker(region)
    if record and record.get(labels.CILIUM, "").count(".") == 1:
        # Format 2 recorded only the minor release, which does not say what to keep.
        record = {key: value for key, value in record.items() if key != labels.CILIUM}

    def version(label: str, pin: str, unrecorded: str, given: str | None, *, ours: bool = True) -> str:
        """A chart that Flux has taken over gets no patch from us."""
        return Default(label, pin, unrecorded).choose(
            record, given, lambda has: patched(has, pin) if ours else has
        )

    k3s = version(labels.K3S, pins.K3S, "v1.36.4+k3s1", region.k3s_version or named(config, "k3s_version"))
    by_cilium = config.ingress == "cilium"
    keeps_proxy = by_cilium or (record or {}).get(labels.INGRESS) == config.ingress
    return Choices(
        k3s=k3s,
        k3s_before=Default(labels.K3S, k3s, k3s).choose(record, None),
        ingress=config.ingress,
        cilium=version(
            labels.CILIUM, pins.CILIUM, "1.20.2", named(cilium, "version"), ours=not cilium.helm_release
        ),
        flux=version(
            labels.FLUX, pins.FLUX_CHART, "2.18.3", named(flux, "version"), ours=not flux.helm_release
        ),
        longhorn=version(labels.LONGHORN, pins.LONGHORN, "1.12.1", named(config.versions, "longhorn")),
        storage=_storage(config, region, record),
        encrypt_pod_traffic=always_encrypted
        or Default(labels.POD_ENCRYPTION, True, False).choose(record, named_pod_encryption(config)),
        # Only Cilium's ingress is set up for the header by us. Any other would fail on it.
        proxy_protocol=Default(labels.PROXY_PROTOCOL, by_cilium, False).choose(
            record, config.load_balancer.proxy_protocol, lambda has: has and keeps_proxy
        ),
        schedulable=Default(labels.SCHEDULABLE, not has_room, not has_room).choose(
            record, region.control_plane.schedulable
        ),
        encrypted_from_birth=Default(
            labels.BORN_ENCRYPTED,
            not k3s_flags.against_encryption(config),
            labels.was_born_encrypted(config, record or {}),
        ).choose(record, None),
    )


def recorded(choices: Choices) -> dict[str, str]:
    values = {
        labels.K3S: choices.k3s,
        labels.CILIUM: choices.cilium,
        labels.FLUX: choices.flux,
        labels.LONGHORN: choices.longhorn,
        labels.STORAGE: choices.storage,
        labels.INGRESS: choices.ingress,
        labels.POD_ENCRYPTION: choices.encrypt_pod_traffic,
        labels.PROXY_PROTOCOL: choices.proxy_protocol,
        labels.SCHEDULABLE: choices.schedulable,
        labels.BORN_ENCRYPTED: choices.encrypted_from_birth,
    }
    return {key: labels.encode(text(value)) for key, value in values.items()}


def pinned(choices: Choices) -> Choices:
    return replace(choices, k3s=pins.K3S, cilium=pins.CILIUM, flux=pins.FLUX_CHART, longhorn=pins.LONGHORN)


def numbers(version: str) -> tuple[int, ...]:
    """A release of k3s or of a chart, in a form that can be compared."""
    return tuple(map(int, re.findall(r"\d+", version.partition("-")[0].replace("k3s", ""))))


def patched(version: str, pin: str) -> str:
    """The pin, if it is a later patch of the same minor release. Otherwise the version itself."""
    same_minor = numbers(version)[:2] == numbers(pin)[:2]
    return pin if same_minor and numbers(pin) > numbers(version) else version


def named_pod_encryption(config: SovereignConfig) -> bool | None:
    """Cilium's own Helm value counts as naming the setting."""
    return by_helm_value(config) if config.encrypt_pod_traffic is None else config.encrypt_pod_traffic


def by_helm_value(config: SovereignConfig) -> bool | None:
    given = config.cilium.values.get("encryption")
    return bool(given["enabled"]) if isinstance(given, dict) and "enabled" in given else None


def has_untainted_worker(region: RegionConfig) -> bool:
    """An autoscaled pool does not count, since a new cluster has no autoscaler until its boot has ended."""
    pools = filter(None, (region.workers, *region.pools.values()))
    return any(pool.count and not pool.autoscale and not any(map(repels, pool.taints)) for pool in pools)


def _storage(config: SovereignConfig, region: RegionConfig, record: Record) -> StorageName:
    """The autoscaler deletes a node with its disk, so beside such a pool local-path is never the default."""
    autoscaled = any(pool and pool.autoscale for pool in (region.workers, *region.pools.values()))
    new = "hcloud-volumes" if autoscaled else "local-path"
    first = (record or {}).get(labels.FIRST_STORAGE, "local-path")
    chosen = Default(labels.STORAGE, new, first).choose(
        record, region.storage or named(config, "storage"), lambda has: new if has == "local-path" else has
    )
    return cast(StorageName, chosen)


def named(model: Model, name: str) -> Any:
    """The setting's value, or None if the stack file leaves it out."""
    return getattr(model, name) if name in model.model_fields_set else None

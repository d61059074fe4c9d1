"""Every Secret that a region receives, by name. `render` gives them their values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from sovereign.config import Secret, SovereignConfig
from sovereign.config.values import Derived, Generated, SecretName
from sovereign.errors import KeyPath
from sovereign.plan import variables
from sovereign.plan.model import RegionPlan

FLUX = "flux-system"
SYSTEM = "kube-system"
GIT = "sovereign-git"
SOPS = "sovereign-sops"
MESH_CA = "sovereign-mesh-ca"
SNAPSHOTS = "sovereign-etcd-snapshots"
HCLOUD = "sovereign-hcloud"
USER_KEY = Generated(generate=40)


@dataclass(frozen=True)
class Random:
    """A generated value, under the name by which Pulumi's state keeps it."""

    name: str
    spec: Generated


Value = str | Secret | Random | Derived


@dataclass(frozen=True)
class SecretPlan:
    namespace: str
    name: str
    data: Mapping[str, Value]
    path: KeyPath
    type: str = "Opaque"
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)


def of_variables(kustomization: str) -> str:
    return f"sovereign-variables-{kustomization}"


def user_key(config: SovereignConfig, user: str) -> Secret | Random:
    assert config.object_storage
    return config.object_storage.users[user].secret_key or Random(f"s3-user/{user}", USER_KEY)


def of_region(region: RegionPlan) -> list[SecretPlan]:
    return [*_flux(region), *_object_storage(region), *_named(region.sovereign)]


def generated(region: RegionPlan, scope: Literal["shared", "region"]) -> list[Random]:
    values = (value for secret in of_region(region) for value in secret.data.values())
    return [v for v in values if isinstance(v, Random) and v.spec.per_region == (scope == "region")]


def _flux(region: RegionPlan) -> Iterator[SecretPlan]:
    if not (gitops := region.sovereign.gitops):
        return
    if gitops.token:
        yield SecretPlan(FLUX, GIT, {"username": gitops.username, "password": gitops.token}, ("gitops",))
    elif gitops.ssh_key:
        data: dict[str, Value] = {"identity": gitops.ssh_key, "known_hosts": gitops.known_hosts or ""}
        yield SecretPlan(FLUX, GIT, data, ("gitops",))
    if gitops.sops_age_key:
        yield SecretPlan(FLUX, SOPS, {"age.agekey": gitops.sops_age_key}, ("gitops",))
    for kustomization in variables.kustomizations(region.sovereign):
        given = variables.of_kustomization(region, kustomization)
        if hidden := {name: value for name, value in given.items() if isinstance(value, Secret)}:
            watch = {"reconcile.fluxcd.io/watch": "Enabled"}
            yield SecretPlan(FLUX, of_variables(kustomization.name), hidden, ("gitops",), labels=watch)


def _object_storage(region: RegionPlan) -> Iterator[SecretPlan]:
    config = region.sovereign
    if not (store := config.object_storage):
        return
    if snapshots := config.etcd_snapshots:
        scheme, _, host = store.url.partition("://")
        data: dict[str, Value] = {
            "etcd-s3-endpoint": host,
            "etcd-s3-insecure": str(scheme == "http").lower(),
            "etcd-s3-region": store.signing_region,
            "etcd-s3-bucket": snapshots.bucket,
            "etcd-s3-folder": region.snapshot_folder,
            "etcd-s3-retention": str(region.snapshots_kept),
            "etcd-s3-access-key": store.access_key,
            "etcd-s3-secret-key": store.secret_key,
        }
        yield SecretPlan(SYSTEM, SNAPSHOTS, data, ("etcdSnapshots",), "etcd.k3s.cattle.io/s3-config-secret")
    for name, user in store.users.items():
        place = user.secret or SecretName(name=f"s3-{name}")
        data = {
            "AWS_ENDPOINT_URL": store.url,
            "AWS_REGION": store.signing_region,
            "AWS_ACCESS_KEY_ID": user.access_key or name,
            "AWS_SECRET_ACCESS_KEY": user_key(config, name),
        }
        yield SecretPlan(place.namespace, place.name, data, ("objectStorage", "users", name))


def _named(config: SovereignConfig) -> Iterator[SecretPlan]:
    for index, s in enumerate(config.secrets):
        data: dict[str, Value] = {
            key: Random(f"{s.namespace}/{s.name}/{key}", value) if isinstance(value, Generated) else value
            for key, value in s.data.items()
        }
        yield SecretPlan(s.namespace, s.name, data, ("secrets", index), s.type, s.labels, s.annotations)

"""Gives a person or a CI job access to a cluster. Unlike a client certificate, a token can be revoked."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from sovereign.errors import InputError
from sovereign.live.kube.client import KubeClient, path, path_of
from sovereign.live.waiting import until
from sovereign.observed.queries import ACCESS_NAMESPACE as NAMESPACE
from sovereign.plan import labels
from sovereign.render.addons.shapes import RBAC, cluster_role_binding
from sovereign.render.kube import Object, make

ROLE, EXPIRES, NAMESPACES = (f"{labels.OURS}{key}" for key in ("role", "expires", "namespaces"))
SECONDS = 30
_PRIVILEGED = (NAMESPACE, "kube-system", "flux-system", "longhorn-system", "system-upgrade")
# Kubernetes' own roles `view` and `edit` cover only what is in a namespace.
_OVERVIEW = make(
    f"{RBAC}/v1",
    "ClusterRole",
    None,
    f"{NAMESPACE}-overview",
    rules=[
        {"apiGroups": [group], "resources": plurals, "verbs": ["get", "list", "watch"]}
        for group, plurals in (("", ["nodes", "persistentvolumes"]), ("storage.k8s.io", ["storageclasses"]))
    ],
)


class Grant(NamedTuple):
    name: str
    role: str
    expires: datetime
    namespaces: tuple[str, ...] = ()
    """Empty for the whole cluster."""

    @classmethod
    def of(cls, account: Object) -> "Grant | None":
        """None for an account that has been given no token."""
        name, notes = account["metadata"]["name"], account["metadata"].get("annotations", {})
        if EXPIRES not in notes:
            return None
        expires = datetime.fromisoformat(notes[EXPIRES])
        return cls(name, notes[ROLE], expires, tuple(notes.get(NAMESPACES, "").split()))

    @property
    def terms(self) -> str:
        where = f" in {', '.join(self.namespaces)}" if self.namespaces else ""
        return f"the role {self.role}{where} until {self.expires:%Y-%m-%d %H:%M} UTC"


def _account(name: str, **notes: str) -> Object:
    metadata = {"annotations": notes}
    return make(
        "v1", "ServiceAccount", NAMESPACE, name, metadata=metadata, automountServiceAccountToken=False
    )


def _bindings(name: str, role: str, namespaces: Sequence[str]) -> Iterator[Object]:
    bind = partial(cluster_role_binding, account=name, namespace=NAMESPACE)
    own = f"{NAMESPACE}:{name}"
    for namespace in namespaces:
        yield bind(own, role=role) | make(f"{RBAC}/v1", "RoleBinding", namespace, own)
    if not namespaces:
        yield bind(own, role="cluster-admin" if role == "admin" else role)
        yield bind(f"{own}:overview", role=_OVERVIEW["metadata"]["name"])


async def grant(
    cluster: KubeClient, name: str, role: str, seconds: int, namespaces: Sequence[str] = ()
) -> tuple[str, Grant]:
    """Returns the token. Earlier tokens of that name stay valid only if they allow the same."""
    scope = tuple(sorted(set(namespaces)))

    async def attempt() -> tuple[str, Grant]:
        await _require_namespaces(cluster, scope, role)
        account = await cluster.get(path_of(_account(name)))
        before = account and Grant.of(account)
        kept = before if before and (before.role, before.namespaces) == (role, scope) else None
        await cluster.apply(make("v1", "Namespace", None, NAMESPACE))
        if not kept:
            # A token has the rights of its account, so an older one must not outlive a change of them.
            await _delete(cluster, name)
            await cluster.apply(_account(name))
        request = make(
            "authentication.k8s.io/v1", "TokenRequest", None, name, spec={"expirationSeconds": seconds}
        )
        status = (await cluster.request("POST", f"{path_of(_account(name))}/token", request))["status"]
        given = Grant(name, role, datetime.fromisoformat(status["expirationTimestamp"]), scope)
        last = max(given.expires, kept.expires) if kept else given.expires
        notes = {ROLE: role, EXPIRES: last.isoformat(), NAMESPACES: " ".join(scope)}
        await cluster.apply(_account(name, **notes))
        # These come last, so that nobody has access whom `doctor` would not list.
        for body in (_OVERVIEW, *_bindings(name, role, scope)):
            await cluster.apply(body)
        return status["token"], given

    return await until(f"the API to give {name} access", SECONDS, attempt)


async def _require_namespaces(cluster: KubeClient, namespaces: Sequence[str], role: str) -> None:
    for namespace in namespaces:
        if namespace in _PRIVILEGED and role != "view":
            cause = f"Whoever may write in {namespace} can make themselves the cluster's admin."
            raise InputError(f"{cause}\n  Name another namespace, or leave --namespace out.")
        if not await cluster.get(path("v1", "namespaces", name=namespace)):
            fix = f"Check the name, or create it first: kubectl create namespace {namespace}"
            raise InputError(f"The cluster has no namespace {namespace}.\n  {fix}")


async def revoke(cluster: KubeClient, name: str) -> bool:
    """Returns whether that name had access."""
    return await until(f"the API to revoke the access of {name}", SECONDS, partial(_delete, cluster, name))


async def _delete(cluster: KubeClient, name: str) -> bool:
    """The API remembers a valid token for some seconds, but forgets a binding at once."""
    found, selector = await cluster.get(path_of(_account(name))), f"metadata.name={NAMESPACE}:{name}"
    bound = await cluster.items(path(f"{RBAC}/v1", "rolebindings"), fieldSelector=selector)
    namespaces = [each["metadata"]["namespace"] for each in bound]
    for body in (*_bindings(name, "view", ()), *_bindings(name, "view", namespaces), _account(name)):
        await cluster.delete(path_of(body))
    return bool(found)

"""Gives a person or a CI job access to a cluster. Unlike a client certificate, a token can be revoked."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from sovereign.live.kube.client import KubeClient, path_of
from sovereign.live.waiting import until
from sovereign.observed.queries import ACCESS_NAMESPACE as NAMESPACE
from sovereign.plan import labels
from sovereign.render.addons.shapes import cluster_role_binding
from sovereign.render.kube import Object, make

ROLES = {"view": "view", "edit": "edit", "admin": "cluster-admin"}
ROLE, EXPIRES = f"{labels.OURS}role", f"{labels.OURS}expires"
SECONDS = 30


class Grant(NamedTuple):
    name: str
    role: str
    expires: datetime

    @classmethod
    def of(cls, account: Object) -> "Grant | None":
        """None for an account that has been given no token."""
        name, notes = account["metadata"]["name"], account["metadata"].get("annotations", {})
        return cls(name, notes[ROLE], datetime.fromisoformat(notes[EXPIRES])) if EXPIRES in notes else None


def _account(name: str, **notes: str) -> Object:
    metadata = {"annotations": notes}
    return make(
        "v1", "ServiceAccount", NAMESPACE, name, metadata=metadata, automountServiceAccountToken=False
    )


def _binding(name: str, role: str = "view") -> Object:
    return cluster_role_binding(f"{NAMESPACE}:{name}", role=ROLES[role], account=name, namespace=NAMESPACE)


async def grant(cluster: KubeClient, name: str, role: str, seconds: int) -> tuple[str, Grant]:
    """Returns the token. Earlier tokens of that name stay valid only if they have the same role."""

    async def attempt() -> tuple[str, Grant]:
        account = await cluster.get(path_of(_account(name)))
        before = account and Grant.of(account)
        anew = not before or before.role != role
        if anew:
            # A token has the role of its account, so an older one must not outlive a change of the role.
            await _delete(cluster, name)
        await cluster.apply(make("v1", "Namespace", None, NAMESPACE))
        if anew:
            await cluster.apply(_account(name))
        request = make(
            "authentication.k8s.io/v1", "TokenRequest", None, name, spec={"expirationSeconds": seconds}
        )
        status = (await cluster.request("POST", f"{path_of(_account(name))}/token", request))["status"]
        given = Grant(name, role, datetime.fromisoformat(status["expirationTimestamp"]))
        last = max(given.expires, before.expires) if before and before.role == role else given.expires
        await cluster.apply(_account(name, **{ROLE: role, EXPIRES: last.isoformat()}))
        # This comes last, so that nobody has access whom `doctor` would not list.
        await cluster.apply(_binding(name, role))
        return status["token"], given

    return await until(f"the API to give {name} access", SECONDS, attempt)


async def revoke(cluster: KubeClient, name: str) -> bool:
    """Returns whether that name had access."""
    return await until(f"the API to revoke the access of {name}", SECONDS, partial(_delete, cluster, name))


async def _delete(cluster: KubeClient, name: str) -> bool:
    """The API remembers a valid token for some seconds, but forgets a binding at once."""
    found = await cluster.get(path_of(_account(name)))
    await cluster.delete(path_of(_binding(name)))
    await cluster.delete(path_of(_account(name)))
    return bool(found)

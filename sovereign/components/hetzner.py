"""Gives a run its way to Hetzner's API, with the token and the endpoint that its provider has."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import pulumi
import pulumi_hcloud as hcloud

from sovereign.components import sdk
from sovereign.components.runtime import known
from sovereign.errors import InputError, SovereignError
from sovereign.live.hetzner.client import HetznerClient, Json, token_of_environment
from sovereign.observed.project import ObservedProject
from sovereign.observed.stack import SERVER_TYPE
from sovereign.plan import labels


def set_token() -> str:
    return f"pulumi config set --stack {pulumi.get_stack()} --secret hcloud:token"


class Access:
    def __init__(self, component: pulumi.Resource, given: pulumi.Input[str] | None) -> None:
        """`given` is the Sovereign's argument `hcloud_token`."""
        config, provider = pulumi.Config("hcloud"), component.get_provider(SERVER_TYPE)
        self.for_clusters = given or config.get_secret("token") or os.environ.get("HCLOUD_TOKEN")
        """The token that the add-ons get."""
        own: pulumi.Input[Any] = None if provider else config.get_secret("token")
        self.token: pulumi.Input[str] = self.for_clusters or ""
        self.endpoint: pulumi.Input[str] = config.get("endpoint") or ""
        """These two are for a resource that needs the API after the program has ended. Each may be empty."""
        if isinstance(provider, hcloud.Provider):
            own = provider.token
            self.token = pulumi.Output.all(own, self.token).apply(lambda both: both[0] or both[1])
            self.endpoint = provider.endpoint.apply(lambda text: text or "")
        token = sdk.wait(known(own)) or (sdk.wait(known(given)) if provider and given else None)
        token, endpoint = token or token_of_environment(), sdk.wait(known(self.endpoint))
        self._component = component
        self._in_doubt = bool(provider or (endpoint and os.environ.get("HCLOUD_ENDPOINT")))
        if not token and provider and pulumi.runtime.is_dry_run():
            # Another resource may have yet to make it.
            pulumi.log.warn(
                "The provider's token is not known, so this preview takes its project to be empty."
            )
        elif not token:
            fix = "Pass hcloud_token=." if provider else f"Set HCLOUD_TOKEN, or: {set_token()}"
            raise InputError(f"hcloud:token: there is no Hetzner API token.\n  {fix}")
        mocks, client = sdk.installed_mocks(), HetznerClient.open(token, endpoint)
        self.client = client if client and not mocks else _Offline(getattr(mocks, "listing", lambda _: []))

    def require_same_project(self, read: ObservedProject) -> None:
        """A provider can take its token or its endpoint from a place that the program does not see.

        In another project a running cluster would look new, and no guard would protect it. So the provider
        lists the firewalls too, of which every Sovereign has one.
        """
        if not self._in_doubt or isinstance(self.client, _Offline):
            return
        try:
            found = hcloud.get_firewalls(opts=pulumi.InvokeOptions(parent=self._component)).firewalls
        except Exception as error:  # noqa: BLE001 - the SDK raises this for whatever a provider reports
            raise SovereignError(f"The hcloud provider could not list its project: {error}") from None
        theirs = {str(int(each.id or 0)) for each in found or () if _is_ours(each.labels or {}, read)}
        ours = {each.id for each in read.resources if each.kind == "Firewall" and _is_ours(each.labels, read)}
        # A provider whose settings a preview does not know lists nothing.
        if found is not None and theirs != ours:
            raise InputError(
                "The hcloud provider uses another Hetzner project than the one that this program has read.\n"
                "  Pass the provider's token as hcloud_token=. Unset HCLOUD_ENDPOINT if it names another API."
            )


def _is_ours(own: Mapping[str, str], project: ObservedProject) -> bool:
    return own.get(labels.OWNER) == project.part_of


class _Offline(HetznerClient):
    """Lists what `sovereign.testing.Mocks` holds. Only a preview gets one, so nothing else is asked of it."""

    def __init__(self, listing: Callable[[str], list[Json]]) -> None:
        self._listing = listing

    async def list_of(self, path: str, *, seconds: float = 0, **query: str) -> list[Json]:
        return self._listing(path.rpartition("/")[2])

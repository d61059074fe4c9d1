"""Gives a run its way to Hetzner's API, with the token and the endpoint that its provider has."""

import os
from collections.abc import Callable
from typing import Any

import pulumi
import pulumi_hcloud as hcloud

from sovereign.components import sdk
from sovereign.components.runtime import known
from sovereign.errors import InputError
from sovereign.live.hetzner.client import HetznerClient, Json, token_of_environment
from sovereign.observed.stack import SERVER_TYPE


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
        # The project that is read must be the provider's, so its own order of precedence comes first.
        token = sdk.wait(known(own)) or token_of_environment()
        token = token or (sdk.wait(known(given)) if provider and given else None)
        if not token and provider and pulumi.runtime.is_dry_run():
            # Another resource may have yet to make it.
            pulumi.log.warn(
                "The provider's token is not known, so this preview takes its project to be empty."
            )
        elif not token:
            fix = "Pass hcloud_token=." if provider else f"Set HCLOUD_TOKEN, or: {set_token()}"
            raise InputError(f"hcloud:token: there is no Hetzner API token.\n  {fix}")
        mocks, client = sdk.installed_mocks(), HetznerClient.open(token, sdk.wait(known(self.endpoint)))
        self.client = client if client and not mocks else _Offline(getattr(mocks, "listing", lambda _: []))


class _Offline(HetznerClient):
    """Lists what `sovereign.testing.Mocks` holds. Only a preview gets one, so nothing else is asked of it."""

    def __init__(self, listing: Callable[[str], list[Json]]) -> None:
        self._listing = listing

    async def list_of(self, path: str, *, patient: bool = True, **query: str) -> list[Json]:
        return self._listing(path.rpartition("/")[2])

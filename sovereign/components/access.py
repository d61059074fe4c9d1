"""The Kubernetes providers that a library program uses for its own resources."""

from collections.abc import Sequence
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from sovereign.components.region import Region
from sovereign.components.runtime import known, unknown


def provider(
    sovereign: str, region: Region, done: pulumi.Output[None], needs: Sequence[pulumi.Resource]
) -> kubernetes.Provider:
    """A child of the Sovereign that is registered at once, and that Pulumi creates only after `done`.

    A resource that depends on a component waits for the children that exist at that moment. Servers and
    objects are declared later, so it is this child that makes `depends_on=[sovereign]` wait for them.
    """

    async def kubeconfig(_: None) -> Any:
        # As plain text it depends on no resource, so replacing a key or an address cannot spread to here.
        return await known(region.working_kubeconfig or unknown()) or pulumi.UNKNOWN

    chosen: pulumi.Output[Any] = done.apply(kubeconfig)
    return kubernetes.Provider(
        f"{sovereign}-{region.plan.name}",
        kubeconfig=pulumi.Output.secret(chosen),
        # Without it, a new address or certificate would replace every resource.
        cluster_identifier=region.plan.prefix,
        # Or a lost server would fail the `up --refresh` that rebuilds it.
        skip_update_unreachable=True,
        # By then `needs` have all their children, so `destroy` deletes the user's resources before those.
        opts=pulumi.ResourceOptions(parent=region.owner, depends_on=done.apply(lambda _: list(needs))),
    )

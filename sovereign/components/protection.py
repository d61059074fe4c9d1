"""The resource at which `pulumi destroy` stops while the stack is protected."""

from collections.abc import Sequence

import pulumi

from sovereign.components import sdk

TYPE = "sovereign:index:DeletionProtection"


async def declare(sovereign: pulumi.Resource, after: Sequence[pulumi.Resource], *, protected: bool) -> None:
    """Pulumi deletes the longest chain of dependencies first, and this is at its end.

    So nothing else is deleted, not even an unprotected worker. Pulumi's message quotes the name, which is the
    only part of it that we can write.
    """
    name = f"{sdk.name_of(sovereign)}/set-deletionProtection-to-false-and-run-pulumi-up-first"
    opts = pulumi.ResourceOptions(parent=sovereign, protect=protected, depends_on=after)
    marker = pulumi.ComponentResource(TYPE, name, None, opts)
    marker.register_outputs({})
    await sdk.resolved(marker.urn)

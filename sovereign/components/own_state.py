"""The state of the stack that is being updated."""

import pulumi

from sovereign.components import sdk
from sovereign.errors import SovereignError
from sovereign.live import pulumi_cli
from sovereign.observed.stack import Deployment


def read() -> Deployment | None:
    """Pulumi does not tell a program its own state, so this asks the command line."""
    if sdk.is_mocked():
        return None
    try:
        return pulumi_cli.export(f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}")
    except SovereignError as error:
        pulumi.log.warn(
            f"The stack's state could not be read: {error}\n  This run skips the checks for a token of the "
            "wrong project, for a killed update, for servers that were deleted or relabelled by hand, and "
            "for generated values that would be replaced."
        )
        return None

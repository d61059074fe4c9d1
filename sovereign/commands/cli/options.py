"""The options that several commands take."""

from typing import Annotated

import typer

StackOption = Annotated[str | None, typer.Option("--stack", "-s", help="Default: the selected stack.")]

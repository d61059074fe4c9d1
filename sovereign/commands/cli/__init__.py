"""The `sovereign` command. Each command imports what it needs when it runs, so that all start fast."""

import atexit
import gc
import io
import sys

from sovereign.errors import SovereignError


def main() -> None:
    # Imports and parsed YAML live to the end, so scanning them, then or on the way, only costs time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The terminal's encoding may lack a character of the operator's text.
        sys.stdout.reconfigure(errors="backslashreplace")
    from sovereign.commands.cli.app import app

    try:
        app(prog_name="sovereign")
    except SovereignError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)

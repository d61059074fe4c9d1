"""Every call of Pulumi's command line."""

import json
import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from sovereign import tools
from sovereign.errors import InputError, SovereignError
from sovereign.live import interrupts
from sovereign.observed.stack import Deployment

COMMAND_SECONDS = 120


def config(stack: str | None) -> dict[str, dict[str, Any]]:
    """The config that an update would get now, decrypted. Each entry has its text under `value`."""
    entries: dict[str, dict[str, Any]] = json.loads(run("config", "--json", "--show-secrets", stack=stack))
    return entries


def engine_version() -> str:
    return run("version").strip()


def is_missing(stack: str) -> bool:
    try:
        export(stack)
    except SovereignError as error:
        return "no stack named" in str(error)
    return False


def export(stack: str | None, *flags: str) -> Deployment:
    deployment: Deployment = json.loads(run("stack", "export", *flags, stack=stack))["deployment"] or {}
    return deployment


def overwrite(stack: str | None, deployment: Deployment, refresh: Sequence[str]) -> None:
    """Imports the state, and has the provider read the resources with those URNs."""
    run("stack", "import", stack=stack, text=json.dumps({"version": 3, "deployment": deployment}))
    if not refresh:
        return
    words = ["refresh", "--yes", "--skip-preview", *(f"--target={urn}" for urn in refresh)]
    try:
        run(*words, stack=stack)
    except KeyboardInterrupt:
        again = shlex.join(["pulumi", *words, *(["--stack", stack] if stack else [])])
        raise interrupts.StoppedError(
            f"Interrupted. The resources are recorded, but Pulumi has yet to read them.\n  To resume: {again}"
        ) from None


def run(
    *words: str, stack: str | None = None, text: str = "", environment: Mapping[str, str] | None = None
) -> str:
    command = [
        str(tools.preferred("pulumi")),
        *words,
        "--non-interactive",
        *(["--stack", stack] if stack else []),
    ]
    what = f"`pulumi {' '.join(word for word in words if not word.startswith('-'))}`"
    try:
        with interrupts.deferred():
            result = subprocess.run(
                command,
                input=text,
                env={**os.environ, **(environment or {})},
                capture_output=True,
                text=True,
                timeout=COMMAND_SECONDS,
                check=False,
            )
    except subprocess.TimeoutExpired:
        raise SovereignError(f"Waited {COMMAND_SECONDS} s for {what}.") from None
    if result.returncode:
        reason = result.stderr or _first_error(result.stdout)
        raise InputError(f"{what} failed: {reason.strip().removeprefix('error: ') or 'run it to see why'}")
    return result.stdout


def _first_error(output: str) -> str:
    """With `--json`, a preview has the program's errors in its output."""
    found = json.loads(output).get("diagnostics", ()) if output.startswith("{") else ()
    return next((str(each["message"]) for each in found if each["severity"] == "error"), "")

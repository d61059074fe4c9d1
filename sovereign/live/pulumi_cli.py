"""Every call of Pulumi's command line."""

import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from sovereign import tools
from sovereign.errors import InputError, SovereignError
from sovereign.live import interrupts
from sovereign.observed.stack import Deployment

COMMAND_SECONDS = 120
# How long a command in its own session may take to stop in order, before it is killed.
STOP_SECONDS = 600
POLL_SECONDS = 0.2
Result = subprocess.CompletedProcess[str]


class PulumiTimeoutError(SovereignError):
    """A command did not end in time, and was killed."""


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
        again = shlex.join(["pulumi", *words, *stack_flag(stack)])
        raise interrupts.StoppedError(
            f"Interrupted. The resources are recorded, but Pulumi has yet to read them.\n  To resume: {again}"
        ) from None


def run(
    *words: str, stack: str | None = None, text: str = "", environment: Mapping[str, str] | None = None
) -> str:
    """Returns the output of a command that must succeed."""
    result = captured(*words, stack=stack, text=text, environment=environment)
    if result.returncode:
        reason = (result.stderr or _first_error(result.stdout)).strip().removeprefix("error: ")
        raise InputError(f"{title(words)} failed: {reason or 'run it to see why'}")
    return result.stdout


def captured(
    *words: str,
    stack: str | None,
    text: str = "",
    environment: Mapping[str, str] | None = None,
    folder: Path | None = None,
) -> Result:
    """Runs a command that cannot prompt. `text` is its input, which arrives as UTF-8 in any locale."""
    try:
        with interrupts.deferred():
            return subprocess.run(
                [program(), *words, "--non-interactive", *stack_flag(stack)],
                input=text,
                cwd=folder,
                env={**os.environ, **(environment or {})},
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=COMMAND_SECONDS,
            )
    except subprocess.TimeoutExpired:
        raise PulumiTimeoutError(f"Waited {COMMAND_SECONDS} s for {title(words)}.") from None


def in_terminal(verb: str, *flags: str, stack: str | None, environment: Mapping[str, str]) -> int:
    """Runs a command that the operator watches and answers, so it has no deadline. Returns its exit code."""
    with interrupts.deferred():
        command = [program(), verb, *stack_flag(stack), *flags]
        return subprocess.run(command, env={**os.environ, **environment}).returncode


def in_own_session(
    command: Sequence[str], folder: Path, env: Mapping[str, str], seconds: float, stopped: Callable[[], bool]
) -> Result | None:
    """Runs Pulumi, or a program that starts it, where the terminal's signals do not reach it.

    When the time is up, or when `stopped` says so, the command is stopped in order and the result is None.
    """
    pipes: dict[str, Any] = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE}
    with subprocess.Popen(
        command, cwd=folder, env=env, text=True, errors="replace", start_new_session=True, **pipes
    ) as child:
        if result := _result(child, seconds, stopped):
            return result
        # Only one SIGINT is sent. After a second, Pulumi would not record the servers that it is creating.
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGINT)
            if not _result(child, STOP_SECONDS, lambda: False):
                os.killpg(child.pid, signal.SIGKILL)
    return None


def _result(child: subprocess.Popen[str], seconds: float, stopped: Callable[[], bool]) -> Result | None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not stopped():
        with suppress(subprocess.TimeoutExpired):
            out, err = child.communicate(timeout=POLL_SECONDS)
            return Result(child.args, child.returncode, out, err)
    return None


def program() -> str:
    return str(tools.preferred("pulumi"))


def stack_flag(stack: str | None) -> list[str]:
    return ["--stack", stack] if stack else []


def title(words: Sequence[str]) -> str:
    """The command as a message names it, without its flags and what follows them."""
    return f"`pulumi {' '.join(takewhile(lambda word: not word.startswith('-'), words))}`"


def _first_error(output: str) -> str:
    """With `--json`, a preview has the program's errors in its output."""
    found = json.loads(output).get("diagnostics", ()) if output.startswith("{") else ()
    return next((str(each["message"]) for each in found if each["severity"] == "error"), "")

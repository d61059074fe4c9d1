"""The acceptance run for a Hetzner account: it builds a small Sovereign, tries it out, and destroys it."""

import asyncio
import json
import os
import secrets
import shlex
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import yaml

from sovereign import pins
from sovereign.config import stackfile
from sovereign.errors import InputError, Source, SovereignError
from sovereign.live import interrupts, pulumi_cli
from sovereign.live.hetzner import project
from sovereign.live.hetzner.client import HetznerClient
from sovereign.plan import cost, labels, loading, resources

STACK = "trial"
STEP_SECONDS = 3600
# Hetzner bills each started hour, and reaches a month's price after about this many.
HOURS_A_MONTH = 624
_SIZES = {"size": "cx23", "fallbackSizes": ["cpx22"]}
_UP = ("pulumi", "up", "--yes", "--skip-preview", "--parallel=32", "--non-interactive")
_DESTROY = ("pulumi", "destroy", "--yes", "--skip-preview", "--refresh", "--non-interactive")


class Line(NamedTuple):
    step: str
    result: str
    seconds: float | None = None
    detail: str = ""


class Trial:
    """It keeps its own project, state and passphrase in a temporary folder, and touches no other stack."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        if not (cloud := HetznerClient.open(None, None)):
            fix = "Make a read-and-write token in an empty Hetzner project, and set HCLOUD_TOKEN to it."
            raise InputError(f"There is no Hetzner API token.\n  {fix}")
        # A token that Hetzner refuses stops the trial here, before there is anything to destroy.
        asyncio.run(project.listed(cloud, "SshKey"))
        name = f"trial-{secrets.token_hex(3)}"
        self._settings: dict[str, Any] = {
            "fqdn": f"{name}.invalid",
            "namePrefix": name,
            "clusterMeshName": f"{name}-fsn",
            "clusterMeshId": 1,
            "regions": [
                {"location": "fsn1", "controlPlane": dict(_SIZES), "workers": dict(_SIZES)},
                {"location": "nbg1", "controlPlane": dict(_SIZES)},
            ],
        }
        self._plan = loading.of_settings(stackfile.Settings(Source(), self._settings))
        self._hetzner, self._tell, self._lines = cloud, tell, list[Line]()
        self._stop_asked = self._may_have_built = False

    def offer(self) -> str:
        needs, euros = cost.account_needs(self._plan), cost.estimate(self._plan).euros
        return (
            "The trial builds two meshed clusters, in fsn1 and nbg1. "
            f"Their names start with {self._plan.prefix}.\n"
            f"Your account must allow {needs}.\n"
            f"They cost at most about EUR {euros / HOURS_A_MONTH:.2f} for each started hour, "
            f"or EUR {euros:.2f} a month.\n"
            "It destroys them at the end, also after a failure or a Ctrl-C."
        )

    def run(self) -> int:
        """Returns the exit code."""
        with self._noting_signals():
            self._prepare()
            return self._run_steps()

    @contextmanager
    def _noting_signals(self) -> Iterator[None]:
        """A signal only sets a flag. An exception could come between any two lines, and skip the cleanup."""

        def note(*_: object) -> None:
            self._stop_asked = True

        # A closed terminal or a cancelled CI job must clean up too. Under nohup, the trial goes on.
        numbers = [signal.SIGINT, signal.SIGTERM]
        numbers += [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)
        before = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _run_steps(self) -> int:
        steps: dict[str, Callable[[], object]] = {
            "Build": self._build,
            "Examine": self._examine,
            "Change a node setting": self._change,
            "Rebuild a worker": partial(self._command, "sovereign", "replace", "fsn1-w1", "--yes"),
            "Examine again": partial(self._command, "sovereign", "doctor"),
        }
        code = 0
        for name, work in steps.items():
            if code:
                self._lines.append(Line(name, "skipped"))
            else:
                code = self._step(name, work)
        if failed := self._step("Destroy", self._destroy, " Ctrl-C does not stop this step."):
            self._say(f"{self._report()}\nSome resources may still be billed. {self._way_out()}")
            return failed
        shutil.rmtree(self._folder, ignore_errors=True)
        self._say(self._report())
        return code

    def _say(self, text: str) -> None:
        # Without a terminal, printing fails. That must not keep anything from being destroyed.
        with suppress(OSError):
            self._tell(text)

    def _way_out(self) -> str:
        # Pulumi would prefer the operator's own passphrase to the trial's file.
        words = ["env", "-u", "PULUMI_CONFIG_PASSPHRASE", *map("=".join, self._own_variables().items())]
        words += [self._pulumi, "destroy", "--refresh", "--stack", STACK]
        return (
            f"To destroy them: cd {shlex.quote(str(self._folder))} && {shlex.join(words)}\n"
            f"Then look in the Hetzner console, and delete what is still named {self._plan.prefix}-*."
        )

    def _step(self, name: str, work: Callable[[], object], note: str = "") -> int:
        started, code, detail, at = time.monotonic(), 0, "", len(self._lines)
        self._say(f"{name} ...{note}")
        try:
            work()
        except interrupts.StoppedError as stopped:
            code = stopped.exit_code
        except Exception as error:  # noqa: BLE001 - whatever fails, the next step destroys what was built
            code, detail = 1, str(error)
        result = {0: "ok", 1: "failed"}.get(code, "interrupted")
        self._lines.insert(at, Line(name, result, time.monotonic() - started, detail))
        return code

    def _prepare(self) -> None:
        self._pulumi = pulumi_cli.program()
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="sovereign-trial-"))
            (self._folder / "state").mkdir()
            (self._folder / "passphrase").write_text(secrets.token_hex(32))
            (self._folder / "Pulumi.yaml").write_text("name: trial\nruntime: python\n")
            (self._folder / "__main__.py").write_text("from sovereign import run\n\nrun()\n")
        except OSError as error:
            raise SovereignError(
                f"Cannot write the trial's project: {error}. Nothing was created at Hetzner.\n"
                "  Set TMPDIR to a writable folder."
            ) from None
        self._say(f"If this process is killed, the servers stay. {self._way_out()}")

    def _own_variables(self) -> dict[str, str]:
        return {
            "PULUMI_BACKEND_URL": (self._folder / "state").as_uri(),
            "PULUMI_CONFIG_PASSPHRASE_FILE": str(self._folder / "passphrase"),
        }

    def _build(self) -> None:
        self._command("pulumi", "stack", "init", "--non-interactive")
        self._may_have_built = True
        self._update()

    def _change(self) -> None:
        self._settings["k3s"] = {"all": {"kubelet-arg": ["max-pods=111"]}}
        self._update()

    def _update(self) -> None:
        file = self._folder / f"Pulumi.{STACK}.yaml"
        config = {f"sovereign:{key}": value for key, value in self._settings.items()}
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"config": config}))
        self._command(*_UP)

    def _examine(self) -> None:
        findings = json.loads(self._command("sovereign", "doctor", "--smoke", "--json", fine=(0, 1)) or "{}")
        for each in findings["findings"]:
            if each["check"].startswith("smoke") or each["status"] != "ok":
                detail = "" if each["status"] == "ok" else each["message"]
                self._lines.append(Line(f"  {each['region']} {each['check']}", each["status"], None, detail))
        if findings["counts"]["failure"]:
            raise SovereignError("`sovereign doctor` found a failure.")

    def _destroy(self) -> None:
        if self._may_have_built:
            # A Pulumi that was killed leaves its lock. Nothing else uses this state.
            shutil.rmtree(self._folder / "state/.pulumi/locks", ignore_errors=True)
            self._command(*_DESTROY, stoppable=False)
        selector = f"{labels.FQDN}={self._plan.config.fqdn}"
        for kind in dict.fromkeys(each.kind for each in resources.of_stack(self._plan) if each.billed_as):
            left = asyncio.run(project.listed(self._hetzner, kind, selector))
            if left:
                raise SovereignError(f"Hetzner still has {', '.join(each.name for each in left)}.")

    def _command(
        self, program: str, *words: str, fine: tuple[int, ...] = (0,), stoppable: bool = True
    ) -> str:
        """Returns its output. It runs in a session of its own, so that it gets only our signals."""

        def stopped() -> bool:
            return stoppable and self._stop_asked

        if stopped():
            raise interrupts.StoppedError("Interrupted.")
        start = [sys.executable, "-m", "sovereign"] if program == "sovereign" else [self._pulumi]
        env = {name: value for name, value in os.environ.items() if name != "PULUMI_CONFIG_PASSPHRASE"}
        env = {
            "PULUMI_PYTHON_CMD": sys.executable,
            **env,
            **self._own_variables(),
            "HCLOUD_TOKEN": self._hetzner.token,
        }
        command, what = [*start, *words, "--stack", STACK], f"`{program} {words[0]}`"
        done = pulumi_cli.in_own_session(command, self._folder, env, STEP_SECONDS, stopped)
        if stopped():
            raise interrupts.StoppedError("Interrupted.")
        if not done:
            raise SovereignError(f"Waited {STEP_SECONDS} s for {what}.")
        if done.returncode not in fine or (done.returncode and not done.stdout):
            said = f"{done.stdout.rpartition('Diagnostics:')[2]}{done.stderr}".strip().splitlines()
            raise SovereignError("\n".join([f"{what} failed:", *said[-30:]]))
        return done.stdout

    def _report(self) -> str:
        lines = ["", f"sovereign {version('sovereign')}, k3s {pins.K3S}, Cilium {pins.CILIUM}"]
        if endpoint := os.environ.get("HCLOUD_ENDPOINT"):
            lines.append(f"Hetzner's API was replaced by HCLOUD_ENDPOINT, at {urlsplit(endpoint).hostname}.")
        for each in self._lines:
            seconds = "" if each.seconds is None else f"{each.seconds:5.0f} s"
            lines.append(f"{each.step:<28}{each.result:<12}{seconds}".rstrip())
            lines += (f"      {line}" for line in each.detail.splitlines())
        return "\n".join(lines).replace(self._hetzner.token, "[secret]")

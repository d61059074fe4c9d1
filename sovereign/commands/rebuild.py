"""Rebuilds nodes: finds the servers that the operator means, and runs `pulumi up` until all are new."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sovereign import plan as planning
from sovereign.config import project
from sovereign.errors import InputError, SovereignError, some
from sovereign.live import interrupts, pulumi_cli, state
from sovereign.live.state import REPLACE_OUTDATED, REPLACE_VARIABLE
from sovereign.observed.stack import Deployment, ServerState, name_of, servers
from sovereign.plan import labels

# Pulumi's default follows the number of cores, and would make a round of workers wait for each other.
LEAST_PARALLEL = 32
LISTED = 12
_FULL_NAME = re.compile(r"[a-z0-9-]+-[a-z0-9-]*\d")


def resolve(given: Sequence[str], stack: str | None, deployment: Deployment) -> list[str]:
    """The full names, in the order given. Refuses every name that fits no server, or several."""
    planned = _in_stack_file(name_of(deployment) or stack)
    known = {
        name: _short_names(name, server.labels.get(labels.REGION, ""), server.labels.get(labels.POOL, ""))
        for name, server in servers(deployment).items()
    } | (planned or {})
    found = {
        word: [word] if word in known else [name for name, short in known.items() if word in short]
        for word in given
    }
    # Only a library program itself knows of a server that it plans and that the state lacks.
    absent = [word for word, names in found.items() if not names and _FULL_NAME.fullmatch(word)]
    if absent and planned is None:
        asked = [*absent, *(names[0] for names in found.values() if len(names) == 1)]
        created = state.previewed_servers(stack, {REPLACE_VARIABLE: " ".join(asked)})
        found |= {word: [word] for word in absent if word in created}
    if problems := [_refusal(word, names, known) for word, names in found.items() if len(names) != 1]:
        raise InputError("\n".join(problems))
    return list(dict.fromkeys(names[0] for names in found.values()))


def _short_names(name: str, region: str, pool: str) -> tuple[str, str]:
    """Such as w1 and hel1-w1. The second also works in the primary region, whose full names lack it."""
    short = pool + name.rpartition(f"-{pool}")[2]
    return short, f"{region}-{short}"


def _in_stack_file(stack: str | None) -> dict[str, tuple[str, str]] | None:
    """The planned servers with their short names. None if no stack file holds a plan."""
    try:
        if not (stack and (file := project.stack_file(Path.cwd(), stack))):
            return None
        regions = planning.load(file).built
    except SovereignError:
        return None
    return {s.name: _short_names(s.name, r.name, s.pool.name) for r in regions for s in r.servers}


def _refusal(word: str, matches: Sequence[str], known: Mapping[str, tuple[str, str]]) -> str:
    regional = [short for _, short in known.values()]
    choices = [known[n][1] if regional.count(known[n][1]) == 1 else n for n in matches or sorted(known)]
    if matches:
        return f"{word} fits {len(matches)} servers.\n  Name one of them: {', '.join(choices)}"
    fix = f"Name one of these: {some(choices, LISTED)}" if choices else "Run `pulumi up` first."
    return f"This stack has no node {word} to replace.\n  {fix}"


@dataclass
class Rebuild:
    stack: str | None
    left: list[str]
    """The named servers that have not been rebuilt yet."""
    outdated: bool
    """Whether nodes that only a rebuild brings up to date may be left too."""
    servers: dict[str, ServerState]
    """As the state had them after the last run."""

    def run(self, *, yes: bool, tell: Callable[[str], None]) -> list[str]:
        """Returns the servers that got a new machine."""
        flags = ["--yes"] if yes else []
        done: list[str] = []
        while True:
            before = self.servers
            self._up(flags)
            built = _built(before, self.servers)
            if gone := [name for name in self.left if name not in self.servers]:
                self.left = [name for name in self.left if name not in gone]
                raise SovereignError(self._stop(f"The program no longer has {', '.join(gone)}."))
            if self.left and not built:
                raise SovereignError(self._stop("`pulumi up` rebuilt no server."))
            if twice := [name for name in built if name in done]:
                raise SovereignError(self._stop(f"Rebuilt twice, so a rebuild does not help: {twice[0]}."))
            done += built
            self.outdated &= any(self.servers[name].needs_firewall_update for name in built)
            if not (self.left or self.outdated):
                return done
            tell(f"Running `pulumi up` again, for {self.wanted}.")
            flags = ["--yes", "--skip-preview"]

    @property
    def wanted(self) -> str:
        return ", ".join([*self.left, *(["any outdated nodes"] if self.outdated else [])])

    def _up(self, flags: Sequence[str]) -> None:
        flags = [f"--parallel={max(LEAST_PARALLEL, len(self.servers))}", *flags]
        environment = {REPLACE_VARIABLE: " ".join(self._words)}
        try:
            with interrupts.deferred():
                code = pulumi_cli.in_terminal("up", *flags, stack=self.stack, environment=environment)
                self._read_progress()
        except KeyboardInterrupt:
            raise interrupts.StoppedError(self._stop("Interrupted.")) from None
        if code:
            raise SovereignError(self._stop("`pulumi up` failed, or was declined."))

    def _read_progress(self) -> None:
        try:
            before, self.servers = self.servers, servers(pulumi_cli.export(self.stack))
        except SovereignError as error:
            cause = f"{error}\nSo it is not known which servers are new. Leave those out of the next command."
            raise SovereignError(self._stop(cause)) from None
        built = _built(before, self.servers)
        self.left = [name for name in self.left if name not in built]

    @property
    def _words(self) -> list[str]:
        return [*self.left, *([REPLACE_OUTDATED] if self.outdated else [])]

    def _stop(self, cause: str) -> str:
        # With every server rebuilt, naming one again would rebuild it again.
        command = ["sovereign", "replace"] if self._words else ["pulumi", "up"]
        left = f" Not rebuilt: {', '.join(self.left)}." if self.left else ""
        again = shlex.join([*command, *pulumi_cli.stack_flag(self.stack), *self._words])
        return f"{cause}{left}\n  To resume: {again}"


def _built(before: Mapping[str, ServerState], after: Mapping[str, ServerState]) -> list[str]:
    old = {name: server.id for name, server in before.items()}
    return [name for name, server in after.items() if server.id and server.id != old.get(name)]

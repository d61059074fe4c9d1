"""What a stack's state says, read through the Pulumi CLI. It holds even after a first `up` that failed."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from sovereign import plan as planning
from sovereign import tools
from sovereign.config import project
from sovereign.errors import InputError, SovereignError
from sovereign.live import interrupts
from sovereign.plan import labels, loading
from sovereign.plan.build import Records
from sovereign.review import stored
from sovereign.review.interrupted import Deployment

REGION_TYPE = "sovereign:index:Region"
SERVER_TYPE = "hcloud:index/server:Server"
COMMAND_SECONDS = 120
# How `sovereign replace` tells the program which nodes to rebuild.
REPLACE_VARIABLE = "SOVEREIGN_REPLACE"
# In place of a name, this stands for every node that only a rebuild brings up to date.
REPLACE_OUTDATED = "--outdated"
_SIGNATURE = "4dabf18193072939515e22adb298388d"


@dataclass(frozen=True)
class ServerState:
    id: str | None
    """None if Pulumi has deleted it, and has yet to make its replacement."""
    labels: Mapping[str, str]

    @property
    def takes_a_round(self) -> bool:
        """Whether a rebuild gives it an address that the firewall must admit, which happens once a run."""
        return self.labels.get(labels.ROLE) == "worker" and self.labels.get(labels.NODE_ADDRESS) == "public"


@dataclass(frozen=True)
class CloudAccess:
    """How to ask Hetzner about a Sovereign's servers. The token and the endpoint are their provider's."""

    token: str | None = field(repr=False)
    endpoint: str | None
    owner: str
    server_ids: frozenset[str]


@dataclass(frozen=True)
class RegionState:
    name: str
    slot: int
    kubeconfig: str = field(repr=False)
    public_ips: dict[str, str]
    """Of the control-plane servers, by name."""
    load_balancer_ip: str | None
    s3_keys: tuple[str, str] | None = field(repr=False)
    """The access key and the secret key of `objectStorage`."""
    cloud: CloudAccess | None = None
    """None while the state holds no server."""
    agent_token: str | None = field(default=None, repr=False)
    api_address: str | None = None
    """The API's one address, if it has one."""


@dataclass(frozen=True)
class StackState:
    name: str
    regions: dict[str, RegionState]
    """Those of which the state knows a kubeconfig, the primary first."""
    several: bool = False
    """Whether the program holds several Sovereigns. Regions then go by `<Sovereign>-<region>`."""
    records: Records = field(default_factory=dict)

    @cached_property
    def plan(self) -> planning.Plan:
        """That of the stack file as it is now. Its secrets are opaque."""
        file = project.stack_file(Path.cwd(), self.name)
        if not file:
            raise InputError(f"The stack {self.name} has no stack file.\n  Run this in its Pulumi project.")
        return loading.following(planning.load(file), self.records)


def read(stack: str | None) -> StackState:
    deployment = export(stack, "--show-secrets")
    resources = deployment.get("resources") or []
    found = [each for each in resources if each["type"] == REGION_TYPE]
    several = len({each["parent"] for each in found}) > 1
    regions = [
        RegionState(
            each["urn"].rpartition("::")[2] if several else outputs["name"],
            int(outputs["slot"]),
            outputs["kubeconfig"],
            outputs["public_ips"],
            outputs.get("load_balancer_ip"),
            tuple(outputs["s3_keys"]) if outputs.get("s3_keys") else None,
            _cloud_access(resources, each["parent"]),
            _agent_token(resources, each["urn"]),
            outputs.get("api_address"),
        )
        for each in found
        if (outputs := _plain(each.get("outputs", {}))).get("kubeconfig")
    ]
    if not regions:
        raise SovereignError(
            "This stack has built no cluster.\n  Run `pulumi up`, or name another with --stack."
        )
    by_name = {region.name: region for region in sorted(regions, key=lambda region: region.slot)}
    return StackState(name_of(deployment) or "", by_name, several, stored.records(deployment))


def name_of(deployment: Deployment) -> str | None:
    """The stack's name. An empty state does not have it."""
    urns = (each["urn"] for each in deployment.get("resources") or ())
    return next((urn.removeprefix("urn:pulumi:").partition("::")[0] for urn in urns), None)


def servers(deployment: Deployment) -> dict[str, ServerState]:
    """The servers of every Sovereign in the state, by name. This needs no secret."""
    return {
        each["urn"].rpartition("::")[2]: ServerState(
            None if each.get("pendingReplacement") else each.get("id"), each["inputs"].get("labels", {})
        )
        for each in deployment.get("resources") or ()
        if _is_node(each["urn"]) and not each.get("delete")
    }


def previewed_servers(stack: str | None, environment: Mapping[str, str]) -> set[str]:
    """The servers that the program would create or change."""
    steps = json.loads(_pulumi(stack, "preview", "--json", environment=environment)).get("steps") or ()
    return {step["urn"].rpartition("::")[2] for step in steps if _is_node(step["urn"])}


def _is_node(urn: str) -> bool:
    """A library program can have servers of its own, outside every region."""
    return f"{REGION_TYPE}${SERVER_TYPE}::" in urn


def _cloud_access(resources: Sequence[dict[str, Any]], sovereign: str) -> CloudAccess | None:
    regions = {each["urn"] for each in resources if each.get("parent") == sovereign}
    own = [each for each in resources if _is_node(each["urn"]) and each["parent"] in regions]
    if not own:
        return None
    urn = own[0].get("provider", "").rpartition("::")[0]
    settings = _plain(next((each.get("inputs", {}) for each in resources if each["urn"] == urn), {}))
    owner = _plain(own[0]["inputs"]["labels"])[labels.OWNER]
    ids = frozenset(each["id"] for each in own if each.get("id"))
    return CloudAccess(settings.get("token"), settings.get("endpoint"), owner, ids)


def _agent_token(resources: Sequence[dict[str, Any]], region: str) -> str | None:
    # The name of a generated secret has a slash, and may have the same ending.
    tokens = (
        _plain(each.get("outputs", {})).get("result")
        for each in resources
        if each.get("parent") == region and re.search(r"::[^:/]+-agent-token$", each["urn"])
        if not each.get("delete")
    )
    return next(tokens, None)


def config(stack: str | None) -> dict[str, dict[str, Any]]:
    """The config that an update would get now, decrypted. Each entry has its text under `value`."""
    entries: dict[str, dict[str, Any]] = json.loads(_pulumi(stack, "config", "--json", "--show-secrets"))
    return entries


def engine_version() -> str:
    return _pulumi(None, "version").strip()


def is_missing(stack: str) -> bool:
    try:
        export(stack)
    except SovereignError as error:
        return "no stack named" in str(error)
    return False


def export(stack: str | None, *flags: str) -> Deployment:
    deployment: Deployment = json.loads(_pulumi(stack, "stack", "export", *flags))["deployment"] or {}
    return deployment


def overwrite(stack: str | None, deployment: Deployment, refresh: Sequence[str]) -> None:
    """Imports the state, and has the provider read the resources with those URNs."""
    _pulumi(stack, "stack", "import", text=json.dumps({"version": 3, "deployment": deployment}))
    if not refresh:
        return
    words = ["refresh", "--yes", "--skip-preview", *(f"--target={urn}" for urn in refresh)]
    try:
        _pulumi(stack, *words)
    except KeyboardInterrupt:
        again = shlex.join(["pulumi", *words, *(["--stack", stack] if stack else [])])
        raise interrupts.StoppedError(
            f"Interrupted. The resources are recorded, but Pulumi has yet to read them.\n  To resume: {again}"
        ) from None


def _pulumi(
    stack: str | None, *words: str, text: str = "", environment: Mapping[str, str] | None = None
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


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        if _SIGNATURE in value:
            return _plain(json.loads(value["plaintext"]))
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value

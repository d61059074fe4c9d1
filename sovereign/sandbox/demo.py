"""The main job, offline: builds the three-region example and shows what Flux would make of it."""

import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from rich.console import Console
from rich.table import Table

from sovereign import data
from sovereign import plan as planning
from sovereign.config.gitops import KIT
from sovereign.errors import SovereignError
from sovereign.live import interrupts
from sovereign.observed.objects import default_flags
from sovereign.plan import RegionPlan
from sovereign.plan.secrets import FLUX
from sovereign.sandbox.client import Sandbox

STACK = "three-regions"
# The lines of Pulumi's output that show progress, out of some three hundred.
_STEPS = (
    re.compile(r":(Network|LoadBalancer|Server|Kustomization) (\S+ created)"),
    re.compile(r":(Region) sovereign-(\S+) \w+ \(.*?\) (\w.*)"),
    re.compile(r"^ +\+ (\d+) (created)"),
)
SUMMARY = """\
Real: the Pulumi engine and this program; an etcd and a kube-apiserver per region, started from the keys in
its user-data; each founding server's boot script; and `flux build` on each live Kustomization.
Simulated: Hetzner and Pulumi's provider plugins; k3s, its Nodes and its Helm jobs; Cilium; Flux's
controllers. No pod ran, and nothing was created on Hetzner."""


def run() -> None:
    console, started = Console(highlight=False), time.monotonic()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    file = data.DEMO_STACK
    plan = planning.load(file)
    with tempfile.TemporaryDirectory(prefix="sovereign-demo-") as folder:
        project = _project(Path(folder), file)
        console.print(f"Building {plan.config.fqdn} in a sandbox that stands in for Hetzner.\n")
        with Sandbox(Path(folder, "sandbox")) as sandbox:
            with interrupts.deferred():
                sandbox.run("pulumi", "stack", "init", STACK, cwd=project, check=True)
            _up(sandbox, project, console)
            table = Table("Region", "Servers", "Mesh name", "Mesh id", "Default StorageClass")
            for region in plan.regions:
                table.add_row(region.name, *_read(sandbox, project, region))
    console.print(table)
    console.print(f"{SUMMARY}\nDone in {time.monotonic() - started:.0f} s.", soft_wrap=True)


def _project(folder: Path, stack_file: Path) -> Path:
    project = folder / "project"
    # `flux build` rewrites the kit's kustomization.yaml, so it gets a copy.
    shutil.copytree(data.EXAMPLES, project / "examples", copy_function=shutil.copyfile)
    shutil.copyfile(stack_file, project / stack_file.name)
    (project / "Pulumi.yaml").write_text("name: demo\nruntime: python\n")
    (project / "__main__.py").write_text("from sovereign import run\n\nrun()\n")
    return project


def _up(sandbox: Sandbox, project: Path, console: Console) -> None:
    command = ("pulumi", "up", "--yes", "--skip-preview", "--non-interactive", "--parallel=64")
    console.print(f"$ {' '.join(command)}", style="bold")
    started, log = time.monotonic(), []
    with (
        sandbox.popen(*command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process,
        interrupts.deferred(forward_to=process.pid),
    ):
        for line in process.stdout or ():
            log.append(line)
            if step := next(filter(None, (pattern.search(line) for pattern in _STEPS)), None):
                console.print(f"{time.monotonic() - started:4.0f} s  {' '.join(step.groups())}", markup=False)
        if process.wait():
            raise SovereignError(f"{''.join(log)}`pulumi up` failed in the sandbox.")


def _read(sandbox: Sandbox, project: Path, region: RegionPlan) -> list[str]:
    server = region.control_plane[0].name
    live = sandbox.get(server, "kustomization", KIT, "--namespace", FLUX)
    (project / "live.json").write_text(json.dumps(live))
    build = ("flux", "build", "kustomization", KIT, "--dry-run", "--strict-substitute")
    built = sandbox.run(
        *build, "--path", live["spec"]["path"], "--kustomization-file=live.json", cwd=project, check=True
    )
    release = next(
        body
        for body in yaml.safe_load_all(built.stdout)
        if (body["kind"], body["metadata"]["name"]) == ("HelmRelease", "cilium")
    )
    cluster = release["spec"]["values"]["cluster"]
    found = sandbox.get(server, "nodes,storageclasses")["items"]
    nodes = [each for each in found if each["kind"] == "Node"]
    defaults = [name for name, default in default_flags(found).items() if default]
    return [str(len(nodes)), cluster["name"], str(cluster["id"]), ", ".join(defaults)]

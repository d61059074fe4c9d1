"""`sovereign check` against the bare `flux build` calls that it needs. Arguments: sizes, in files."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import yaml

from sovereign import fluxcheck, tools
from sovereign.fluxcheck import cache, schemas
from sovereign.fluxcheck.engine import WORKERS

FILES_PER_KUSTOMIZATION = 20
ROUNDS = 5
DOMAIN = "one.example.com"


def make(api: str, kind: str, name: str, namespace: str, **rest: Any) -> dict[str, Any]:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **rest}


def kustomization(name: str, variables: dict[str, str]) -> dict[str, Any]:
    spec = {
        "path": f"./{name}",
        "interval": "10m",
        "prune": True,
        "sourceRef": {"kind": "GitRepository", "name": "flux-system"},
        "postBuild": {"substitute": variables},
    }
    return make("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "flux-system", spec=spec)


def application(name: str, team: str) -> list[dict[str, Any]]:
    labels = {"app": name}
    container = {
        "name": name,
        "image": f"example.com/{name}:1",
        "env": [
            {"name": "URL", "value": f"https://{name}.${{DOMAIN}}"},
            {"name": "TEAM", "value": "${TEAM}"},
        ],
    }
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    path = {"path": "/", "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 80}}}}
    rule = {"host": f"{name}.${{TEAM}}.${{DOMAIN}}", "http": {"paths": [path]}}
    return [
        make(
            "apps/v1", "Deployment", name, team, spec={"selector": {"matchLabels": labels}, "template": pod}
        ),
        make("v1", "Service", name, team, spec={"selector": labels, "ports": [{"port": 80}]}),
        make("networking.k8s.io/v1", "Ingress", name, team, spec={"rules": [rule]}),
        make("v1", "ConfigMap", name, team, data={"self": f"http://{name}.{team}.svc.cluster.local:80"}),
    ]


def generate(root: Path, files: int) -> list[str]:
    """A repository with variables of its own in every Kustomization, and each one as Flux would have it."""
    teams = [f"team-{number}" for number in range(files // FILES_PER_KUSTOMIZATION)]
    written = {"live/kit.yaml": kustomization("kit", {"DOMAIN": DOMAIN})}
    for team in teams:
        written[f"repo/kit/{team}.yaml"] = kustomization(team, {"DOMAIN": "${DOMAIN}", "TEAM": team})
        written[f"repo/{team}/namespace.yaml"] = make("v1", "Namespace", team, "")
        written[f"live/{team}.yaml"] = kustomization(team, {"DOMAIN": DOMAIN, "TEAM": team})
        for number in range(FILES_PER_KUSTOMIZATION // 4):
            for body in application(f"app-{number}", team):
                written[f"repo/{team}/app-{number}-{body['kind']}.yaml"] = body
    for path, body in written.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(yaml.safe_dump(body))
    return ["kit", *teams]


def floor(root: Path, names: list[str]) -> list[list[str]]:
    """One call for each Kustomization: less than a check needs, as it would miss unset variables."""
    build = [str(tools.pinned("flux")), "build", "kustomization", "--dry-run"]
    return [
        [*build, name, f"--path={root}/repo/{name}", f"--kustomization-file={root}/live/{name}.yaml"]
        for name in names
    ]


def bare(calls: list[list[str]]) -> None:
    run = partial(subprocess.run, check=True, capture_output=True)
    # The entry comes first, since the others are found in it.
    run(calls[0])
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(run, calls[1:]))


def record(root: Path) -> list[list[str]]:
    """The very calls that the check makes, each with a lasting copy of its folder."""
    calls = []
    schemas.flux()  # This runs flux too, once for each installation.

    def keeping(command: list[str], cwd: Path, **options: Any) -> Any:
        copy = shutil.copytree(cwd, root / "calls" / cwd.name)
        calls.append([word.replace("=", f"={copy}/", 1) for word in command])
        return run(command, cwd=cwd, **options)

    run = subprocess.run
    with mock.patch.object(subprocess, "run", keeping):
        fluxcheck.check([fluxcheck.ClusterInputs(entry="kit", variables={"DOMAIN": DOMAIN})], root / "repo")
    return calls


def check(root: Path, names: list[str]) -> None:
    command = [sys.executable, "-m", "sovereign", "check", "--json", f"--repo={root}/repo", "--path=kit"]
    # An installed package has its bytecode, whatever this shell says about writing it.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{root}/bytecode"}
    report = json.loads(subprocess.check_output([*command, f"--set=DOMAIN={DOMAIN}"], env=env))
    assert (report["kustomizations"], report["findings"]) == (len(names), []), report


def first(root: Path, names: list[str]) -> None:
    shutil.rmtree(cache.folder(), ignore_errors=True)
    check(root, names)


def second(root: Path, names: list[str]) -> None:
    """Check again, with the cache of the first check, after one file is edited."""
    file = root / "repo" / names[-1] / "app-0-ConfigMap.yaml"
    body = yaml.safe_load(file.read_text())
    body["data"]["edited"] = f"at {time.time_ns()}"
    file.write_text(yaml.safe_dump(body))
    check(root, names)


def timed(work: Callable[[], None]) -> tuple[float, float]:
    def now() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    before = now()
    work()
    after = now()
    return after[0] - before[0], after[1] - before[1]


def main() -> None:
    print(f"{WORKERS} workers; medians of {ROUNDS} alternating rounds, after one to warm up")
    print(
        "files  clock  check s  ms/file  | second: s, share  "
        "| its calls: n, s, ratio  | one per Kustomization: n, s, ratio"
    )
    for files in map(int, sys.argv[1:] or (200, 2000)):
        with TemporaryDirectory() as directory:
            root = Path(directory)
            os.environ[cache.FOLDER_VARIABLE] = str(root / "cache")
            names = generate(root, files)
            baselines = [record(root), floor(root, names)]
            sides = [
                partial(first, root, names),
                partial(second, root, names),
                *(partial(bare, calls) for calls in baselines),
            ]
            rounds = [[timed(side) for side in sides] for _ in range(1 + ROUNDS)][1:]
        for index, clock in enumerate(("wall", "cpu")):
            ours, again, *theirs = ([each[side][index] for each in rounds] for side in range(4))
            row = f"{files:5}  {clock:5}  {median(ours):7.2f}  {1000 * median(ours) / files:7.1f}"
            share = median(one / other for one, other in zip(again, ours, strict=True))
            row += f"  | {median(again):9.2f} {share:6.2f}"
            for calls, seconds in zip(baselines, theirs, strict=True):
                ratio = median(one / other for one, other in zip(ours, seconds, strict=True))
                row += f"  | {len(calls):9} {median(seconds):6.2f} {ratio:5.2f}"
            print(row)


if __name__ == "__main__":
    main()

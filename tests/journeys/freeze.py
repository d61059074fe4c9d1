"""Makes the fixtures in `released/` with the code of a release: `python -m tests.journeys.freeze [NAME...]`.

Each fixture is a Pulumi project after one `pulumi up`, with its sandbox's folder as `sandbox.tar.xz`. A
fixture that exists is never made again, so delete its folder first. The script needs the Git history.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

import yaml

HERE = Path(__file__).parent
RELEASED = HERE / "released"
STOCK = "from sovereign import run\n\nrun()\n"
GITOPS = {"url": "https://git.example.org/fleet"}
TIMEOUTS = {"api": 120, "boot": 180, "nodes": 90, "drain": 60, "upgrade": 60, "probe": 20, "stage": 120}
SECRETS = [{"name": "database", "namespace": "shop", "data": {"password": {"generate": 24}}}]
# Certificates are dated back, for machines whose clock is behind.
CLOCK_HOURS = -150 * 24
# These are made again at each start, are of no use later, or hold a path of the machine that made them.
LEFT_OUT = shutil.ignore_patterns(
    *("*.log", "*.pid", "*.lock", "*.sock", "*.bak", "*.bak.attrs", "requests.jsonl", "pool.bin", "tmp"),
    *("bin", "shims", "pulumi", "sessions", "kube-cache", ".kube", "history", "backups", "s3-certs"),
)
LIBRARY = f"""import pulumi
import pulumi_kubernetes as kubernetes

from sovereign import Sovereign, SovereignConfig

shop = Sovereign(
    "shop",
    SovereignConfig(
        fqdn="program.example.org",
        regions=[{{"location": "fsn1", "workers": {{"count": 1}}}}],
        secrets={json.dumps(SECRETS)},
        timeouts={json.dumps(TIMEOUTS)},
    ),
)
kubernetes.core.v1.ConfigMap(
    "greeting",
    metadata={{"name": "greeting", "namespace": "default"}},
    data={{"text": "hello"}},
    opts=pulumi.ResourceOptions(provider=shop.providers["fsn1"]),
)
pulumi.export("kubeconfig", shop.kubeconfig)
"""


class Fixture(NamedTuple):
    commit: str
    addresses: str
    """A new sandbox never picks a range below 127.16.0.0."""
    settings: dict
    program: str = STOCK


def stack(name, region, **settings):
    regions = [{"location": "fsn1", **region}]
    return {"fqdn": f"{name}.example.org", "regions": regions, "timeouts": TIMEOUTS, **settings}


BURST = {"burst": {"autoscale": {"min": 1, "max": 3}, "publicAddress": False}}
FIXTURES = {
    "unpinned": Fixture(
        "035dd0d", "127.11.0.0/20", stack("unpinned", {"workers": {}}, gitops=GITOPS, secrets=SECRETS)
    ),
    "elastic": Fixture(
        "035dd0d", "127.11.16.0/20", stack("elastic", {"workers": {"publicAddress": False}, "pools": BURST})
    ),
    "longhorn": Fixture(
        "035dd0d",
        "127.11.32.0/20",
        stack(
            "longhorn",
            {"controlPlane": {"count": 3}, "workers": {}},
            storage="longhorn",
            secrets=SECRETS,
            etcdSnapshots={"bucket": "snapshots"},
        ),
    ),
    "program": Fixture("035dd0d", "127.11.48.0/20", {}, LIBRARY),
}


def build(name, work):
    """This runs with the release's package, so it imports that only now."""
    from sovereign.sandbox import Sandbox

    fixture, project, folder = FIXTURES[name], work / "project", work / "sandbox"
    (folder / "records").mkdir(parents=True)
    settings = {"id": "settings", "serial": 110_000_000, "faults": {}, "range": fixture.addresses}
    (folder / "records/settings.json").write_text(json.dumps(settings))
    project.mkdir()
    (project / "Pulumi.yaml").write_text("name: journey\nruntime: python\n")
    (project / "__main__.py").write_text(fixture.program)
    with Sandbox(folder) as sandbox:

        def pulumi(*words, **options):
            sandbox.run("pulumi", *words, "--stack", name, cwd=project, check=True, **options)

        pulumi("stack", "init")
        file, given = project / f"Pulumi.{name}.yaml", dict(fixture.settings)
        s3 = sandbox.s3() if "etcdSnapshots" in given else None
        if s3:
            given["objectStorage"] = {"endpoint": s3.endpoint, "buckets": {"snapshots": {}}}
        config = {f"sovereign:{key}": value for key, value in given.items()}
        file.write_text(
            yaml.safe_dump(yaml.safe_load(file.read_text()) | {"config": config}, sort_keys=False)
        )
        for key, value in zip(("accessKey", "secretKey"), s3[1:], strict=True) if s3 else ():
            pulumi("config", "set", "--secret", "--path", f"sovereign:objectStorage.{key}", input=value)
        with sandbox.inject(clock_hours=CLOCK_HOURS):
            pulumi("up", "--yes", "--skip-preview")
        sandbox.settle()
        clusters = [json.loads(each.read_text()) for each in folder.glob("records/clusters/*.json")]
        for cluster in clusters:
            save_etcd(cluster, work / cluster["id"])
    for cluster in clusters:
        data = folder / "clusters" / cluster["id"] / "etcd"
        shutil.rmtree(data)
        (work / cluster["id"]).rename(data)
    shutil.copytree(project, RELEASED / name, ignore=shutil.ignore_patterns("__pycache__"))
    pack(folder, work / "packed", RELEASED / name / "sandbox.tar.xz")


def save_etcd(cluster, target):
    """A data folder that is restored from a compacted snapshot has no history, and so packs well."""
    from sovereign import tools

    def etcdctl(*words):
        command = [
            tools.pinned("etcd").with_name("etcdctl"),
            f"--endpoints={cluster['address']}:12379",
            *words,
        ]
        return subprocess.run(command, env={"ETCDCTL_API": "3"}, check=True, capture_output=True, timeout=60)

    revision = json.loads(etcdctl("get", "none", "-wjson").stdout)["header"]["revision"]
    peers, snapshot = f"http://{cluster['address']}:12380", f"{target}.db"
    etcdctl("compact", "--physical", str(revision))
    etcdctl("defrag")
    etcdctl("snapshot", "save", snapshot)
    member = (f"--initial-cluster=default={peers}", f"--initial-advertise-peer-urls={peers}")
    etcdctl("snapshot", "restore", snapshot, f"--data-dir={target}", *member)


def pack(folder, copy, archive):
    def left_out(where, names):
        # A server's disk is kept whole, but for its log and its cache.
        on_disk = "servers" in Path(where).relative_to(folder).parts
        return {"cluster.log", ".kube"} if on_disk else LEFT_OUT(where, names)

    shutil.copytree(folder, copy, ignore=left_out)
    for file in copy.glob("state/.pulumi/stacks/*/*.json"):
        state = json.loads(file.read_text())
        for resource in state["checkpoint"]["latest"]["resources"]:
            resource.pop("sourcePosition", None)
        file.write_text(json.dumps(state, indent=1))
        Path(f"{file}.attrs").unlink()
    local = [os.fsencode(each) for each in (folder.parent, Path(sys.prefix), HERE.parents[1])]
    for file in filter(Path.is_file, copy.rglob("*")):
        assert not any(path in file.read_bytes() for path in local), f"{file} names a path of this machine"
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(
            copy, "sandbox", filter=lambda each: each.replace(uid=0, gid=0, uname="", gname="", deep=False)
        )


def main(names):
    for name in (name for name in names or FIXTURES if not (RELEASED / name).exists()):
        with tempfile.TemporaryDirectory() as work:
            export = ["git", "archive", FIXTURES[name].commit]
            source = subprocess.run(export, cwd=HERE.parents[1], check=True, capture_output=True, timeout=60)
            with tarfile.open(fileobj=io.BytesIO(source.stdout)) as release:
                release.extractall(f"{work}/release", filter="data")
            env = os.environ | {"PYTHONPATH": f"{work}/release", "PULUMI_CONFIG_PASSPHRASE": "sandbox"}
            subprocess.run(
                [sys.executable, "-P", __file__, "--build", name, work], env=env, check=True, timeout=900
            )
        print(f"Made {RELEASED / name}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--build"]:
        build(sys.argv[2], Path(sys.argv[3]))
    else:
        main(sys.argv[1:])

"""Runs on a node, and brings its files up to date. If k3s does not survive that, it puts the old ones back.

A Job's pod calls `start`, which runs `apply` in a transient systemd unit, so that the work outlives the pod.
This file is sent to the node as it is. It may import only the standard library, and PyYAML from cloud-init.
"""

import base64
import fcntl
import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(os.environ.get("SOVEREIGN_ROOT", "/"))
POLL_SECONDS = float(os.environ.get("SOVEREIGN_POLL", "2"))
# The exit code that says that the node is as it was before.
UNDONE = 3
CONFIG = "/etc/rancher/k3s/config.yaml"
REGISTRIES = "/etc/rancher/k3s/registries.yaml"
APT = "/etc/apt/apt.conf.d/90sovereign"
KEYS = "/root/.ssh/authorized_keys"
STATE = "/var/lib/sovereign"
RECORD, UNDO, ORIGINALS = f"{STATE}/settings.json", f"{STATE}/settings.undo", f"{STATE}/originals"
# What the first boot wrote for its own use. Every other file in the user-data is one of `nodeFiles`.
BOOT_FILES = re.compile(
    r"/etc/(rancher|sovereign)/.*|.*/local-storage\.yaml\.skip"
    r"|/etc/systemd/system/(k3s|k3s-agent|sovereign-\w+)\.service"
)
# k3s needs no restart for these two settings.
LABELS = re.compile(r"^node-(?:label|taint):.*\n(?:[- ].*\n)*", re.MULTILINE)
TOKENS = re.compile(r'^(?:agent-)?token: .*?([^:" ]+)"?$', re.MULTILINE)

Json = dict[str, Any]
# A file's content in base64 and its mode, or None if it does not exist.
File = list[Any] | None


class FailedError(Exception):
    pass


def local(path: str) -> Path:
    return ROOT / path.lstrip("/")


def run(*command: str, seconds: float = 60) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=seconds)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"It did not finish in {seconds:g} s.")


def as_file(text: str, mode: int) -> File:
    return [base64.b64encode(text.encode(errors="surrogateescape")).decode(), mode]


def text_of(file: File) -> str:
    return base64.b64decode(file[0]).decode(errors="surrogateescape") if file else ""


def read(path: str) -> File:
    file = local(path)
    return (
        [base64.b64encode(file.read_bytes()).decode(), file.stat().st_mode & 0o7777]
        if file.exists()
        else None
    )


def write(path: str, file: File) -> None:
    """A power cut leaves the old file or the new one, and never a part."""
    target = local(path).resolve()
    if not file:
        target.unlink(missing_ok=True)
        return
    target.parent.mkdir(parents=True, exist_ok=True, mode=0o700 if path == KEYS else 0o755)
    with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".sovereign", delete=False) as draft:
        draft.write(base64.b64decode(file[0]))
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).chmod(file[1])
    Path(draft.name).replace(target)


def user_data() -> Json:
    """Hetzner's datasource has undone the base64, and cloud-init saves the rest as it came."""
    return dict(yaml.safe_load(gzip.decompress(local("/var/lib/cloud/instance/user-data.txt").read_bytes())))


def first_files() -> list[str]:
    """The `nodeFiles` that the server was built with."""
    return [file["path"] for file in user_data()["write_files"] if not BOOT_FILES.fullmatch(file["path"])]


def first_keys() -> list[str]:
    """The SSH keys that the server was built with."""
    data = json.loads(local("/run/cloud-init/instance-data-sensitive.json").read_text())
    return [*data["v1"]["public_ssh_keys"], *user_data().get("ssh_authorized_keys", ())]


def authorized(text: str, before: list[str], now: list[str]) -> str:
    """Keys that someone added by hand stay."""
    dropped = {key.split()[1] for key in before} - {key.split()[1] for key in now}
    lines = [line for line in text.splitlines() if dropped.isdisjoint(line.split())]
    present = {word for line in lines if not line.lstrip().startswith("#") for word in line.split()}
    return "".join(f"{line}\n" for line in (*lines, *(key for key in now if key.split()[1] not in present)))


def wanted_files(bundle: Json) -> dict[str, File]:
    """Every file that is ours, as it should be now."""
    record = json.loads(text_of(read(RECORD)) or "{}")
    given = {each["path"]: each for each in bundle["files"]}
    wanted = {
        path: None if each["content"] is None else as_file(each["content"], int(each["mode"], 8))
        for path, each in given.items()
        if bundle.get("may_restart", True) or not each["of_k3s"]
    }
    if "stage" in bundle:  # A stage of the encryption leaves the node's other files alone.
        return wanted
    if not bundle["may_restart"]:
        labels = "".join(LABELS.findall(given[CONFIG]["content"]))
        old = text_of(read(CONFIG))
        if "".join(LABELS.findall(old)) != labels:
            wanted[CONFIG] = as_file(LABELS.sub("", old).rstrip("\n") + "\n" + labels, 0o600)
    before = record["files"] if "files" in record else first_files()
    # A file of the system that one of `nodeFiles` took the place of comes back when that is removed.
    for path in set(bundle["node_files"]) - set(before) - set(bundle["as_built"]):
        wanted[ORIGINALS + path] = read(path)
    for path in set(before) - given.keys() - set(bundle["as_built"]):
        wanted |= {path: read(ORIGINALS + path), ORIGINALS + path: None}
    record["files"] = sorted({*bundle["node_files"], *bundle["as_built"]})
    if bundle["keys"] is not None:
        keys = record["keys"] if "keys" in record else first_keys()
        wanted[KEYS] = as_file(authorized(text_of(read(KEYS)), keys, bundle["keys"]), 0o600)
        record["keys"] = bundle["keys"]
    return wanted | {RECORD: as_file(json.dumps(record), 0o600)}


def logged_out(old: File, new: File) -> set[str]:
    """The registries that lose their login and have no mirror. Their private images cannot be pulled."""
    before, now = (yaml.safe_load(text_of(file)) or {} for file in (old, new))
    return {*before.get("configs", ())} - {*now.get("configs", ()), *now.get("mirrors", ())}


class Node:
    def __init__(self, bundle: Json) -> None:
        self.bundle, self.unit, self.seconds = bundle, bundle["unit"], bundle["seconds"]

    def systemctl(self, commands: list[list[str]]) -> None:
        for words in commands:
            result = run("systemctl", *words, seconds=self.bundle["command_seconds"])
            if result.returncode:
                log = self.last_lines(words[-1])
                raise FailedError(f"`systemctl {' '.join(words)}` failed: {result.stderr.strip()}\n{log}")

    def last_lines(self, unit: str) -> str:
        lines = run("journalctl", "--unit", unit, "--lines=12", "--output=cat", "--no-pager").stdout
        for secret in self.bundle["hidden"]:
            lines = lines.replace(secret, "[secret]")
        # Kubernetes keeps 2,048 bytes of a failed pod's output.
        return "\n".join(line[:240] for line in lines.splitlines())[-1400:]

    def invocation(self) -> str:
        """systemd gives each start of a unit a new id."""
        return run("systemctl", "show", "--property=InvocationID", "--value", self.unit).stdout.strip()

    def heartbeat(self) -> str:
        """When the kubelet last renewed its lease. Empty if the API does not answer."""
        kubeconfig = f"--kubeconfig={local('/var/lib/rancher/k3s/agent/kubelet.kubeconfig')}"
        lease = ("get", "lease", self.bundle["name"], "--namespace=kube-node-lease")
        return run("kubectl", kubeconfig, *lease, "--output=jsonpath={.spec.renewTime}", seconds=10).stdout

    def restart(self) -> None:
        """k3s reports that it has started before its kubelet runs, so this waits for two new heartbeats."""
        old, deadline = self.invocation(), time.monotonic() + self.seconds
        self.systemctl([["restart", "--no-block", self.unit]])
        beats: dict[str, set[str]] = {}
        while time.monotonic() < deadline and len(beats) < 4:
            time.sleep(POLL_SECONDS)
            if (now := self.invocation()) not in ("", old):
                beats[now] = beats.get(now, set()) | ({self.heartbeat()} - {""})
                if len(beats[now]) > 2 and not run("systemctl", "is-active", self.unit).returncode:
                    return
        what = "keeps exiting" if len(beats) > 3 else f"did not come back in {self.seconds} s"
        raise FailedError(f"k3s {what}. Its last lines:\n{self.last_lines(self.unit)}")

    def pullable(self, skipped: set[str]) -> list[str]:
        """One image that can be pulled now for each registry in use. A digest leaves tags alone."""
        listed = json.loads(run("crictl", "images", "--output=json").stdout or "{}").get("images", ())
        by_registry: dict[str, list[str]] = {}
        for name in sorted(name for image in listed for name in image.get("repoDigests") or ()):
            by_registry.setdefault(name.partition("/")[0], []).append(name)
        # A private image may need its pod's credentials, so up to three of a registry are tried.
        found = (
            next((name for name in by_registry[host][:3] if not self.pull(name)), "")
            for host in by_registry.keys() - skipped
        )
        return list(filter(None, found))

    def pull(self, image: str) -> str:
        """The error, if there is one. The registry is asked even if the node has the image."""
        result = run("crictl", "pull", image, seconds=40)
        return (result.stderr.strip() or "no reason given") if result.returncode else ""

    def restart_dns(self) -> None:
        """A pod gets its resolvers when its sandbox is made."""
        for pod in run(
            "crictl", "pods", "--quiet", "--state=ready", "--label=k8s-app=kube-dns"
        ).stdout.split():
            run("crictl", "stopp", pod)


def undo(node: Node) -> None:
    saved = json.loads(text_of(read(UNDO)))
    # In reverse, so that a power cut never leaves k3s's unit without a script that it runs.
    for path, file in reversed(saved["files"].items()):
        write(path, file)
    for words in saved["commands"]:
        run("systemctl", *words, seconds=node.bundle["command_seconds"])
    if saved["restarted"]:
        node.restart()
    write(UNDO, None)


def run_script(bundle: Json) -> str:
    result = run("bash", "-c", bundle["script"], "-", bundle["stage"], seconds=bundle["deadline"] // 2 - 10)
    if result.returncode:
        raise FailedError((result.stdout + result.stderr).strip()[-1400:] or "k3s gave no reason.")
    return f"The stage {bundle['stage']} is done."


def update(node: Node) -> str:
    given = {each["path"]: each for each in node.bundle["files"]}
    changes = {path: file for path, file in wanted_files(node.bundle).items() if file != read(path)}
    # What the new files generate is put back with them.
    old = {path: read(path) for path in (*changes, *node.bundle["generated"])}
    ours = [given[path] for path in changes if path in given]
    of_k3s = {
        each["path"]
        for each in ours
        if each["of_k3s"]
        and LABELS.sub("", text_of(old[each["path"]])) != LABELS.sub("", text_of(changes[each["path"]]))
    }
    commands = [
        list(words) for words in dict.fromkeys(tuple(words) for each in ours for words in each["then"])
    ]
    skipped = logged_out(old[REGISTRIES], changes[REGISTRIES]) if REGISTRIES in changes else set()
    images = node.pullable(skipped) if of_k3s and "stage" not in node.bundle else []
    restarts = bool(of_k3s or node.bundle.get("must_restart"))
    lasting = {each["path"] for each in ours if each["lasting"]}
    saved = {"files": {p: old[p] for p in old if p not in lasting}, "commands": commands, "restarted": False}
    write(UNDO, as_file(json.dumps(saved), 0o600))
    for path, file in changes.items():
        write(path, file)
    node.systemctl(commands)
    if restarts:
        write(UNDO, as_file(json.dumps(saved | {"restarted": True}), 0o600))
        node.restart()
        for image in images:
            if node.pull(image) and (error := node.pull(image)):
                raise FailedError(
                    f"k3s can no longer pull {image}: {error[-400:]}\n{node.last_lines(node.unit)[-900:]}"
                )
        if node.bundle["resolvers"] in of_k3s:
            node.restart_dns()
    if 'Automatic-Reboot "true"' in text_of(old.get(APT)):
        # A reboot that the timer has scheduled could fall together with one of kured's, which takes it over.
        run("shutdown", "-c")
    write(UNDO, None)
    return f"Changed {len(changes.keys() - {RECORD})} files. k3s was {'' if restarts else 'not '}restarted."


def apply(bundle: Json) -> tuple[int, str]:
    """The exit code, and the message for the operator."""
    node, half = Node(bundle), bundle["deadline"] // 2

    def expire(*_: object) -> None:
        raise FailedError(f"The change was not done after {half} s.")

    # systemd ends the unit at its deadline, so the second half is kept for the undo.
    signal.signal(signal.SIGALRM, expire)
    signal.alarm(half)
    try:
        if read(UNDO):  # An earlier run died halfway, with the node.
            undo(node)
        return 0, run_script(bundle) if bundle.get("script") else update(node)
    except (FailedError, OSError, ValueError, LookupError, yaml.YAMLError) as error:
        message = str(error) if isinstance(error, FailedError | OSError) else type(error).__name__
    finally:
        signal.alarm(0)
    try:
        if read(UNDO):
            undo(node)
    except (FailedError, OSError) as error:
        return 1, f"{message}\nThe old files did not help either: {str(error).splitlines()[0]}"
    return UNDONE, f"{message}\nThe node has its old files, and works."


def in_unit(folder: Path) -> None:
    bundle = json.loads((folder / "bundle.json").read_text())
    (folder / "bundle.json").unlink()
    # A bundle that is not in a Secret cannot name the tokens.
    bundle["hidden"] += TOKENS.findall(text_of(read(CONFIG)))
    local(STATE).mkdir(parents=True, exist_ok=True)
    # A unit whose pod was killed may still be at work. systemd ends both at their deadlines.
    with local(f"{STATE}/settings.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        code, message = apply(bundle)
    for secret in bundle["hidden"]:
        message = message.replace(secret, "[secret]")
    (folder / "result").write_text(json.dumps([code, message]))


def start(source: Path) -> int:
    """The pod's files are not visible to the unit, so they are copied to memory on the host."""
    local("/run").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="sovereign-settings-", dir=local("/run")))
    for name in ("on_node.py", "bundle.json"):
        shutil.copyfile(source / name, folder / name)
    seconds = json.loads((folder / "bundle.json").read_text())["deadline"]
    options = (
        f"--unit={folder.name}",
        "--collect",
        "--wait",
        "--quiet",
        # Without a home, kubectl writes its cache to /.kube.
        "--setenv=HOME=/root",
        f"--property=RuntimeMaxSec={seconds}",
    )
    script = (sys.executable, str(folder / "on_node.py"), "apply")
    unit = run("systemd-run", *options, *script, seconds=seconds + 60)
    result = folder / "result"
    failure = (1, f"The unit {folder.name} ended with no result. {unit.stderr.strip()}")
    code, message = json.loads(result.read_text()) if result.exists() else failure
    shutil.rmtree(folder)
    print(message)
    return int(code)


if __name__ == "__main__":
    os.umask(0o022)
    if sys.argv[1] == "start":
        sys.exit(start(Path(__file__).parent))
    in_unit(Path(__file__).parent)

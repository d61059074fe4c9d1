"""The handle on a sandbox: start and stop it, run commands in it, look inside, and break things."""

import fcntl
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from sovereign import tools
from sovereign.errors import InputError, SovereignError
from sovereign.sandbox import assets, processes
from sovereign.sandbox.state import Faults, Json

T = TypeVar("T")
WAIT_SECONDS = 120
COMMAND_SECONDS = 900
PASSPHRASE = "sandbox"
TOKEN = "sandbox".ljust(64, "0")
PROVIDERS = ("hcloud", "kubernetes", "random", "tls")
ON_PATH = ("pulumi", "kubectl", "flux")
# Each of these could lead a command to a real backend or provider.
HIDDEN = ("PULUMI_ACCESS_TOKEN", "PULUMI_DEBUG_PROVIDERS", "HCLOUD_TOKEN_FILE")


class S3(NamedTuple):
    endpoint: str
    access_key: str
    secret_key: str


@contextmanager
def control_address(folder: Path) -> Iterator[str]:
    """A socket's path holds only 108 bytes, so the folder is named by its descriptor."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/control.sock"
    finally:
        os.close(descriptor)


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = WAIT_SECONDS) -> T:
    """The first true result of the probe."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise SovereignError(f"Waited {seconds:g} s for {what}.")
        time.sleep(0.05)
    return result


def find_plugins(folder: Path) -> dict[str, Path]:
    """Each provider's executable under the folder. Of several versions, the newest is taken."""

    def version(path: Path) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", path.parent.name)]

    found = {
        name: max(files, key=version).absolute()
        for name in PROVIDERS
        if (files := [f for f in folder.rglob(f"pulumi-resource-{name}") if _is_plugin(f)])
    }
    if not found:
        raise InputError(
            f"{folder} holds no plugin for {', '.join(PROVIDERS)}.\n"
            "  Name the folder where `pulumi up` has put them, which is usually ~/.pulumi/plugins."
        )
    return found


def _is_plugin(file: Path) -> bool:
    """A sandbox's own scripts have the same names, and would start themselves without end."""
    if not (file.is_file() and os.access(file, os.R_OK | os.X_OK)):
        return False
    with file.open("rb") as content:
        return b"exec 3<>/dev/tcp/127.0.0.1/" not in content.read(100)


class Sandbox:
    """An `owned` sandbox ends with this process, however that ends. Without `boot`, servers never start.

    Real provider plugins that are found under the folder `plugins` take the place of their stand-ins.
    """

    def __init__(
        self,
        dir: str | Path,
        *,
        owned: bool = True,
        boot: bool | None = None,
        plugins: str | Path | None = None,
    ) -> None:
        self.plugins = find_plugins(Path(plugins).expanduser()) if plugins else {}
        self.dir = Path(dir).resolve()
        self._owner = os.getpid() if owned else 0
        self._faults = {} if boot is None else {"boot": boot}
        self._keeper: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> Self:
        """Returns when the providers, and the clusters that the folder holds, answer."""
        self._prepare()
        log = self.dir / "daemon.log"
        with (self.dir / "start.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.running():
                arguments = [str(self.dir), str(self._owner), json.dumps(self._faults)]
                with log.open("w") as output:
                    self._keeper = subprocess.Popen(
                        [sys.executable, "-P", "-m", "sovereign.sandbox", *arguments],
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=output,
                        start_new_session=True,
                    )
                wait_for(f"the sandbox to start; see {log}", self._answers)
        self.settle()
        return self

    def stop(self) -> None:
        if self.running():
            pid = wait_for("the sandbox's process id", (self.dir / "keeper.pid").read_text)
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGTERM)
            wait_for(f"the sandbox in {self.dir} to stop", lambda: not self.running())
        if self._keeper:
            self._keeper.wait()
            self._keeper = None
        if (self.dir / "keeper.pid").exists():
            processes.end_all(self.dir)

    def running(self) -> bool:
        try:
            with (self.dir / "keeper.pid").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            pass
        return False

    def env(self) -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if name not in HIDDEN}
        if "PULUMI_CONFIG_PASSPHRASE_FILE" not in env:
            env.setdefault("PULUMI_CONFIG_PASSPHRASE", PASSPHRASE)
        path = [Path(sys.executable).parent, self.dir / "bin", env.get("PATH", os.defpath)]
        endpoint = self._call("endpoint") if self.running() else "http://127.0.0.1:1"
        env |= {f"SOVEREIGN_PLUGIN_{name}": str(self.plugins.get(name, "")) for name in PROVIDERS}
        own = assets.settings(
            "command-env", folder=self.dir, python=sys.executable, token=TOKEN, endpoint=endpoint
        )
        return env | own | {"PATH": os.pathsep.join(map(str, path))}

    @contextmanager
    def popen(
        self, *command: str | Path, env: Mapping[str, str] | None = None, **options: Any
    ) -> Iterator["subprocess.Popen[str]"]:
        """A running command. Leaving the block kills it and all that it started. `env` adds variables."""
        options = {"stdin": subprocess.DEVNULL, "encoding": "utf-8", **options}
        with processes.spawn(self.dir, command, env={**self.env(), **(env or {})}, **options) as process:
            try:
                yield process
            finally:
                processes.end(self.dir, process)

    def run(
        self,
        *command: str | Path,
        input: str = "",
        check: bool = False,
        timeout: float = COMMAND_SECONDS,
        **options: Any,
    ) -> "subprocess.CompletedProcess[str]":
        """Output is captured as text, unless `stdout=None, stderr=None` lets it through."""
        pipes: Json = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.popen(*command, **(pipes | options)) as process:
            try:
                out, err = process.communicate(input, timeout)
            except subprocess.TimeoutExpired:
                raise SovereignError(f"Waited {timeout:g} s for {command[0]} to finish.") from None
        if check and process.returncode:
            raise SovereignError(f"{command[0]} exited with {process.returncode}.\n{out or ''}{err or ''}")
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def resources(self, kind: str | None = None) -> list[Json]:
        """Cloud resources, such as "Server": kind, id, name, inputs and outputs, in Pulumi's camelCase.

        A server also has `root`, the folder that stands for its disk.
        """
        return list(self._call("resources", kind=kind))

    def servers(self) -> dict[str, Json]:
        """By name: id, role, root, cluster, joined, on, version, booted, and `waiting`, the reason if any."""
        return dict(self._call("servers"))

    def journal(self) -> list[Json]:
        """Operations in the order that they ended: op, type, name, start, end, and `error` if one failed."""
        return [json.loads(line) for line in (self.dir / "journal.jsonl").read_text().splitlines()]

    def requests(self) -> list[Json]:
        """Those to Hetzner's API since the sandbox started: method, url, body, status and response."""
        return [json.loads(line) for line in (self.dir / "requests.jsonl").read_text().splitlines()]

    def kubeconfig(self, server: str) -> Path:
        """An admin's way into the server's cluster, which stays open when the cluster loses its quorum."""
        return Path(wait_for(f"{server} to be in a cluster", lambda: self._call("kubeconfig", name=server)))

    def kubectl(self, server: str, *args: str, input: str = "", check: bool = True) -> str:
        command = ("kubectl", f"--kubeconfig={self.kubeconfig(server)}", *args)
        return self.run(*command, input=input, check=check).stdout

    def get(self, server: str, *args: str) -> Json:
        """`kubectl get`, parsed; empty when the object is absent."""
        return dict(json.loads(self.kubectl(server, "get", *args, "--ignore-not-found", "-ojson") or "{}"))

    def settle(self) -> None:
        """Waits until the simulated controllers have seen every change so far. Boot scripts may still run."""
        self._call("settle")

    def inject(self, **faults: Any) -> ExitStack:
        """Sets fields of `Faults`: until `heal`, or for the length of a `with` block."""
        Faults(**faults)
        before = self._change("set_faults", changes=faults)
        undo = ExitStack()
        undo.callback(self._change, "set_faults", changes=before)
        return undo

    def faults(self) -> Faults:
        return Faults(**self._call("faults"))

    def heal(self) -> None:
        self.inject(**{name: value for name, value in asdict(Faults()).items() if name != "boot"})

    def power_off(self, server: str) -> None:
        self._change("power", name=server, on=False)

    def power_on(self, server: str) -> None:
        self._change("power", name=server, on=True)

    def delete(self, name: str, kind: str = "Server") -> None:
        """Behind Pulumi's back."""
        self._change("delete", kind=kind, name=name)

    def add_foreign(self, kind: str, **inputs: Any) -> str:
        """Makes a resource that Pulumi does not know, from the provider's inputs, and returns its id."""
        return str(self._change("add_foreign", kind=kind, inputs=inputs))

    def add_zone(self, name: str) -> str:
        """Makes a DNS zone. `add_foreign` and `resources` take the kind "ZoneRrset" for its record sets."""
        return self.add_foreign("Zone", name=name, mode="primary")

    def scale(self, server: str, pool: str, count: int) -> Json:
        """Has the autoscaler of the server's cluster bring a pool to that size, once, as far as it can.

        Returns the names of the pool's `servers`, and the `errors` of its node groups that are in backoff.
        """
        return dict(self._change("scale", name=server, pool=pool, count=count))

    def set_node_version(self, server: str, version: str) -> None:
        self._change("set_node_version", name=server, version=version)

    def restart_k3s(self, server: str) -> None:
        self._change("restart_k3s", name=server)

    def rerun_boot(self, server: str) -> None:
        """Runs the server's cluster script again, without its done marker, until it succeeds."""
        self._change("rerun_boot", name=server)
        wait_for(f"the cluster script of {server}", lambda: self.servers()[server]["booted"])

    def snapshot(self, server: str) -> str:
        return str(self._call("snapshot", name=server))

    def s3(self) -> S3:
        """A real MinIO, which starts on first use and from then on with the sandbox."""
        tools.pinned("minio")
        return S3(*self._call("s3"))

    def _prepare(self) -> None:
        if any(self.dir.glob("*")) and not any(
            (self.dir / name).is_dir() for name in ("sessions", "records")
        ):
            raise InputError(f"{self.dir} is not a sandbox. Give --dir a new or empty folder.")
        try:
            for name in ("sessions", "state", "bin"):
                (self.dir / name).mkdir(parents=True, exist_ok=True)
            self.dir.chmod(0o700)
        except OSError as error:
            raise InputError(f"{self.dir}: {error.strerror}. Give --dir a folder of your own.") from error
        (self.dir / ".gitignore").write_text("*\n")
        (self.dir / "journal.jsonl").touch()
        for program in (*ON_PATH, "etcd", "kube-apiserver"):
            tools.pinned(program)

    def _answers(self) -> bool:
        if self._keeper and self._keeper.poll() is not None:
            reason = (self.dir / "daemon.log").read_text().strip()
            raise SovereignError(f"The sandbox in {self.dir} did not start: {reason}")
        with suppress(SovereignError):
            return bool(self._call("endpoint"))
        return False

    def _change(self, method: str, **arguments: Any) -> Any:
        result = self._call(method, **arguments)
        self.settle()
        return result

    def _call(self, method: str, **arguments: Any) -> Any:
        try:
            with socket.socket(socket.AF_UNIX) as connection, control_address(self.dir) as address:
                connection.settimeout(WAIT_SECONDS + 10)
                connection.connect(address)
                connection.sendall(json.dumps([method, arguments]).encode() + b"\n")
                with connection.makefile() as stream:
                    error, result = json.loads(stream.readline())
        except (OSError, ValueError) as failure:
            log = self.dir / "daemon.log"
            raise SovereignError(f"The sandbox in {self.dir} does not answer; see {log}.") from failure
        if error:
            raise SovereignError(error)
        return result

"""A server's user-data, unpacked below a folder, with shims for all that would touch the system."""

import gzip
import hashlib
import shutil
import subprocess
from pathlib import Path

from sovereign import pins
from sovereign.render import gateway
from tests.render.support import load, plan_of

SHIMS = Path(__file__).with_name("shims.sh")
SHIM = f"#!{shutil.which('bash')}\n{SHIMS.read_text()}"
APT = "apt-get apt-mark dpkg dpkg-query"
SHIMMED = f"curl ip systemctl journalctl swapoff sysctl networkctl kubectl uname hostname nft {APT}"
HARMLESS = (
    "awk bash cat chmod cp grep gzip install ln mkdir mv rm sed sha256sum sleep tail tee timeout touch tr"
)
BOOT_ENV = "/etc/sovereign/boot.env"
PRIVATE_LINK = "/sys/class/net/enp7s0/device"
PRIVATE = {"location": "fsn1", "workers": {"count": 1, "publicAddress": False}}
PUBLIC = "203.0.113.7"
# Waiting moves bash's clock, so that a deadline of minutes passes at once and never by accident.
CLOCK = {"BASH_FUNC_sleep%%": "() { SECONDS=$((SECONDS + $1)); }", "SOVEREIGN_POLL": "20"}
TIMEOUTS = {"privateAddress": 200, "stage": 100}


class Server:
    """`world` holds the files by which a test tells the shims how to answer; see shims.sh."""

    def __init__(self, folder, cloud_config):
        self.root, self.world = folder / "root", folder / "world"
        self.path = folder / "bin"
        self.config = load(cloud_config)
        for file in self.config["write_files"]:
            self.write(file["path"], file["content"]).chmod(int(file["permissions"], 8))
        for path in ("/dev/tty1", "/sys/bus/pci/rescan", "/sys/class/net/eth0/device", PRIVATE_LINK):
            self.write(path, "")
        self.save_user_data(cloud_config)
        self.write("/var/lib/cloud/data/instance-id", "4711\n")
        self.path.mkdir()
        self.world.mkdir()
        (folder / "shim").write_text(SHIM)
        (folder / "shim").chmod(0o700)
        for name in SHIMMED.split():
            (self.path / name).symlink_to(folder / "shim")
        for name in HARMLESS.split():
            (self.path / name).symlink_to(shutil.which(name))
        self.given(calls="", arch="x86_64", public=PUBLIC)
        self.given(installed="curl\nca-certificates\nunattended-upgrades", automatic="", needs="")

    def write(self, path, text):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def save_user_data(self, text):
        self.write("/var/lib/cloud/instance/user-data.txt", "").write_bytes(gzip.compress(text.encode()))

    def read(self, path):
        return (self.root / path.lstrip("/")).read_text()

    def has(self, path):
        return (self.root / path.lstrip("/")).exists()

    def given(self, **facts):
        for name, value in facts.items():
            if value is None:
                (self.world / name).unlink()
            else:
                (self.world / name).write_text(f"{value}\n" if value != "" else "")
        return self

    def serve(self, name, text):
        (self.world / f"download.{name}").write_text(text)

    def process(self, script, *arguments, clock=CLOCK):
        """The arguments with which `subprocess` runs a script."""
        return {
            "args": [self.path / "bash", self.root / f"etc/sovereign/{script}.sh", *arguments],
            "env": {"PATH": self.path, "SOVEREIGN_ROOT": self.root, "WORLD": self.world, **clock},
            "cwd": self.world,
        }

    def run(self, script, *arguments, clock=CLOCK):
        process = self.process(script, *arguments, clock=clock)
        self.result = subprocess.run(**process, input="", capture_output=True, text=True, timeout=120)
        return self.result.returncode

    def run_commands(self):
        """Does what cloud-init does after it has written the files."""
        for program, *arguments in self.config["runcmd"]:
            subprocess.run(
                [self.path / program, *arguments], env={"WORLD": self.world}, check=True, timeout=60
            )

    def status(self, script):
        """The stage, its state and its error."""
        return tuple(self.read(f"/var/lib/sovereign/{script}.status").splitlines())

    def lines(self, name):
        return (self.world / name).read_text().splitlines() if (self.world / name).exists() else []

    def calls(self, program):
        calls = (line.split("\t") for line in self.lines("calls"))
        return [call[1:] for call in calls if call[0] == program]


class Machine(Server):
    """A node."""

    def __init__(self, folder, rendered, server):
        super().__init__(folder, rendered.text(server))
        self.rendered = rendered
        self.given(hostname=f"{rendered.region.prefix}-{server}")
        plan = rendered.region.servers[rendered.servers.index(server)]
        self.given(private=plan.private_ip or "10.0.128.5")
        for asset, arch in (("k3s", "amd64"), ("k3s-arm64", "arm64")):
            self.serve(asset, binary := f"{SHIM}# {arch}\n")
            # The shim takes the place of the binary whose checksum the package ships.
            for shipped in pins.K3S_CHECKSUMS.values():
                self.write(BOOT_ENV, self.read(BOOT_ENV).replace(shipped[asset], sha256(binary)))
            self.serve(
                f"sha256sum-{arch}.txt", f"{'0' * 64}  k3s-airgap-images.tar\n{sha256(binary)}  {asset}\n"
            )
        if not plan.pool.public_address:
            shutil.rmtree(self.root / "sys/class/net/eth0")


class Gateway(Server):
    def __init__(self, folder, **settings):
        plan = plan_of(PRIVATE, **{"timeouts": TIMEOUTS} | settings)
        super().__init__(folder, gateway.cloud_config(plan.config, plan.gateways[0]))
        self.given(private=plan.gateways[0].private_ip)


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()

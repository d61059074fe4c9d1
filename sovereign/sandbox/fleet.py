"""What a server's first boot would do: unpack the user-data, then found, restore or join a cluster."""

import base64
import gzip
import hashlib
import json
import shlex
import shutil
from pathlib import Path

import yaml

from sovereign.sandbox import encryption, keys
from sovereign.sandbox.client import wait_for
from sovereign.sandbox.cluster import PUBLIC_PORT, kubeconfig
from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.hetzner.kinds.balancers import forwarded
from sovereign.sandbox.hetzner.project import SandboxProject
from sovereign.sandbox.state import MALFORMED, Json, RefusedError, matches, require, write
from sovereign.sandbox.supervisor import SupervisedCluster

SHARED_SETTINGS = ("token", "agent-token", "cluster-cidr", "service-cidr")
OFFLINE = "it cannot download k3s: it has no public address, and no default route to a running gateway"


def cloud_config(user_data: str) -> Json:
    return yaml.load(gzip.decompress(base64.b64decode(user_data)), yaml.CSafeLoader) or {}


def unpack(user_data: str, root: Path) -> tuple[Json, Json]:
    """Writes the files, and returns the boot's variables and k3s's settings. A gateway has no settings."""
    for file in cloud_config(user_data).get("write_files", ()):
        path = (root / file["path"].lstrip("/")).resolve()
        require(path.is_relative_to(root), f"{file['path']} is outside the server")
        write(path, file["content"], int(file.get("permissions", "0600"), 8))
    variables, settings = root / "etc/sovereign/boot.env", root / "etc/rancher/k3s/config.yaml"
    words = shlex.split(variables.read_text(), comments=True) if variables.exists() else []
    env = dict(word.split("=", 1) for word in words)
    return env, yaml.safe_load(settings.read_text()) if "ROLE" in env or settings.exists() else {}


def save_instance(server: Json, root: Path) -> None:
    """What cloud-init keeps of a first boot, and the SSH keys that it installs."""
    saved, keys = root / "var/lib/cloud/instance/user-data.txt", server["_ssh_keys"]
    if not saved.exists():
        allowed = dict.fromkeys(
            [*keys, *(cloud_config(server["_user_data"]).get("ssh_authorized_keys") or ())]
        )
        write(root / "root/.ssh/authorized_keys", "".join(f"{key}\n" for key in allowed))
        write(
            root / "run/cloud-init/instance-data-sensitive.json",
            json.dumps({"v1": {"public_ssh_keys": keys}}),
        )
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_bytes(base64.b64decode(server["_user_data"]))


class Machines:
    """A machine is what runs on a cloud server, and has that server's id."""

    def __init__(self, project: SandboxProject) -> None:
        self.project, self.world = project, project.world
        self.clusters: dict[str, SupervisedCluster] = {}
        self._published: list[str] | None = None

    def run(self) -> None:
        while True:
            self.world.wake.clear()
            self.step()
            self.world.wake.wait()

    def cluster_of(self, machine: Json) -> SupervisedCluster:
        require(machine["cluster"] in self.clusters, f"{machine['name']} is in no cluster.")
        return self.clusters[machine["cluster"]]

    def settle(self) -> None:
        self.world.changed()

        def settled() -> bool:
            with self.world.lock:
                self.step()
                return all(cluster.seen == self.world.generation for cluster in self.clusters.values())

        wait_for(f"the clusters to settle; see the logs in {self.world.folder}", settled)

    def step(self) -> None:
        world = self.world
        with world.lock:
            servers = self.project["servers"].records
            for id in world.machines.keys() - servers.keys():
                world.machines.drop(id)
                world.changed()
            public = {
                ip["assignee_id"]: ip["ip"] for ip in self.project.all("primary_ips") if ip["type"] == "ipv4"
            }
            for id, server in servers.items() if world.faults.boot else ():
                self._follow(id, server, public.get(server["id"], ""))
            for id, record in list(world.clusters.items()):
                if not any(member in world.machines for member in record["members"]):
                    world.clusters.drop(id)
            self.clusters = {id: cluster for id, cluster in self.clusters.items() if not cluster.ended}
            for machine in world.machines.values():
                if machine["role"] and machine["on"]:
                    try:
                        self._place(machine)
                    except RefusedError as reason:
                        self.world.note(machine, waiting=str(reason))
            for id in world.clusters.keys() - self.clusters.keys() if world.faults.boot else ():
                cloud = ProjectClient(self.project.handle)
                self.clusters[id] = SupervisedCluster(world, world.clusters[id], cloud)
            self._publish()

    def _follow(self, id: str, server: Json, public: str) -> None:
        if not (machine := self.world.machines.get(id)):
            machine = {"id": id, "name": server["name"], "role": "", "waiting": ""}
            machine |= {"cluster": None, "joined": False, "removed": False, "booted": False}
            try:
                env, config = unpack(server["_user_data"], self.world.root(machine))
                if config or "ROLE" in env:
                    machine |= {"role": env["ROLE"], "version": env["K3S_VERSION"]}
                    machine |= {"env": env, "config": config}
            except (RefusedError, OSError, EOFError, yaml.YAMLError, *MALFORMED) as error:
                machine["waiting"] = f"its user-data does not install k3s ({type(error).__name__})"
            self.world.machines.save(machine)
        if (machine["role"] or not machine["waiting"]) and not machine.get("saved"):
            save_instance(server, self.world.root(machine))
        self.world.note(
            machine,
            saved=True,
            on=server["status"] == "running",
            boot=server["_boot"],
            arch=server["server_type"]["architecture"],
            public=public,
            leases=[[str(lease["network"]), lease["ip"]] for lease in server["private_net"]],
            balanced=forwarded(self.project, server, PUBLIC_PORT),
        )

    def _online(self, machine: Json) -> bool:
        """Whether it can download k3s."""
        gateways = [
            [network, route["gateway"]]
            for network, _ in machine["leases"]
            for route in self.project["networks"].get(network)["routes"]
            if route["destination"] == "0.0.0.0/0"
        ]
        relays = (each for each in self.world.machines.values() if each["on"] and each["public"])
        return bool(machine["public"]) or any(
            lease in gateways for each in relays for lease in each["leases"]
        )

    def _place(self, machine: Json) -> None:
        # An agent whose servers are lost keeps trying their addresses, and so finds a restored cluster.
        own = self.world.clusters.get(machine["cluster"], {})
        if machine["cluster"] and (machine["role"] == "server" or self.world.serving(own)):
            return None
        require(not matches(self.world.faults.hold_joins, machine["name"]), "it is held back")
        require(machine["leases"], "it has no private address")
        require(machine["cluster"] or self._online(machine), OFFLINE)
        env = machine["env"]
        addresses = env.get("JOIN_ADDRESSES", "").split()
        wanted = [[network, address] for network, _ in machine["leases"] for address in addresses]
        peers = [
            record
            for record in self.world.clusters.values()
            for peer in map(self.world.machines.get, record["members"])
            if peer
            and peer["on"]
            and (peer["public"] in addresses or any(x in wanted for x in peer["leases"]))
        ]
        if machine["role"] == "server" and env.get("RESTORE_SNAPSHOT"):
            return self._found(machine, env["RESTORE_SNAPSHOT"])
        if machine["role"] == "server" and env.get("MAY_FOUND") == "true" and not peers:
            return self._found(machine, None)
        peers = [record for record in peers if self.world.serving(record)]
        require(peers, "no control-plane server answers")
        return self._join(machine, peers[0])

    def _join(self, machine: Json, cluster: Json) -> None:
        config, theirs, root = machine["config"], cluster["config"], self.world.root(machine)
        if machine["role"] == "server":
            for key in SHARED_SETTINGS:
                require(config.get(key) == theirs.get(key), f"its {key} is not the cluster's")
            peer = next(
                each for id in cluster["members"] if (each := self.world.machines.get(id)) and each["on"]
            )
            if encryption.has_flag(peer, self.world.root(peer)):
                encryption.set_flag(machine, root)
            else:
                require(not encryption.has_flag(machine, root), "its peer does not encrypt Secrets")
        else:
            agent_token = f"{theirs['token'].partition('::')[0]}::node:{theirs.get('agent-token')}"
            require(config.get("token") in (agent_token, theirs["token"]), "its token is not the cluster's")
        self.world.note(machine, cluster=cluster["id"], joined=False, waiting="")

    def _found(self, machine: Json, snapshot: str | None) -> None:
        world, token = self.world, machine["config"].get("token", "")
        files = self.world.root(machine) / "etc/sovereign/ca"
        for role in ("server", "client"):
            require(keys.is_pair(files / f"{role}-ca"), f"its user-data lacks a {role} CA with its key")
        digest = hashlib.sha256((files / "server-ca.crt").read_bytes()).hexdigest()
        require(token.startswith(f"K10{digest}::server:"), "its token does not match its server CA")
        if snapshot:
            snapshots = world.settings.get("snapshots", {})
            require(snapshot in snapshots, f"there is no snapshot {snapshot}")
            require(snapshots[snapshot] == token, "its token does not open the snapshot")
        id = f"{machine['name']}.{machine['id']}"
        shutil.copytree(files, world.folder / "clusters" / id, dirs_exist_ok=True)
        record = {"id": id, "name": machine["name"], "address": world.new_address(), "snapshot": snapshot}
        if stored := world.settings.get("snapshot_keys", {}).get(snapshot):
            record["encryption"] = stored
            if stored.get("key"):
                encryption.set_flag(machine, self.world.root(machine))
        world.clusters.save(record, members=[machine["id"]], config=machine["config"])
        self.world.note(machine, cluster=id, waiting="")

    def _publish(self) -> None:
        """The sandbox's KUBECONFIG has a context for each cluster, named after its first server."""
        if self._published != (ids := sorted(self.clusters)):
            self._published = ids
            admins = {self.clusters[id].record["name"]: self.clusters[id].admin() for id in ids}
            write(self.world.folder / "kubeconfig", kubeconfig(admins))

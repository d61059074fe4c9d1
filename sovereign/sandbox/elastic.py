"""What Hetzner's cloud controller and the cluster autoscaler would do with their applied values and Secrets.

The names here are theirs, and not taken from the product, so that the sandbox does not share its mistakes.
"""

import base64
import json
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

import yaml

from sovereign.live.kube.client import path
from sovereign.render.kube import make
from sovereign.sandbox import charts
from sovereign.sandbox.objects import Objects
from sovereign.sandbox.state import Json, RefusedError, require

CLEANUP = "service.kubernetes.io/load-balancer-cleanup"
EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
SERVICE_UID, NODE_GROUP, POOL = "hcloud-ccm/service-uid", "hcloud/node-group", "sovereign/pool"
STATUS = "cluster-autoscaler-status"


def is_ready(node: Json) -> bool:
    conditions = node.get("status", {}).get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def server_id(node: Json) -> int | None:
    found = re.fullmatch(r"hcloud://(\d+)", node["spec"].get("providerID", ""))
    return int(found[1]) if found else None


class Program:
    """A chart's one pod. If the real one would exit at its start, its Deployment is not ready."""

    chart: ClassVar[str]

    def __init__(self, kube: Objects) -> None:
        self.kube, self.cloud, self.world = kube, kube.cluster.cloud, kube.world
        self.namespace = ""
        self.values: Json = {}
        self.env: dict[str, str] = {}

    async def run(self, values: Json, deployment: Json) -> None:
        self.values, self.namespace = values, deployment["metadata"]["namespace"]
        if running := deployment["spec"]["replicas"]:
            try:
                await self.start()
                valid = self.world.accepts(self.env.get("HCLOUD_TOKEN", ""))
                require(valid, "unable to authenticate (unauthorized)")
            except RefusedError as error:
                print(f"{self.kube.cluster.record['name']}: {self.chart} exits: {error}", flush=True)
                running = 0
        status = {key: count or None for key, count in charts.ready("Deployment", running).items()}
        if deployment.get("status", {}).get("readyReplicas", 0) != running:
            await self.kube.patch(deployment, {"status": status}, "/status")
        await self.kube.report(deployment, {})
        if running:
            await self.work()

    async def start(self) -> None:
        """Reads `env` and the other settings."""
        raise NotImplementedError

    async def work(self) -> None:
        raise NotImplementedError

    async def secret(self, name: str, key: str) -> str:
        data = (await self.kube.api.get(path("v1", "secrets", self.namespace, name)) or {}).get("data", {})
        require(key in data, f"there is no Secret {name} with the key {key}")
        return base64.b64decode(data[key]).decode()

    def journal(self, op: str, kind: str, name: str) -> None:
        self.world.journal(op, kind, name, None, by=self.chart, cluster=self.kube.cluster.record["name"])


class CloudController(Program):
    chart = "hcloud-cloud-controller-manager"

    async def start(self) -> None:
        self.env = {}
        for name, given in self.values.get("env", {}).items():
            source = given.get("valueFrom", {}).get("secretKeyRef")
            self.env[name] = await self.secret(source["name"], source["key"]) if source else given["value"]
        network = self.env.get("HCLOUD_NETWORK")
        self.network = self.cloud.get("networks", network)["id"] if network else None

    async def work(self) -> None:
        enabled = self.values.get("args", {}).get("controllers", "*").split(",")
        servers = {server["id"] for server in self.cloud.all("servers")}
        targets = set()
        for node in await self.kube.items("v1", "Node"):
            if not (id := server_id(node)):
                continue
            if id in servers and EXCLUDED not in node["metadata"].get("labels", {}):
                targets.add(id)
            gone = not is_ready(node) and not self.cloud.find("servers", id)
            if gone and {"*", "cloud-node-lifecycle-controller"} & {*enabled}:
                await self.kube.remove(node)
                self.journal("delete", "Node", node["metadata"]["name"])
        if {"*", "service-lb-controller"} & {*enabled}:
            for service in await self.kube.items("v1", "Service"):
                try:
                    await self._sync(service, targets)
                except RefusedError as error:
                    await self._warn(service, f"Error syncing load balancer: {error}")

    async def _sync(self, service: Json, targets: set[int]) -> None:
        metadata, spec = service["metadata"], service["spec"]
        finalizers, ingress = metadata.get("finalizers", []), None
        wanted = spec["type"] == "LoadBalancer" and "loadBalancerClass" not in spec
        wanted = wanted and "deletionTimestamp" not in metadata
        if not wanted and CLEANUP not in finalizers:
            return
        selector = [f"{SERVICE_UID}={metadata['uid']}"]
        balancer = next(self.cloud.all("load_balancers", label_selector=selector), {})
        if wanted:
            await self.kube.hold(service, CLEANUP, True)
            ingress = self._ensure(service, balancer, targets)
        elif balancer and not balancer["protection"]["delete"]:
            self.cloud.send("DELETE", f"/load_balancers/{balancer['id']}")
            self.journal("delete", "LoadBalancer", balancer["name"])
        if service["status"]["loadBalancer"].get("ingress") != ingress:
            await self.kube.patch(service, {"status": {"loadBalancer": {"ingress": ingress}}}, "/status")
        if not wanted:
            await self.kube.hold(service, CLEANUP, False)

    def _ensure(self, service: Json, balancer: Json, targets: set[int]) -> list[Json]:
        """Returns the addresses for the Service's status."""

        def setting(name: str) -> str:
            default = self.env.get(f"HCLOUD_LOAD_BALANCERS_{name.upper().replace('-', '_')}", "")
            notes = service["metadata"].get("annotations", {})
            return str(notes.get(f"load-balancer.hetzner.cloud/{name}", default))

        def act(verb: str, **body: object) -> None:
            self.cloud.act("load_balancers", balancer["id"], verb, **body)

        if not balancer:
            uid = service["metadata"]["uid"]
            require(setting("location"), "neither a location nor a network zone is set")
            body = {"name": setting("name") or f"a{uid.replace('-', '')}"[:32], "labels": {SERVICE_UID: uid}}
            body |= {"location": setting("location"), "load_balancer_type": setting("type") or "lb11"}
            self.cloud.wait(made := self.cloud.send("POST", "/load_balancers", body))
            balancer = made["load_balancer"]
            self.journal("create", "LoadBalancer", balancer["name"])
        if setting("type") not in ("", balancer["load_balancer_type"]["name"]):
            act("change_type", load_balancer_type=setting("type"))
        if self.network and not balancer["private_net"]:
            act(
                "attach_to_network", network=self.network, ip_range=setting("private-subnet-ip-range") or None
            )
        had = {(each["listen_port"], each["destination_port"]) for each in balancer["services"]}
        tcp = (each for each in service["spec"]["ports"] if each["protocol"] == "TCP")
        ports = {(each["port"], each.get("nodePort", 0)) for each in tcp}
        for listen, _ in sorted(had - ports):
            act("delete_service", listen_port=listen)
        for listen, destination in sorted(ports - had):
            act("add_service", protocol="tcp", listen_port=listen, destination_port=destination)
        present = {each["server"]["id"] for each in balancer["targets"] if "server" in each}
        for id in sorted(present - targets):
            act("remove_target", type="server", server={"id": id})
        room = balancer["load_balancer_type"]["max_targets"] - len(present & targets)
        private = setting("use-private-ip") == "true"
        for id in sorted(targets - present)[:room]:
            act("add_target", type="server", server={"id": id}, use_private_ip=private)
        shown = [balancer["public_net"][family] for family in ("ipv4", "ipv6")]
        if setting("disable-private-ingress") != "true":
            shown += self.cloud.get("load_balancers", balancer["id"])["private_net"]
        return [{"ip": each["ip"], "ipMode": "VIP"} for each in shown]

    async def _warn(self, service: Json, message: str) -> None:
        about = {key: service["metadata"][key] for key in ("name", "namespace", "uid")}
        fields: Json = {"type": "Warning", "reason": "SyncLoadBalancerFailed", "message": message}
        fields["involvedObject"] = about | {"apiVersion": "v1", "kind": "Service"}
        name = f"{about['name']}.{about['uid'][:8]}"
        await self.kube.apply(make("v1", "Event", about["namespace"], name, **fields))


class Autoscaler(Program):
    chart = "cluster-autoscaler"

    def __init__(self, kube: Objects) -> None:
        super().__init__(kube)
        self._backoff: dict[str, str] = {}
        """Why a group failed. It lasts until the next demand, or until the faults or the settings change."""
        self._circumstances: object = None

    async def start(self) -> None:
        self.env = dict(self.values.get("extraEnv", {}))
        for name, source in self.values.get("extraEnvSecrets", {}).items():
            self.env[name] = await self.secret(source["name"], source["key"])
        folder, _, file = self.env.get("HCLOUD_CLUSTER_CONFIG_FILE", "").rpartition("/")
        mounts = {
            each["mountPath"]: each["name"] for each in self.values.get("extraVolumeSecrets", {}).values()
        }
        require(folder in mounts, "failed to read cluster config file")
        self.config = json.loads(await self.secret(mounts[folder], file))
        self.groups = {group["name"]: group for group in self.values.get("autoscalingGroups", ())}
        for name in self.groups:
            require(name in self.config["nodeConfigs"], f"No node config present for node group id `{name}`")
        if (subnet := self.config.get("defaultSubnetIPRange")) and (network := self._named("network")):
            inside = any(each["ip_range"] == subnet for each in network["subnets"])
            require(inside, f"default subnet ip range {subnet} is not part of network {network['name']}")

    async def work(self) -> None:
        if self._circumstances != (now := (self.world.faults, self.values, self.config)):
            self._circumstances, self._backoff = now, {}
        nodes = await self.kube.items("v1", "Node")
        if self.values.get("extraArgs", {}).get("enforce-node-group-min-size"):
            for name, group in self.groups.items():
                self._grow([name], group["minSize"], nodes)
        for demand in list(self.kube.cluster.demands):
            if not demand.keys() & {"answer", "refusal"}:
                try:
                    demand["answer"] = self._scale(demand["pool"], demand["count"], nodes)
                except RefusedError as error:
                    demand["refusal"] = str(error)
        text = yaml.safe_dump(self._status(nodes), sort_keys=False)
        await self.kube.apply(make("v1", "ConfigMap", self.namespace, STATUS, data={"status": text}))

    def _named(self, kind: str) -> Json:
        """As in the real one, a name that Hetzner does not know counts as none."""
        with suppress(RefusedError, KeyError):
            return self.cloud.get(f"{kind}s", self.env[f"HCLOUD_{kind.upper()}"])
        return {}

    def _servers(self, *groups: str) -> list[Json]:
        return [each for each in self.cloud.all("servers") if each["labels"].get(NODE_GROUP) in groups]

    def _priority(self, group: str) -> int:
        used = "priority" in self.values.get("extraArgs", {}).get("expander", "").split(",")
        listed = self.values.get("expanderPriorities", {}).items() if used else ()
        fitting = (int(rank) for rank, patterns in listed if any(re.search(each, group) for each in patterns))
        return max(fitting, default=-1)

    def _scale(self, pool: str, count: int, nodes: list[Json]) -> Json:
        pools = {
            name: self.config["nodeConfigs"][name].get("labels", {}).get(POOL, name) for name in self.groups
        }
        groups = [name for name in pools if pools[name] == pool]
        known = ", ".join(dict.fromkeys(pools.values()))
        require(groups, f"The autoscaler has no pool {pool}.\n  Use one of: {known}.")
        self._backoff = {name: error for name, error in self._backoff.items() if name not in groups}
        self._grow(groups, count, nodes)
        for _ in range(len(self._servers(*groups)) - count):
            if name := self._best(groups, lambda group, size: size > group["minSize"], last=True):
                self._delete(self._servers(name)[-1])
        errors = [f"{name}: {self._backoff[name]}" for name in groups if name in self._backoff]
        return {"servers": [each["name"] for each in self._servers(*groups)], "errors": errors}

    def _best(
        self, groups: list[str], fits: Callable[[Json, int], bool], *, last: bool = False
    ) -> str | None:
        """By priority. The real one draws lots among equals, and this one takes the smallest."""
        sizes = {name: len(self._servers(name)) for name in groups}
        fitting = [name for name in groups if fits(self.groups[name], sizes[name])]
        choose = max if last else min
        return choose(fitting, key=lambda name: (-self._priority(name), sizes[name])) if fitting else None

    def _grow(self, groups: list[str], count: int, nodes: list[Json]) -> None:
        most = self.values.get("extraArgs", {}).get("max-nodes-total")
        while len(self._servers(*groups)) < count:
            coming = {each["id"] for each in self._servers(*self.groups)} - {*map(server_id, nodes)}
            name = self._best(
                groups, lambda group, size: size < group["maxSize"] and group["name"] not in self._backoff
            )
            if not name or (most and len(nodes) + len(coming) >= most):
                return
            try:
                self._create(self.groups[name])
            except RefusedError as error:
                cause = f"failed to increase node group size: failed to create all servers: {error}"
                self._backoff[name] = cause

    def _create(self, group: Json) -> None:
        own = self.config["nodeConfigs"][group["name"]]
        size, location = group["instanceType"], group["region"]
        network, firewall, key = map(self._named, ("network", "firewall", "ssh_key"))
        subnet = network and (own.get("subnetIPRange") or self.config.get("defaultSubnetIPRange"))
        starts = bool(network and not subnet)
        try:
            architecture = self.cloud.get("server_types", size)["architecture"]
            images = own.get("imagesForArch") or self.config["imagesForArch"]
            image = images["arm64" if architecture == "arm" else "amd64"]
            body = {
                "name": f"{group['name']}-{secrets.randbits(63):x}",
                "labels": own.get("serverLabels", {}) | {NODE_GROUP: group["name"]},
                "server_type": size,
                "location": location,
                "image": self.cloud.get("images", image, architecture=[architecture])["id"],
                "user_data": own["cloudInit"],
                "start_after_create": starts,
                "public_net": {
                    f"enable_ipv{n}": self.env.get(f"HCLOUD_PUBLIC_IPV{n}") != "false" for n in (4, 6)
                },
                "ssh_keys": [key["id"]] if key else [],
                "firewalls": [{"firewall": firewall["id"]}] if firewall else [],
                "networks": [network["id"]] if starts else [],
            }
            made = self.cloud.send("POST", "/servers", body)
        except RefusedError as error:
            raise RefusedError(f"could not create server type {size} in region {location}: {error}") from None
        server = made["server"]
        self.journal("create", "Server", server["name"])
        try:
            self.cloud.wait(made)
            if subnet:
                self.cloud.act(
                    "servers", server["id"], "attach_to_network", network=network["id"], ip_range=subnet
                )
            if not starts:
                self.cloud.act("servers", server["id"], "poweron")
        except RefusedError as error:
            with suppress(RefusedError):
                self._delete(server)
            raise RefusedError(f"failed to start server {server['name']} error: {error}") from None

    def _delete(self, server: Json) -> None:
        self.cloud.delete("servers", server["id"])
        self.journal("delete", "Server", server["name"])

    def _status(self, nodes: list[Json]) -> Json:
        """It has no times, since each write wakes the cluster's controllers again."""

        def state(own: list[Json], groups: list[str]) -> Json:
            ready = sum(map(is_ready, own))
            coming = len({each["id"] for each in self._servers(*groups)} - {*map(server_id, own)})
            registered: Json = {"total": len(own), "ready": ready, "notStarted": 0, "suspended": 0}
            if unready := len(own) - ready:
                registered["unready"] = {"total": unready, "resourceUnready": 0}
            counts = {"registered": registered, "longUnregistered": 0, "unregistered": coming}
            # The defaults of --ok-total-unready-count and --max-total-unready-percentage.
            healthy = unready <= max(3, 0.45 * len(own))
            return {
                "health": {"status": "Healthy" if healthy else "Unhealthy", "nodeCounts": counts},
                "scaleUp": {"status": "InProgress" if coming else "NoActivity"},
                "scaleDown": {"status": "NoCandidates"},
            }

        def of_group(name: str, group: Json) -> Json:
            ids = {each["id"] for each in self._servers(name)}
            found = state([node for node in nodes if server_id(node) in ids], [name])
            found["health"] |= {
                "cloudProviderTarget": len(ids),
                "minSize": group["minSize"],
                "maxSize": group["maxSize"],
            }
            if name in self._backoff:
                info = {"errorCode": "cloudProviderError", "errorMessage": self._backoff[name]}
                found["scaleUp"] = {"status": "Backoff", "backoffInfo": info}
            return {"name": name, **found}

        return {
            "autoscalerStatus": "Running",
            "clusterWide": state(nodes, list(self.groups)),
            "nodeGroups": [of_group(name, group) for name, group in self.groups.items()],
        }

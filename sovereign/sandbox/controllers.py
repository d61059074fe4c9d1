"""What k3s, its kubelets, its Helm controller and the upgrade controller would do to a cluster's objects."""

import base64
import gzip
import hashlib
import json
import re

import yaml

from sovereign.live.kube.client import ApiError, KubeClient, path, path_of
from sovereign.merging import merge
from sovereign.render.kube import make
from sovereign.sandbox import assets, charts, encryption, jobs
from sovereign.sandbox.charts import APPLY
from sovereign.sandbox.cluster import SandboxCluster
from sovereign.sandbox.elastic import Autoscaler, CloudController
from sovereign.sandbox.objects import Objects
from sovereign.sandbox.state import MALFORMED, Faults, Json, matches, write

HELM = "helm.cattle.io/v1"
UNMANAGED = "helmcharts.helm.cattle.io/unmanaged"
FINALIZER = "wrangler.cattle.io/on-helm-chart-remove"
ENCRYPTION = "k3s.io/encryption-config-hash"
SETTINGS, JOB_UID = "sovereign/settings", "batch.kubernetes.io/controller-uid"
PLAN = "upgrade.cattle.io/plan"
SKIP_FILE = "var/lib/rancher/k3s/server/manifests/local-storage.yaml.skip"
LOCAL_PATH = charts.storage_class("local-path", "rancher.io/local-path", default=True)


def by_name(items: list[Json]) -> dict[str, Json]:
    return {item["metadata"]["name"]: item for item in items}


def selector(spec: Json) -> str:
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    terms = [f"{key}={value}" for key, value in spec.get("matchLabels", {}).items()]
    for term in spec.get("matchExpressions", []):
        terms.append(forms[term["operator"]].format(term["key"], ",".join(term.get("values", []))))
    return ",".join(terms)


def new_node(machine: Json) -> Json:
    config = machine["config"]
    labels = dict(label.partition("=")[::2] for label in config.get("node-label", [])) | {
        "kubernetes.io/hostname": machine["name"],
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "arm64" if machine["arch"] == "arm" else "amd64",
    }
    if machine["role"] == "server":
        labels |= {f"node-role.kubernetes.io/{role}": "true" for role in ("control-plane", "etcd")}
    parts = (re.split("[=:]", taint) for taint in config.get("node-taint", []))
    taints = [{"key": key, "value": "".join(value), "effect": effect} for key, *value, effect in parts]
    spec = {"providerID": f"hcloud://{machine['id']}", "taints": taints}
    return make("v1", "Node", None, machine["name"], metadata={"labels": labels}, spec=spec)


def node_status(machine: Json | None, faults: Faults) -> Json:
    if not machine or not machine["on"]:
        return {"conditions": [{"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}]}
    private = machine["leases"] and machine["env"].get("NODE_ADDRESS") != "public"
    addresses = {
        "InternalIP": machine["leases"][0][1] if private else machine["public"],
        "ExternalIP": machine["public"],
        "Hostname": machine["name"],
    }
    conditions = [{"type": "Ready", "status": "True", "reason": "KubeletReady"}]
    if machine["role"] == "server":
        sick = matches(faults.unhealthy_voters, machine["name"])
        reason = "Unhealthy" if sick else "MemberNotLearner"
        conditions.append({"type": "EtcdIsVoter", "status": str(not sick), "reason": reason})
    return {
        "conditions": conditions,
        "nodeInfo": {"kubeletVersion": machine["version"], "bootID": machine["boot"]},
        "addresses": [{"type": kind, "address": address} for kind, address in addresses.items() if address],
    }


class Controllers(Objects):
    def __init__(self, cluster: SandboxCluster, api: KubeClient) -> None:
        super().__init__(cluster, api)
        self._cloud_controller, self._autoscaler = CloudController(self), Autoscaler(self)
        self._installed: dict[str, tuple[Json, list[Json]]] = {}
        """The values and the objects of each chart that is installed."""
        self._restarts, self._aggregated = 0, False
        self._running: dict[str, Json] = {}

    async def step(self) -> None:
        for kind in ("HelmChart", "HelmChartConfig"):
            await self.apply(charts.crd(HELM, kind, f"{kind.lower()}s"))
        for controller in (
            self._nodes,
            self._local_storage,
            self._charts,
            self._elastic,
            self._settings,
            self._upgrades,
            self._deletions,
            self._roles,
        ):
            try:
                await controller()
            except (ApiError, yaml.YAMLError, *MALFORMED) as error:
                if isinstance(error, ApiError) and not 400 <= error.status < 500:
                    raise
                # As in a real cluster, a bad object stops only the controller that reads it.
                print(f"{self.cluster.record['name']}: {controller.__name__}: {error!r}", flush=True)

    async def _roles(self) -> None:
        """Fills `view`, `edit` and `admin` once, from the roles that the API server starts with."""
        if self._aggregated:
            return
        rbac = "rbac.authorization.k8s.io/v1"
        # Each of them is a part of the next.
        for name in ("view", "edit", "admin"):
            role = await self.api.request("GET", path(rbac, "clusterroles", None, name))
            wanted = selector(role["aggregationRule"]["clusterRoleSelectors"][0])
            parts = await self.items(rbac, "ClusterRole", labelSelector=wanted)
            await self.patch(role, {"rules": [rule for part in parts for rule in part["rules"] or ()]})
        self._aggregated = True

    async def _nodes(self) -> None:
        cluster, nodes = self.cluster, by_name(await self.items("v1", "Node"))
        owners = {name: node["spec"].get("providerID", "").split("/")[-1] for name, node in nodes.items()}
        machines = {machine["id"]: machine for machine in cluster.machines()}
        for id in cluster.record["members"]:
            if id not in owners.values() and (id not in machines or machines[id]["joined"]):
                cluster.set_member(id, False)
                self.world.journal("leave", "Etcd", machines.get(id, {}).get("name", id))
        for id, machine in machines.items():
            name = machine["name"]
            # A kubelet registers once each time that it starts.
            registered = machine.get(
                "registered", machine["boot"] if machine["joined"] or machine["removed"] else ""
            )
            if machine["joined"] and owners.get(name) != id:
                # k3s exits on a server that was removed from etcd. systemd starts it again, and it rejoins.
                registered = "" if machine["role"] == "server" else registered
                self.world.note(machine, joined=False, registered=registered, waiting="its Node was deleted")
            if not machine["on"] or registered == machine["boot"] or machine.get("left_etcd"):
                continue
            if owners.get(name, id) != id:
                # A server that restores a snapshot is a member already, and takes its old Node's place.
                if id not in cluster.record["members"]:
                    self.world.note(machine, waiting="an earlier server's Node has its name")
                    continue
                await self.remove(nodes[name])
            if owners.get(name) != id:
                node = new_node(machine) | {"status": node_status(machine, self.world.faults)}
                nodes[name], owners[name] = await self.api.request("POST", "/api/v1/nodes", node), id
            cluster.set_member(id, machine["role"] == "server")
            self.world.note(machine, joined=True, registered=machine["boot"], waiting="")
        for name, node in nodes.items():
            server = machines.get(owners[name], {})
            if server.get("role") == "server" and server["on"]:
                if server.get("started") != server["boot"]:
                    encryption.start(cluster, server)
                if server["encryption"] != node["metadata"].get("annotations", {}).get(ENCRYPTION, ""):
                    await self.patch(
                        node, {"metadata": {"annotations": {ENCRYPTION: server["encryption"] or None}}}
                    )
            await self.report(node, node_status(machines.get(owners[name]), self.world.faults))
        self._running = {each["name"]: each for each in machines.values() if each["joined"] and each["on"]}

    async def _local_storage(self) -> None:
        servers = self.cluster.serving()
        skips = [self.world.root(server) / SKIP_FILE for server in servers]
        where = path("apps/v1", "daemonsets", "kube-system", "sovereign-local-storage")
        if switch := await self.api.get(where):
            pod = switch["spec"]["template"]["spec"]
            containers = pod.get("initContainers", []) + pod["containers"]
            env = [each for container in containers for each in container.get("env", [])]
            for skip in skips:
                if {"name": "SKIP", "value": "true"} in env:
                    write(skip, "")
                else:
                    skip.unlink(missing_ok=True)
            await self.report(switch, charts.ready("DaemonSet", len(servers)))
        packaged = any(
            not skip.exists() and "local-storage" not in server["config"].get("disable", [])
            for server, skip in zip(servers, skips, strict=True)
        )
        if not packaged or self._restarts != self.cluster.restarts:
            self._restarts = self.cluster.restarts
            self._applied.pop(path_of(LOCAL_PATH), None)
        if packaged:
            await self.apply(LOCAL_PATH)

    async def _charts(self) -> None:
        configs = by_name(await self.items(HELM, "HelmChartConfig", "kube-system"))
        installs = by_name(await self.items("batch/v1", "Job", "kube-system"))
        for name, chart in by_name(await self.items(HELM, "HelmChart", "kube-system")).items():
            metadata = chart["metadata"]
            leaving = "deletionTimestamp" in metadata
            if UNMANAGED not in metadata.get("annotations", {}):
                if not leaving:
                    await self.hold(chart, FINALIZER, True)
                config = configs.get(name, {}).get("spec", {})
                await self._release(chart, config, installs.get(f"helm-install-{name}"))
            if leaving:
                await self.hold(chart, FINALIZER, False)

    async def _release(self, chart: Json, config: Json, old_job: Json | None) -> None:
        name, spec, values = chart["metadata"]["name"], chart["spec"], dict[str, object]()
        for source in (spec, config):
            for layer in (yaml.load(source.get("valuesContent", ""), yaml.CSafeLoader), source.get("values")):
                values = merge(values, layer or {})
        source, namespace = spec["chart"].rpartition("/")[2], spec.get("targetNamespace", "kube-system")
        contents = charts.CHARTS.get(source)
        items = list(contents(values, namespace, len(self._running))) if contents else []
        record = {"labels": {"owner": "helm", "name": name, "status": "deployed"}}
        release = {"version": 1, "chart": {"metadata": {"version": spec.get("version")}}, "config": values}
        packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(release).encode(), mtime=0)))
        secret, data = f"sh.helm.release.v1.{name}.v1", {"release": packed.decode()}
        items.append(make("v1", "Secret", namespace, secret, metadata=record, data=data))
        where = {"cluster": self.cluster.record["name"]}
        if "deletionTimestamp" in chart["metadata"]:
            for item in [*items, *([old_job] if old_job else [])]:
                await self.remove(item)
            self._installed.pop(source, None)
            self.world.journal("uninstall", "HelmChart", name, None, **where)
            return
        home, holds = make("v1", "Namespace", None, namespace), self.world.faults.hold_charts
        held = spec.get("version") == "0.0.0" or any(self.faulted(holds, each) for each in (name, source))
        installed = self._applied.get(path_of(items[-1])) == items[-1]
        if not held and not installed and not await self.api.get(path_of(home)):
            held = not spec.get("createNamespace")
            if not held:
                await self.api.request("PATCH", path_of(home), home, APPLY, fieldManager="helm")
        if not held:
            for item in items:
                await self.apply(item)
            self._installed[source] = values, items
            if source == "cilium" and not any(item["kind"] == "Deployment" for item in items):
                await self.remove(charts.workload("Deployment", "clustermesh-apiserver", namespace))
        digest = hashlib.sha256(json.dumps([spec, config, held], sort_keys=True).encode()).hexdigest()[:16]
        labels = {"helmcharts.helm.cattle.io/chart": name, "sandbox/config": digest}
        if not old_job or old_job["metadata"].get("labels", {}).get("sandbox/config") != digest:
            job = charts.job(f"helm-install-{name}", "kube-system", labels, "active" if held else "succeeded")
            await self.remove(job)
            await self.apply(job)
            if not held:
                self.world.journal("install", "HelmChart", name, None, **where)
                # A Helm upgrade starts a Deployment that someone has scaled to nothing.
                for item in (each for each in items if each["kind"] == "Deployment"):
                    if await self.api.get(path_of(item)):
                        await self.patch(item, {"spec": {"replicas": 1}})

    async def _elastic(self) -> None:
        for program in (self._cloud_controller, self._autoscaler):
            values, items = self._installed.get(program.chart, ({}, []))
            if items and (live := await self.api.get(path_of(items[0]))):
                await program.run(values, live)

    async def _settings(self) -> None:
        """The settings Job is the one pod whose command really runs."""
        found = {
            kind: await self.items(version, kind, "kube-system", labelSelector=SETTINGS)
            for version, kind in (("batch/v1", "Job"), ("v1", "Pod"))
        }
        started = {pod["metadata"]["labels"][JOB_UID]: pod for pod in found["Pod"]}
        for job in found["Job"]:
            name, template = job["metadata"]["name"], job["spec"]["template"]
            machine = self._running.get(template["spec"]["nodeName"])
            if started.pop(job["metadata"]["uid"], None) or not machine:
                continue
            if state := await jobs.run(self.cluster, self.api, machine, job):
                pod = make("v1", "Pod", "kube-system", f"{name}-{job['metadata']['uid'][:5]}", **template)
                made = await self.api.request("POST", path("v1", "pods", "kube-system"), pod)
                status = {"name": "settings", "image": "", "imageID": "", "ready": False, "restartCount": 0}
                await self.patch(
                    made, {"status": {"containerStatuses": [status | {"state": state}]}}, "/status"
                )
        for orphan in started.values():
            await self.remove(orphan)

    async def _upgrades(self) -> None:
        where = path("apps/v1", "deployments", "system-upgrade", "system-upgrade-controller")
        if not (controller := await self.api.get(where)):
            return
        await self.report(controller, charts.ready("Deployment", 1))
        await self.apply(charts.crd("upgrade.cattle.io/v1", "Plan", "plans"))
        plans = by_name(await self.items("upgrade.cattle.io/v1", "Plan", "system-upgrade"))
        faults, behind = self.world.faults, {}
        if not faults.fail_upgrades:
            for job in await self.items("batch/v1", "Job", "system-upgrade", labelSelector=PLAN):
                await self.remove(job)
        for name, plan in plans.items():
            chosen = selector(plan["spec"].get("nodeSelector", {}))
            nodes = by_name(await self.items("v1", "Node", labelSelector=chosen))
            versions = {key: node["status"]["nodeInfo"]["kubeletVersion"] for key, node in nodes.items()}
            behind[name] = [key for key, version in versions.items() if version != plan["spec"]["version"]]
        for name, plan in plans.items():
            after, version = plan["spec"].get("prepare", {}).get("args", [None])[-1], plan["spec"]["version"]
            machine = self._running.get(behind[name][0]) if behind[name] else None
            waits = faults.stall_upgrades or (after and behind.get(after, True))
            if not machine or machine["version"] == version or waits:
                continue
            if faults.fail_upgrades:
                labels = {PLAN: name, "upgrade.cattle.io/node": machine["name"]}
                labels["upgrade.cattle.io/version"] = version.replace("+", "-")
                job = charts.job(f"apply-{name}-on-{machine['id']}", "system-upgrade", labels, "failed")
                if not await self.items("batch/v1", "Job", "system-upgrade", labelSelector=PLAN):
                    self._applied.pop(path_of(job), None)  # The controller makes a deleted job again.
                await self.apply(job)
            else:
                self.world.note(machine, version=version, started=None)
                self.cluster.restarts += machine["role"] == "server"
                self.world.journal("upgrade", "Node", machine["name"], plan=name, version=version)
                return

    async def _deletions(self) -> None:
        for pod in await self.items("v1", "Pod"):
            if "deletionTimestamp" in pod["metadata"] and pod["spec"].get("nodeName") in self._running:
                await self.remove(pod)
        for namespace in await self.items("v1", "Namespace", fieldSelector="status.phase=Terminating"):
            for version, kinds in assets.table("objects")["namespaced"].items():
                for kind in kinds:
                    for item in await self.items(version, kind, namespace["metadata"]["name"]):
                        await self.remove(item)
            # A Service stays until the cloud controller has deleted its load balancer.
            if await self.items("v1", "Service", namespace["metadata"]["name"]):
                continue
            # Unlike other kinds, a Namespace gets this finalizer even when no garbage collector runs.
            metadata = namespace["metadata"]
            metadata["finalizers"] = [f for f in metadata.get("finalizers", ()) if f != "foregroundDeletion"]
            await self.api.request("PUT", f"{path_of(namespace)}/finalize", namespace | {"spec": {}})

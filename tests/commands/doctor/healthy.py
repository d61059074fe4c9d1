"""A region in which all is well, for tests to spoil."""

import base64
import json
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sovereign import plan as planning
from sovereign.commands.doctor import flux, peers, settings
from sovereign.commands.doctor import seen as asked
from sovereign.commands.doctor.checks import judge
from sovereign.commands.doctor.seen import Evidence, MeshStatus
from sovereign.config import SovereignConfig
from sovereign.live.s3 import Snapshot
from sovereign.observed.stack import RegionState
from sovereign.plan import labels
from sovereign.render import addons
from sovereign.render.addons import controller
from sovereign.render.inputs import stand_in
from sovereign.render.kube import DEFAULT_CLASS, FIELD_MANAGER
from tests.live.loopback import Answer

NOW = datetime(2030, 5, 15, 13, 0, tzinfo=UTC)
KEY = ec.generate_private_key(ec.SECP256R1())
READY = {"type": "Ready", "status": "True"}
TOKEN = "agent-token"
SETTINGS = {
    "fqdn": "a.example.com",
    "clusterMeshName": "a-fsn",
    "clusterMeshId": 1,
    "gitops": {"url": "https://git.example.com/fleet", "substitute": {"TEAM": "core"}},
    "regions": [{"location": "fsn1", "workers": {"count": 1}}, {"location": "hel1"}],
}


def backups(endpoint="http://127.0.0.1:1", **snapshots):
    store = {"endpoint": endpoint, "accessKey": "access", "secretKey": "secret", "buckets": {"etcd": {}}}
    return {"objectStorage": store, "etcdSnapshots": {"bucket": "etcd", **snapshots}}


def plan(**changes):
    return planning.of(SovereignConfig.model_validate(SETTINGS | changes))


def encoded(data):
    return base64.b64encode(data).decode()


def certificate(days):
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    builder = x509.CertificateBuilder(
        name, name, KEY.public_key(), 1, NOW - timedelta(days=3000), NOW + timedelta(days=days)
    )
    return encoded(builder.sign(KEY, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))


def kubeconfig(server="http://127.0.0.1:1", admin_days=300):
    key = KEY.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    sections = {
        "context": {"cluster": "cp1", "user": "cp1"},
        "cluster": {"server": server, "certificate-authority-data": certificate(3000)},
        "user": {"client-certificate-data": certificate(admin_days), "client-key-data": encoded(key)},
    }
    return json.dumps({f"{kind}s": [{"name": "cp1", kind: body}] for kind, body in sections.items()})


def item(title, age=timedelta(days=1), annotations=None, **fields):
    namespace, _, name = title.rpartition("/")
    metadata = {"name": name, "creationTimestamp": (NOW - age).isoformat(), "generation": 1}
    metadata |= {"namespace": namespace} if namespace else {}
    return {"metadata": metadata | ({"annotations": annotations} if annotations else {}), **fields}


def node(name, version, **more):
    return item(name, status={"conditions": [dict(READY)], "nodeInfo": {"kubeletVersion": version}}, **more)


def reconciled(title, spec, **ready):
    return item(title, spec=spec, status={"observedGeneration": 1, "conditions": [READY | ready]})


def pod(name, node, *containers):
    spec = {"nodeName": node, "containers": [{"name": each} for each in containers]}
    return item(f"kube-system/{name}", spec=spec, status={"phase": "Running"})


def connections(region):
    config = {"required": True, "retrieved": True}
    return [{"name": p.mesh_name, "connected": True, "ready": True, "config": config} for p in region.peers]


def evidence(region):
    material, available = stand_in(region), {"availableReplicas": 1}
    manifests = addons.render(region, material)
    bodies = [manifest.body for manifest in manifests]
    identity = {"cluster-name": region.mesh_name or "default", "cluster-id": str(region.mesh_id)}
    answers = {query: [] for query in (*asked.QUERIES, asked.hidden_variables("bootstrap-kit"))} | {
        asked.BOOT: [item("kube-system/sovereign-boot", data={"stage": "finished", "state": "done"})],
        asked.NODES: [node(server.name, region.k3s_version) for server in region.servers],
        asked.CLASSES: [
            item(
                region.storage, annotations={DEFAULT_CLASS: "true"}, volumeBindingMode="WaitForFirstConsumer"
            ),
            item("fast", volumeBindingMode="Immediate"),
        ],
        asked.CILIUM: [item("kube-system/cilium-config", data=identity)],
        asked.MESH_API: [item("kube-system/clustermesh-apiserver", status=dict(available))],
        asked.FLUX_CONTROLLERS: [item(f"flux-system/{c}", status=dict(available)) for c in flux.CONTROLLERS],
        asked.SCHEDULER: [item("kube-system/kube-scheduler")],
        asked.SNAPSHOT_KEYS: [item("kube-system/sovereign-etcd-snapshots")],
        asked.CILIUM_PODS: [
            pod("mesh", region.servers[0].name, "etcd", "apiserver", peers.CACHE),
            *(pod(f"cilium-{i}", server.name, peers.AGENT) for i, server in enumerate(region.servers)),
        ],
    }
    digests = settings.digests(region, TOKEN)
    for server, body in zip(region.servers, answers[asked.NODES], strict=True):
        body["metadata"]["labels"] = dict(digests[server.pool.name])
    mesh = [MeshStatus(peers.AGENT, "node", {each["name"]: each for each in connections(region)})]
    for _, condition, _ in addons.conditions(manifests):
        answers[asked.for_condition(condition)] = [item(condition.source.name, status={"readyReplicas": 1})]
    if region.cloud_controller:
        chart = item(f"kube-system/{controller.CHART}")
        chart["metadata"]["managedFields"] = [{"manager": FIELD_MANAGER}]
        answers[asked.for_object(controller.ADDON.installed)] = [chart]
    for query in (asked.REPOSITORIES, asked.KUSTOMIZATIONS):
        answers[query] = [reconciled(asked.name(b), b["spec"]) for b in bodies if b["kind"] == query.kind]
    state = RegionState(
        region.name,
        region.slot,
        kubeconfig(),
        dict(material.public_ips),
        material.load_balancer_ip,
        ("a", "s"),
        agent_token=TOKEN,
    )
    snapshots = [Snapshot("newest", NOW - timedelta(hours=1))]
    return Evidence(region, "prod", NOW, state, None, answers, snapshots, mesh=mesh, digests=digests)


def region(**settings):
    return evidence(plan(**settings).regions[0])


def amiss(seen):
    return [(f.check, f.status, f.message) for f in judge(seen) if f.status != "ok"]


def server(id, name, region="fsn1", **changes):
    return {
        "id": id,
        "name": name,
        "labels": {labels.REGION: region, labels.SERVER: name},
        "status": "running",
        "server_type": {"name": "cpx22"},
        "location": {"name": region},
        "primary_disk_size": 80,
        "public_net": {"ipv4": None},
        "private_net": [{"network": 1}],
        "protection": {"delete": False},
    } | changes


REFUSAL = Answer(401, json.dumps({"error": {"code": "unauthorized", "message": "unable to authenticate"}}))

"""A region in which all is well, for tests to spoil."""

import base64
import gzip
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sovereign import plan as planning
from sovereign.commands.doctor import checks, flux, settings
from sovereign.commands.doctor.evidence import Evidence
from sovereign.config import SovereignConfig
from sovereign.live.kube import mesh as cilium
from sovereign.live.kube import probe
from sovereign.live.s3 import Snapshot
from sovereign.observed import queries
from sovereign.observed.cluster import MeshStatus
from sovereign.observed.objects import name
from sovereign.observed.project import ObservedProject
from sovereign.observed.stack import RegionState
from sovereign.plan import labels
from sovereign.render import addons
from sovereign.render.addons import controller
from sovereign.render.inputs import stand_in
from sovereign.render.kube import DEFAULT_CLASS, FIELD_MANAGER

NOW = datetime(2030, 5, 15, 13, 0, tzinfo=UTC)
KEY = ec.generate_private_key(ec.SECP256R1())
READY = {"type": "Ready", "status": "True"}
TOKEN = "agent-token"
RELEASE = {"version": 1, "chart": {"metadata": {"version": "1.0.0"}}}
HELM_RECORD = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(RELEASE).encode()))).decode()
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
    answers = {query: [] for query in (*queries.for_doctor(), queries.hidden_variables("bootstrap-kit"))} | {
        queries.BOOT: [item("kube-system/sovereign-boot", data={"stage": "finished", "state": "done"})],
        queries.NODES: [node(server.name, region.k3s_version) for server in region.servers],
        queries.CLASSES: [
            item(
                region.storage, annotations={DEFAULT_CLASS: "true"}, volumeBindingMode="WaitForFirstConsumer"
            ),
            item("fast", volumeBindingMode="Immediate"),
        ],
        queries.CILIUM: [item("kube-system/cilium-config", data=identity)],
        queries.MESH_API: [item("kube-system/clustermesh-apiserver", status=dict(available))],
        queries.FLUX_CONTROLLERS: [
            item(f"flux-system/{c}", status=dict(available)) for c in flux.CONTROLLERS
        ],
        queries.SCHEDULER: [item("kube-system/kube-scheduler")],
        queries.SNAPSHOT_KEYS: [item("kube-system/sovereign-etcd-snapshots")],
        queries.CILIUM_PODS: [
            pod("mesh", region.servers[0].name, "etcd", "apiserver", cilium.CACHE),
            *(pod(f"cilium-{i}", server.name, cilium.AGENT) for i, server in enumerate(region.servers)),
        ],
    }
    digests = settings.digests(region, TOKEN)
    for server, body in zip(region.servers, answers[queries.NODES], strict=True):
        body["metadata"]["labels"] = dict(digests[server.pool.name])
    mesh = [MeshStatus(cilium.AGENT, "node", {each["name"]: each for each in connections(region)})]
    for _, condition, _ in addons.conditions(manifests):
        answers[queries.for_condition(condition)] = [
            item(condition.source.name, status={"readyReplicas": 1}, data={"release": HELM_RECORD})
        ]
    if region.cloud_controller:
        chart = item(f"kube-system/{controller.CHART}")
        chart["metadata"]["managedFields"] = [{"manager": FIELD_MANAGER}]
        answers[queries.for_object(controller.ADDON.installed)] = [chart]
    for query in (queries.REPOSITORIES, queries.KUSTOMIZATIONS):
        answers[query] = [reconciled(name(b), b["spec"]) for b in bodies if b["kind"] == query.kind]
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
    cluster = probe.cluster_of(answers)
    return Evidence(region, plan(), "prod", NOW, state, cluster, None, snapshots, mesh, digests)


def judge(seen):
    """Tests spoil the cluster's objects in place, so the cluster is read from them again."""
    return checks.judge(
        seen if seen.unreachable else replace(seen, cluster=probe.cluster_of(seen.cluster.answers))
    )


def with_servers(seen, servers):
    owned = (replace(each, labels={labels.OWNER: "ours", **each.labels}) for each in servers)
    return replace(seen, project=ObservedProject("ours", "ours", tuple(owned)))


def region(**settings):
    return evidence(plan(**settings).regions[0])


def amiss(seen):
    return [(f.check, f.status, f.message) for f in judge(seen) if f.status != "ok"]

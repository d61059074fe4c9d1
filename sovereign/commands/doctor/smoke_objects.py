"""What the smoke test puts into a cluster. It is all in one namespace, whose name every region shares."""

from collections.abc import Iterable

from sovereign import pins
from sovereign.observed import queries
from sovereign.plan import RegionPlan
from sovereign.render.kube import Object, make

ACCOUNT = "smoke"
BALANCED = "balanced"
NOBODY = 65534
PORT = 8080


def page(namespace: str, region: RegionPlan) -> str:
    """Differs by run and by region, so that no other answer passes for it."""
    return f"{namespace}:{region.slot}:end"


def host(namespace: str, region: RegionPlan) -> str:
    return f"{namespace}.{region.sovereign.fqdn}"


def service(region: RegionPlan) -> str:
    return f"slot-{region.slot}"


def common(namespace: str, region: RegionPlan) -> list[Object]:
    metadata = {
        "labels": {queries.SMOKE_LABEL: "true"},
        "annotations": {"clustermesh.cilium.io/global": "true"},
    }
    script = f'echo "$PAGE" >/data/index.html && exec httpd -f -p {PORT} -h /data'
    web = _container("web", script, PAGE=page(namespace, region))
    web["readinessProbe"] = {"tcpSocket": {"port": PORT}, "periodSeconds": 2}
    return [
        make("v1", "Namespace", None, namespace, metadata=metadata),
        # The default account appears only some time after its namespace.
        make("v1", "ServiceAccount", namespace, ACCOUNT),
        _pod(namespace, service(region), [web], {"emptyDir": {}}),
        _service(namespace, region),
    ]


def volume(namespace: str) -> list[Object]:
    """The claim names no class, like a kit's."""
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    writer = _container("volume", "echo kept >/data/file && sync && grep -q kept /data/file")
    return [
        make("v1", "PersistentVolumeClaim", namespace, "volume", spec=spec),
        _pod(namespace, "volume", [writer], {"persistentVolumeClaim": {"claimName": "volume"}}),
    ]


def ingress(namespace: str, region: RegionPlan) -> Object:
    backend = {"service": {"name": service(region), "port": {"number": 80}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    spec = {
        "ingressClassName": "cilium",
        "rules": [{"host": host(namespace, region), "http": {"paths": paths}}],
    }
    return make("networking.k8s.io/v1", "Ingress", namespace, "web", spec=spec)


def balancer(namespace: str, region: RegionPlan) -> Object:
    """It has no annotation, since a user's Service should need none."""
    return make("v1", "Service", namespace, BALANCED, spec=_ports(region) | {"type": "LoadBalancer"})


def mesh(namespace: str, peers: Iterable[RegionPlan]) -> list[Object]:
    """A peer's service has no backend here, so only the mesh can answer. Each container calls one."""
    script = 'until timeout 5 wget -qO- "$URL" | grep -qF "$PAGE"; do sleep 2; done'
    peers = list(peers)
    callers = [
        _container(service(peer), script, URL=f"http://{service(peer)}/", PAGE=page(namespace, peer))
        for peer in peers
    ]
    return [
        *(_service(namespace, peer) for peer in peers),
        _pod(namespace, "mesh", callers, {"emptyDir": {}}),
    ]


def _ports(region: RegionPlan) -> Object:
    return {"selector": {"app": service(region)}, "ports": [{"port": 80, "targetPort": PORT}]}


def _service(namespace: str, region: RegionPlan) -> Object:
    metadata = {"annotations": {"service.cilium.io/global": "true"}}
    return make("v1", "Service", namespace, service(region), metadata=metadata, spec=_ports(region))


def _container(name: str, script: str, **env: str) -> Object:
    return {
        "name": name,
        "image": pins.BUSYBOX_IMAGE,
        "command": ["sh", "-c", script],
        "env": [{"name": key, "value": value} for key, value in env.items()],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }


def _pod(namespace: str, name: str, containers: list[Object], data: Object) -> Object:
    spec = {
        "restartPolicy": "Never",
        "serviceAccountName": ACCOUNT,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        # What the `restricted` Pod Security Standard asks for, in case the kit enforces it.
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": NOBODY,
            "fsGroup": NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": containers,
        "volumes": [{"name": "data", **data}],
    }
    return make("v1", "Pod", namespace, name, metadata={"labels": {"app": name}}, spec=spec)

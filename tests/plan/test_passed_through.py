import pytest

from sovereign.errors import ConfigError
from tests.plan.support import GIT, SECURE, load, places
from tests.render.support import render

OIDC = {"issuerUrl": "https://id.example.org", "clientId": "kubernetes"}
STORE = {"region": "fsn1", "accessKey": SECURE, "secretKey": SECURE, "buckets": {"etcd": {}}}


def flag(name, role="server", **more):
    return lambda value: {"k3s": {role: {name: value}}, **more}


def flags(value):
    return {"k3s": {"all": value}}


def cilium(values):
    return {"cilium": {"values": values}}


def flux(values):
    return {"flux": {"values": values}}


def cron(schedule):
    return {"objectStorage": STORE, "etcdSnapshots": {"bucket": "etcd", "schedule": schedule}}


def login(host):
    mirrors = {"quay.io": {"endpoints": ["https://mirror.example.org:5000"]}}
    return {"registries": {"mirrors": mirrors, "logins": {host: {"username": "a", "password": SECURE}}}}


# Each row has the settings, a faulty value, its corrected twin, and words of the message.
REFUSED = [
    (flag("node-label"), "a=b,node-role.kubernetes.io/db=true", "a=b,role=db", "may not set"),
    (flag("kubelet-arg"), ["--node-labels=a=b c"], ["max-pods=50"], "not a label"),
    (flag("secrets-encryption"), "yes", True, "true or false"),
    (flag("egress-selector-mode"), "off", "disabled", "not a choice"),
    (flag("kube-apiserver-arg"), "service-node-port-range=1-99", "service-node-port-range=1-32767", "30080"),
    (flag("kube-apiserver-arg", oidc=OIDC), "authentication-config=/a", "oidc-ca-file=/a", "sovereign:oidc"),
    (cilium, {"extraConfig": {"bpf-lb-mode": "dsr"}}, {"extraConfig": {"bpf-lb-mode": "snat"}}, "VXLAN"),
    (cilium, {"extraArgs": ["--auto-direct-node-routes"]}, {"extraArgs": ["--debug"]}, "VXLAN"),
    (cilium, {"bpf": {"lbModeAnnotation": True}}, {"bpf": {"lbModeAnnotation": False}}, "VXLAN"),
    (flux, {"sourceController": {"create": False}}, {"sourceWatcher": {"create": False}}, "clones"),
    (lambda text: {"gitops": GIT | {"substitute": {"A": text}}}, "a\x7f", "żółw", "U+007F"),
    (lambda url: {"gitops": {"url": url}}, "git@a.org:7999/b", GIT["url"], "ssh://git@a.org:7999/b"),
    (
        lambda taint: {"regions": [{"location": "fsn1", "workers": {"count": 0, "taints": [taint]}}]},
        "node.kubernetes.io/unreachable:NoSchedule",
        "node.kubernetes.io/role=egress:NoSchedule",
        "cluster itself",
    ),
]
WARNED = [
    (flags, {"kublet-arg": "v=1"}, {"kubelet-arg": "v=1"}, "mean kubelet-arg?"),
    (flag("selinux", "agent"), "yes", True, "true or false"),
    (flag("secrets-encryption-provider"), "aesgcm", "secretbox", "not a choice"),
    (flag("kubelet-arg"), "hostname-override=a", "v=1", "node-name"),
    (flag("node-label"), "sovereign/pool=a", "pool=a", "cluster itself"),
    (flag("resolv-conf"), "/etc/resolv.conf", "/etc/mine.conf", "cannot reach"),
    (flag("tls-san"), "a.org,https://b.org", "a.org,2001:db8::1", "no scheme"),
    (flag("disable"), "traefik,metric-server", "traefik,metrics-server", "mean metrics-server?"),
    (flag("etcd-disable-snapshots", **cron("0 3 * * *")), True, False, "sovereign:etcdSnapshots"),
    (flag("etcd-snapshot-schedule-cron"), "@every 1m", "@every 6h", "every minute"),
    (cron, "* */5 * * *", "0 */5 * * *", "28 minutes"),
    (cron, "0 0 * * 7", "0 0 * * 0", "Sunday is 0"),
    (cron, "0 0 30 2 *", "0 0 29 2 *", "no snapshots"),
    (cilium, {"hubble": {"realy": {}}}, {"hubble": {"relay": {}}}, "mean relay?"),
    (cilium, {"hubble.enabled": True}, {"podLabels": {"enable": "a"}}, "Nest"),
    (cilium, {"ipv6": {"enabled": True}}, {"ipv6": {"enabled": False}}, "IPv6"),
    (cilium, {"extraConfig": {"cluster-id": 3}}, {"extraConfig": {"ipam": "kubernetes"}}, "identity"),
    (
        lambda create: flux({"sourceController": {"create": create}, "extraObjects": [{"kind": "List"}]}),
        False,
        True,
        "clones",
    ),
    (flux, {"loglevel": "info"}, {"logLevel": "info"}, "mean logLevel?"),
    (flux, {"clusterDomain": "a.internal"}, {"clusterDomain": "cluster.local"}, "cluster's domain"),
    (lambda image: {"image": image}, "rocky-9", "123456", "Ubuntu"),
    (login, "quay.io", "mirror.example.org:5000", "has no login"),
    (login, "mirror.example.org", "ghcr.io", "mean mirror.example.org:5000?"),
]


@pytest.mark.parametrize(("given", "faulty", "twin", "said"), REFUSED)
def test_what_cannot_start_is_refused(tmp_path, given, faulty, twin, said):
    with pytest.raises(ConfigError) as caught:
        load(tmp_path, **given(faulty))
    assert len(caught.value.problems) == 1
    assert said in str(caught.value)
    assert places(load(tmp_path, **given(twin)).warnings) == []


@pytest.mark.parametrize(("given", "faulty", "twin", "said"), WARNED)
def test_a_probable_slip_draws_one_warning(tmp_path, given, faulty, twin, said):
    (warning,) = load(tmp_path, **given(faulty)).warnings
    assert said in f"{warning.cause} {warning.fix}"
    assert places(load(tmp_path, **given(twin)).warnings) == []


@pytest.mark.parametrize("role", ["server", "agent"])
def test_a_misspelt_server_flag_is_recognised_in_either_role(tmp_path, role):
    (warning,) = load(tmp_path, **flag("secret-encryption", role)(True)).warnings
    assert "mean secrets-encryption?" in f"{warning.cause} {warning.fix}"


@pytest.mark.parametrize("domain", ["corp.internal", None])
def test_the_clusters_domain_reaches_flux_and_cilium(domain):
    made = render(k3s={"server": {"cluster-domain": domain} if domain else {}})
    assert made.values("flux").get("clusterDomain") == domain
    assert made.values("cilium").get("hubble") == (domain and {"peerService": {"clusterDomain": domain}})


ANNOTATED = {"bpf": {"lbModeAnnotation": True}}
IPIP = {"loadBalancer": {"dsrDispatch": "ipip"}}
DSR = {"loadBalancer": {"mode": "dsr", "dsrDispatch": "geneve"}}


@pytest.mark.parametrize(
    ("version", "values", "warnings"),
    [
        ("1.20.3", ANNOTATED | IPIP, 0),
        ("1.20.3", ANNOTATED | {"extraArgs": ["--bpf-lb-dsr-dispatch=ipip"]}, 0),
        ("1.19.1", ANNOTATED | IPIP, 1),
        ("1.16.5", ANNOTATED, 1),
        ("1.20.3", DSR | {"extraConfig": {"tunnel-protocol": "geneve"}}, 1),
        ("1.20.3", {"extraArgs": ["--bpf-lb-mode=snat"], "extraConfig": {"bpf-lb-mode": "dsr"}}, 0),
        ("1.20.3", {"extraArgs": ["--auto-direct-node-routes=0"]}, 0),
    ],
)
def test_an_option_with_which_cilium_may_start_is_not_refused(tmp_path, version, values, warnings):
    assert len(load(tmp_path, cilium={"version": version, "values": values}).warnings) == warnings


WORKERS = [{"location": "fsn1", "workers": {"count": 1}}]
RANGES = ["service-node-port-range=1-99", "service-node-port-range=1-32767"]


@pytest.mark.parametrize(
    "k3s",
    [
        {"agent": {"supervisor-metrics": "on"}},
        {"all": {"selinux": "on"}, "server": {"selinux": True}, "agent": {"selinux": False}},
        {"server": {"kube-apiserver-arg": RANGES}},
    ],
)
def test_a_bad_k3s_value_that_no_node_acts_on_is_not_refused(tmp_path, k3s):
    assert load(tmp_path, k3s=k3s, regions=WORKERS).warnings


def test_a_bad_k3s_value_that_only_workers_act_on_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="true or false"):
        load(tmp_path, k3s={"all": {"selinux": "on"}, "server": {"selinux": True}}, regions=WORKERS)

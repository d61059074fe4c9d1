import base64
import hashlib
import random
import shlex

import pytest

from sovereign import pins, plan
from sovereign.config import Secret
from sovereign.render import k3s, size, userdata
from sovereign.render.inputs import ClusterHistory, stand_in
from tests.render.support import HA, MESH, SETTINGS, SNAPSHOTS, Rendered, load, render
from tests.review.world import plan_of, stack
from tests.support import ROOT

STACKS = sorted((ROOT / "stacks").glob("Pulumi.*.yaml"))


def boot_env(rendered, server):
    return dict(word.split("=", 1) for word in shlex.split(rendered.files(server)["/etc/sovereign/boot.env"]))


def holders(rendered, secret):
    """The servers that are given it, as text or as base64. Any whole line of a PEM betrays it."""
    marks = (max(secret.splitlines(), key=len), base64.b64encode(secret.encode()).decode())
    return [server for server in rendered.servers if any(mark in rendered.text(server) for mark in marks)]


@pytest.mark.parametrize(
    ("region", "settings", "version"),
    [
        ({}, {}, pins.K3S),
        ({}, {"k3sVersion": "v1.35.0+k3s3"}, "v1.35.0+k3s3"),
        ({"k3sVersion": "v1.34.8+k3s1"}, {"k3sVersion": "v1.35.0+k3s3"}, "v1.34.8+k3s1"),
        ({}, {"history": ClusterHistory(founded=True, k3s_version="v1.35.5+k3s1")}, "v1.35.5+k3s1"),
    ],
    ids=["default", "stack", "region", "never ahead of the servers"],
)
def test_every_server_installs_the_pin(region, settings, version):
    rendered = render(HA | region, **settings)
    assert {boot_env(rendered, server)["K3S_VERSION"] for server in rendered.servers} == {version}


@pytest.mark.parametrize("cilium", [{}, {"helmRelease": {"name": "cilium"}}], ids=["ours", "the kit's"])
@pytest.mark.parametrize(
    "git",
    [{"token": "the-git-token"}, {"url": "ssh://git@h/r", "sshKey": "a PRIVATE KEY", "knownHosts": "h"}],
)
def test_what_travels_in_secrets_is_in_no_user_data(git, cilium):
    rendered = render(
        HA | {"restore": {"snapshot": "long-ago"}},
        {"location": "hel1"},
        gitops=git | {"sopsAgeKey": "AGE-SECRET-KEY-1", "substitute": {"HIDDEN": Secret("the-variable")}},
        secrets=[{"name": "own", "data": {"given": "the-entry", "made": {"generate": 32}}}],
        storage="hcloud-volumes",
        cilium=cilium,
        **MESH,
        **SNAPSHOTS,
    )
    material = rendered.material
    delivered = "".join(v for body in rendered.all("Secret").values() for v in body["stringData"].values())
    for secret in (
        git.get("token") or git["sshKey"],
        *("AGE-SECRET-KEY-1", "the-variable", "the-entry", "generated-flux-system/own/made"),
        *("the-s3-access-key", "the-s3-secret-key", material.hcloud_token, material.mesh_ca.key),
    ):
        assert secret in delivered or base64.b64encode(secret.encode()).decode() in delivered
        assert holders(rendered, secret) == []


@pytest.mark.parametrize(
    ("history", "ca_keys", "s3_keys"),
    [
        (ClusterHistory(), ["cp1"], []),
        (ClusterHistory(founded=True), [], []),
        (ClusterHistory(founded=True, restoring=True), ["cp1"], ["cp1"]),
    ],
)
def test_each_server_holds_only_the_keys_that_it_needs(history, ca_keys, s3_keys):
    rendered = render(HA | {"restore": {"snapshot": "one"}}, history=history, **SNAPSHOTS)
    material = rendered.material
    assert holders(rendered, material.server_ca.key) == holders(rendered, material.client_ca.key) == ca_keys
    assert holders(rendered, "the-s3-secret-key") == s3_keys
    assert holders(rendered, material.server_token) == ["cp1", "cp2", "cp3"]


def test_only_root_can_read_a_file_that_holds_a_key():
    rendered = render(
        HA | {"restore": {"snapshot": "one"}}, history=ClusterHistory(restoring=True), **SETTINGS
    )
    marks = ("STAND-IN KEY", rendered.material.agent_token, "mirror-password", "the-s3-secret-key")
    files = [f for f in load(rendered.text("cp1"))["write_files"] if any(m in f["content"] for m in marks)]
    assert [file["permissions"] for file in files] == ["0600"] * 5


def test_tokens_pin_the_exact_bytes_of_the_server_ca():
    rendered = render(HA)
    trust = (
        f"K10{hashlib.sha256(rendered.files('cp1')['/etc/sovereign/ca/server-ca.crt'].encode()).hexdigest()}"
    )
    assert rendered.k3s("cp2")["token"] == f"{trust}::server:{rendered.material.server_token}"
    assert rendered.k3s("w1")["token"] == f"{trust}::node:{rendered.k3s('cp1')['agent-token']}"


def test_all_servers_agree_and_certify_every_address_of_the_kubeconfig():
    rendered = render(HA, {"location": "hel1"})
    assert rendered.k3s("cp1") == rendered.k3s("cp2") == rendered.k3s("cp3")
    material = rendered.material
    kubeconfig = load(k3s.kubeconfig(material.public_ips, material.server_ca.certificate, material.client_ca))
    hosts = {
        c["cluster"]["server"].removeprefix("https://").removesuffix(":6443") for c in kubeconfig["clusters"]
    }
    assert len(hosts) == len(kubeconfig["contexts"]) == 3
    assert hosts | set(boot_env(rendered, "w1")["JOIN_ADDRESSES"].split()) <= set(
        rendered.k3s("cp1")["tls-san"]
    )


def test_a_rebuilt_control_plane_server_has_its_old_node_password():
    first, later = (
        [render(HA, history=history).files(f"cp{n}")["/etc/rancher/node/password"] for n in (1, 2, 3)]
        for history in (ClusterHistory(), ClusterHistory(founded=True))
    )
    assert first == later
    assert len(set(first)) == 3


def test_extra_settings_add_to_ours_on_the_roles_that_know_them():
    rendered = render(HA, **SETTINGS)
    server, worker = rendered.k3s("cp1"), rendered.k3s("w1")
    assert server["disable"] == ["traefik", "servicelb", "metrics-server"]
    assert "oidc-issuer-url=https://id.example.org" in server["kube-apiserver-arg"]
    assert server["kubelet-arg"] == worker["kubelet-arg"] == ["max-pods=200"]
    assert worker.keys() == {"token", "node-label", "resolv-conf", "kubelet-arg"}
    assert ["/opt/note" in rendered.files(name) for name in ("cp1", "w1")] == [False, True]
    for name in rendered.servers:
        assert load(rendered.files(name)["/etc/rancher/k3s/registries.yaml"]) == {
            "mirrors": {
                "docker.io": {"endpoint": ["https://mirror.example.org"], "rewrite": {"(.*)": "hub/$1"}}
            },
            "configs": {"mirror.example.org": {"auth": {"username": "robot", "password": "mirror-password"}}},
        }


def test_snapshots_take_their_bucket_from_the_secret_alone():
    rendered = render(**SNAPSHOTS)
    # k3s ignores the Secret when any other etcd-s3 flag is set.
    flags = {flag: value for flag, value in rendered.k3s("cp1").items() if flag.startswith("etcd-s3")}
    assert flags.keys() == {"etcd-s3", "etcd-s3-config-secret"}
    secret = rendered.all("Secret")[flags["etcd-s3-config-secret"]]
    assert secret["metadata"]["namespace"] == "kube-system"
    assert secret["stringData"]["etcd-s3-folder"] == "t.example.org/fsn1"


def test_the_kubelet_gets_a_pools_taints_and_only_the_labels_that_it_may_set():
    labels = {"tier": "db", "node-role.kubernetes.io/db": "true"}
    settings = render(HA | {"pools": {"db": {"labels": labels, "taints": ["d=db:NoSchedule"]}}}).k3s("db1")
    assert settings["node-taint"] == ["d=db:NoSchedule"]
    assert [label for label in settings["node-label"] if label.partition("=")[0] in labels] == ["tier=db"]


@pytest.mark.parametrize("wanted", [True, False])
def test_fail2ban_and_upgrades_are_optional(wanted):
    rendered = render(HA, fail2ban=wanted, securityUpgrades=wanted)
    for server in ("cp1", "w1"):
        packages = rendered.files(server)["/etc/sovereign/packages"].split()
        assert ("fail2ban" in packages, "unattended-upgrades" in packages) == (wanted, wanted)
        assert ("Automatic-Reboot" in rendered.files(server)["/etc/apt/apt.conf.d/90sovereign"]) == wanted


@pytest.mark.parametrize("content", ["", "\n", "blank lines follow\n\n\n", " indented\n---\n...\n"])
def test_the_last_file_cannot_end_the_cloud_config_early(content):
    rendered = render(fail2ban=False, nodeFiles=[{"path": "/opt/note", "content": content}])
    assert rendered.files("cp1")["/opt/note"] == content
    assert load(rendered.text("cp1"))["runcmd"]


@pytest.mark.parametrize("stack", STACKS, ids=lambda path: path.name)
def test_every_example_packs_into_16_kib(stack):
    for region in plan.load(stack).built:
        packed = userdata.packed(Rendered(region, stand_in(region)).cloud_configs)
        assert max(map(len, packed.values())) <= 16 * 1024


def test_user_data_beyond_hetzners_limit_is_refused_by_the_servers_name():
    noise = base64.b64encode(random.Random(0).randbytes(30_000)).decode()
    small, large = (
        plan_of(stack(HA, nodeFiles=[{"path": "/opt/blob", "content": content, "role": "worker"}]))
        for content in ("x" * 40_000, noise)
    )
    assert size.measure(small)[1] == []
    (problem,) = size.measure(large)[1]
    assert large.primary.workers[0].name in problem.cause


def test_packing_leaves_out_the_time():
    assert base64.b64decode(userdata.pack("#cloud-config\n"))[4:8] == bytes(4)


def test_a_pools_user_data_is_rendered_and_packed_once():
    rendered = render(HA | {"workers": {"count": 60}, "pools": {"db": {"count": 30}}})
    for texts in (rendered.cloud_configs, userdata.packed(rendered.cloud_configs)):
        assert (len(texts), len({id(text) for text in texts.values()})) == (93, 3 + 2)


def test_an_autoscaler_gets_the_worker_pools_cloud_config():
    rendered = render(HA, secrets=[{"name": "cloud", "data": {"init": {"from": "workerCloudInit"}}}])
    assert base64.b64decode(rendered.all("Secret")["cloud"]["stringData"]["init"]).decode() == rendered.text(
        "w1"
    )

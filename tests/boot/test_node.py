import re

import pytest

from sovereign import pins
from sovereign.render.inputs import ClusterHistory
from sovereign.render.node_job import ENCRYPTION_FLAG
from tests.boot.machine import PRIVATE_LINK, PUBLIC, sha256
from tests.render.support import HA, MESH, SNAPSHOTS, load

SERVER = "/var/lib/rancher/k3s/server"
SETTINGS = "/etc/rancher/k3s/config.yaml.d/50-node.yaml"
RESTORE = {"history": ClusterHistory(founded=True, restoring=True), **SNAPSHOTS}
LOST = HA | {"restore": {"snapshot": "etcd-snapshot-1"}}


def settings(machine):
    return load(machine.read(SETTINGS))


def started(machine):
    calls = machine.calls("systemctl")
    return {call[-1] for call in calls if call[0] in ("enable", "restart") and "k3s" in call[-1]}


def pinged(machine):
    return [call[-1] for call in machine.calls("curl") if call[-1].endswith("/ping")]


def test_the_first_server_founds_with_the_seeded_cas_when_no_peer_answers(boot):
    machine = boot("cp1", HA)
    assert machine.run("node") == 0
    assert pinged(machine) == ["https://10.0.1.3:6443/ping", "https://10.0.1.4:6443/ping"]
    assert settings(machine) == {
        "cluster-init": True,
        "node-ip": "10.0.1.2",
        "node-external-ip": PUBLIC,
        "advertise-address": "10.0.1.2",
        "kubelet-arg+": ["provider-id=hcloud://4711"],
    }
    material = machine.rendered.material
    for name, pair in (("server", material.server_ca), ("client", material.client_ca)):
        assert tuple(machine.read(f"{SERVER}/tls/{name}-ca.{end}") for end in ("crt", "key")) == pair
    assert (machine.root / f"{SERVER[1:]}/tls/server-ca.key").stat().st_mode & 0o077 == 0
    assert not machine.has("/etc/sovereign/ca")
    assert started(machine) == {"k3s"}
    assert machine.status("node") == ("finished", "done", "")


def test_the_first_server_joins_a_living_peer(boot):
    machine = boot("cp1", HA).given(peers="10.0.1.4")
    assert machine.run("node") == 0
    assert settings(machine)["server"] == "https://10.0.1.4:6443"
    assert "cluster-init" not in settings(machine)
    assert not machine.has(f"{SERVER}/tls")


def test_a_first_server_that_began_to_join_never_founds(boot):
    machine = boot("cp1", HA).given(peers="10.0.1.4", k3s_hangs="")
    assert machine.run("node") == 1
    assert machine.given(peers=None, k3s_hangs=None).run("node") == 1
    assert machine.status("node")[:2] == ("join", "failed")
    assert "cluster-init" not in settings(machine)


def test_a_founder_keeps_its_cluster_when_it_tries_again(boot):
    machine = boot("cp1", HA).given(k3s_hangs="")
    assert machine.run("node") == 1
    assert machine.status("node")[:2] == ("k3s", "failed")
    assert "journalctl -u k3s" in machine.status("node")[2]
    assert machine.given(peers="10.0.1.3", k3s_hangs=None).run("node") == 0
    assert "server" not in settings(machine)


@pytest.mark.parametrize(
    ("server", "region", "founded"),
    [("cp1", HA, True), ("cp1", {"location": "fsn1"}, True), ("cp2", HA, False), ("w1", HA, False)],
)
def test_no_other_server_founds_a_cluster(boot, server, region, founded):
    machine = boot(server, region, history=ClusterHistory(founded=founded))
    assert machine.run("node") == 1
    assert machine.status("node")[:2] == ("join", "failed")
    assert machine.status("node")[2].startswith("Waited 100 s for a control-plane server")
    assert not machine.has(SETTINGS)
    assert not started(machine)


def test_a_worker_tries_every_control_plane_address(boot):
    machine = boot("w1", HA).given(peers="10.0.1.4")
    assert machine.run("node") == 0
    assert pinged(machine) == [f"https://10.0.1.{n}:6443/ping" for n in (2, 3, 4)]
    assert settings(machine) == {
        "server": "https://10.0.1.4:6443",
        "node-ip": "10.0.128.5",
        "node-external-ip": PUBLIC,
        "kubelet-arg+": ["provider-id=hcloud://4711"],
    }
    assert started(machine) == {"k3s-agent"}


def test_a_worker_that_an_autoscaler_put_in_another_subnet_joins(boot):
    machine = boot("w1", HA).given(peers="10.0.1.2", private="10.0.129.3")
    assert machine.run("node") == 0
    assert settings(machine)["node-ip"] == "10.0.129.3"


def test_across_zones_the_node_is_public_and_its_api_stays_private(boot):
    machine = boot("cp1", HA, {"location": "ash"}, **MESH)
    assert machine.run("node") == 0
    assert (settings(machine)["node-ip"], settings(machine)["advertise-address"]) == (PUBLIC, "10.0.1.2")


def test_a_late_private_address_is_waited_for(boot):
    machine = boot("cp1").given(late_address=4)
    assert machine.run("node") == 0
    assert machine.lines("late_address") == ["0"]
    assert settings(machine)["node-ip"] == "10.0.1.2"
    assert not machine.calls("networkctl")


@pytest.mark.parametrize("address", [None, "10.0.1.9"])
def test_a_missing_private_address_fails_visibly_and_the_next_attempt_heals(boot, address):
    machine = boot("cp1").given(private=address)
    assert machine.run("node") == 1
    stage, state, error = machine.status("node")
    assert (stage, state, error.strip()) == (
        "network",
        "failed",
        "Waited 200 s for an address in 10.0.1.2/32.",
    )
    assert error in machine.read("/dev/console")
    assert error in machine.read("/dev/tty1"), "Hetzner's web console shows tty1"
    assert ["reboot"] not in machine.calls("systemctl"), "the interface is there"
    assert not machine.calls("curl")
    assert machine.given(private="10.0.1.2").run("node") == 0


def test_a_missing_interface_is_searched_for_and_the_server_reboots_once(boot):
    machine = boot("cp1").given(private=None)
    (machine.root / PRIVATE_LINK[1:]).unlink()
    assert [machine.run("node"), machine.run("node")] == [1, 1]
    assert machine.read("/sys/bus/pci/rescan") == "1\n"
    assert machine.calls("systemctl").count(["reboot"]) == 1


def test_an_interface_that_is_only_late_causes_no_reboot(boot):
    machine = boot("cp1").given(late_address=4)
    (machine.root / PRIVATE_LINK[1:]).unlink()
    assert machine.run("node") == 0
    assert ["reboot"] not in machine.calls("systemctl")


def test_a_k3s_that_does_not_start_shows_its_own_last_lines(boot):
    log = f'time="2026-01-01T00:00:00Z" level=info msg={"x" * 900}\nlevel=fatal msg=unknown flag'
    machine = boot("cp1").given(k3s_hangs="", k3s_log=log)
    assert machine.run("node") == 1
    assert "level=fatal msg=unknown flag" in machine.read("/dev/tty1")


def before_k3s(machine, unit="k3s"):
    lines = machine.read(f"/etc/systemd/system/{unit}.service").splitlines()
    return [line.partition("=")[2].split() for line in lines if line.startswith("ExecStartPre=")]


def rejoin(machine):
    shell, script, *peers = before_k3s(machine)[-1]
    assert (shell, script) == ("/bin/bash", "/etc/sovereign/rejoin.sh")
    return machine.run("rejoin", *peers)


def test_a_founder_that_was_removed_from_etcd_waits_for_a_peer_and_joins_it(boot):
    machine = boot("cp1", HA)
    assert machine.run("node") == 0
    founder = settings(machine)
    machine.write(f"{SERVER}/db/etcd/tombstone", "")
    assert rejoin(machine) == 1
    assert "removed from etcd" in machine.read("/dev/tty1")
    assert rejoin(machine.given(peers="10.0.1.4")) == 0
    del founder["cluster-init"]
    assert settings(machine) == founder | {"server": "https://10.0.1.4:6443"}


def test_a_member_of_etcd_starts_with_no_peer(boot):
    machine = boot("cp1", HA)
    assert rejoin(machine) == 0
    assert machine.lines("calls") == []


@pytest.mark.parametrize(("server", "unit"), [("cp1", "k3s"), ("w1", "k3s-agent")])
def test_the_metadata_route_takes_the_public_gateway_and_never_holds_k3s_back(boot, server, unit):
    (route,) = (words for words in before_k3s(boot(server, HA), unit) if "route" in words)
    assert route[0].startswith("-")
    assert route[route.index("via") + 1] == "172.31.1.1"


def test_a_shutdown_gives_pods_as_long_as_unattended_upgrades_allows(boot):
    kubelet = load(boot("w1", HA).read("/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/05-sovereign.conf"))
    assert (kubelet["kind"], kubelet["shutdownGracePeriod"]) == ("KubeletConfiguration", "30s")


def test_a_deadline_also_passes_on_the_real_clock(boot):
    machine = boot("cp1", timeouts={"privateAddress": 1}).given(private=None)
    assert machine.run("node", clock={"SOVEREIGN_POLL": "0.2"}) == 1
    assert machine.status("node")[:2] == ("network", "failed")


def test_a_link_that_the_image_leaves_unconfigured_gets_dhcp(boot):
    machine = boot("cp1").given(unconfigured="")
    assert machine.run("node") == 0
    (unit,) = (machine.root / "etc/systemd/network").iterdir()
    assert {"Name=enp7s0", "DHCP=ipv4", "MTUBytes=1450"} <= set(unit.read_text().split())
    assert unit.stat().st_mode & 0o004, "systemd-networkd does not run as root"


@pytest.mark.parametrize(
    ("arch", "sums", "asset"), [("x86_64", "amd64", "k3s"), ("aarch64", "arm64", "k3s-arm64")]
)
def test_the_pinned_release_is_installed_for_the_architecture(boot, arch, sums, asset):
    machine = boot("cp1", k3sVersion="v1.35.0+k3s3").given(arch=arch, late_download=1)
    assert machine.run("node") == 0
    release = "https://github.com/k3s-io/k3s/releases/download/v1.35.0%2Bk3s3"
    urls = {call[-1] for call in machine.calls("curl")}
    assert urls == {f"{release}/sha256sum-{sums}.txt", f"{release}/{asset}"}
    assert machine.read("/usr/local/bin/kubectl") == (machine.world / f"download.{asset}").read_text()


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize("version", [pins.K3S, pins.OPENOVA_K3S])
def test_a_download_place_cannot_vouch_for_a_release_that_the_package_pins(boot, version, arch):
    machine = boot("cp1", k3sVersion=version).given(arch=arch)
    for asset, sums in (("k3s", "amd64"), ("k3s-arm64", "arm64")):
        machine.serve(asset, "another binary")
        machine.serve(f"sha256sum-{sums}.txt", f"{sha256('another binary')}  {asset}\n")
    assert machine.run("node") == 1
    assert "does not match its checksum" in machine.status("node")[2]


@pytest.mark.parametrize("download", ["k3s", "sha256sum-amd64.txt"])
def test_a_binary_that_does_not_match_its_checksum_is_never_installed(boot, download):
    machine = boot("cp1", k3sVersion="v1.35.0+k3s3")
    machine.serve(download, "something else")
    assert machine.run("node") == 1
    assert machine.status("node")[:2] == ("install", "failed")
    assert "does not match its checksum" in machine.status("node")[2]
    assert not machine.has("/usr/local/bin/k3s")
    assert not started(machine)


def test_a_failure_that_nothing_expected_is_recorded_too(boot):
    machine = boot("cp1").given(broken_host="")
    assert machine.run("node") == 1
    assert machine.status("node")[:2] == ("host", "failed")


def test_a_finished_node_is_left_alone(boot):
    machine = boot("cp1")
    assert machine.run("node") == 0
    assert machine.given(calls="").run("node") == 0
    assert machine.lines("calls") == []


@pytest.mark.parametrize("server", ["cp1", "w1"])
def test_no_node_reboots_by_a_timer(boot, server):
    machine = boot(server, HA).given(peers="10.0.1.3")
    assert machine.run("node") == 0
    apt = "".join(file.read_text() for file in (machine.root / "etc/apt/apt.conf.d").iterdir())
    assert re.findall(r'Automatic-Reboot\S* "(.*)";', apt) == ["false"]


def test_a_retry_needs_no_install_that_can_write_over_a_file_from_a_pipe(boot):
    """That is what the coreutils of Ubuntu 26.04 fail at."""
    machine = boot("cp1", HA).given(peers="10.0.1.3", k3s_hangs="", unconfigured="")
    real = (machine.path / "install").resolve()
    (machine.path / "install").unlink()
    machine.write("/../bin/install", f'#!/bin/bash\n[[ $* != *stdin* ]] && exec {real} "$@"').chmod(0o700)
    assert machine.run("node") == 1 and machine.status("node")[0] == "k3s"
    assert machine.given(k3s_hangs=None).run("node") == 0
    assert (machine.root / SETTINGS[1:]).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("encrypts", [True, False])
def test_a_server_that_joins_an_older_cluster_encrypts_secrets_if_its_peer_does(boot, encrypts):
    machine = boot("cp2", HA, record={}).given(peers="10.0.1.2", late_config=2)
    assert machine.given(**{"peer_encrypts": ""} if encrypts else {}).run("node") == 0
    assert "secrets-encryption" not in machine.rendered.k3s("cp2")
    assert machine.has(ENCRYPTION_FLAG.path) == encrypts and (
        not encrypts or machine.read(ENCRYPTION_FLAG.path) == ENCRYPTION_FLAG.content
    )
    token = machine.rendered.material.agent_token
    assert machine.lines("login") == [f'user = "node:{token}"'] and token not in str(machine.calls("curl"))


def test_every_server_of_a_new_cluster_encrypts_secrets_from_its_first_start(boot):
    machine = boot("cp2", HA).given(peers="10.0.1.2")
    assert machine.run("node") == 0 and not machine.lines("login")
    assert [machine.rendered.k3s(name).get("secrets-encryption") for name in ("cp1", "cp2", "w1")] == [
        True,
        True,
        None,
    ]


@pytest.mark.parametrize(("content", "restores"), [("k8s:enc:aescbc:v1:aescbckey:", 2), ("k8s", 1)])
def test_a_snapshot_with_encrypted_secrets_is_restored_with_the_flag(boot, content, restores):
    machine = boot("cp1", LOST, record={}, **RESTORE).given(snapshots="etcd-snapshot-1", database=content)
    assert machine.run("node") == 0
    assert (len(machine.calls("k3s")), machine.has(ENCRYPTION_FLAG.path)) == (restores, restores == 2)


def test_a_restore_reads_the_regions_folder_before_k3s_starts(boot):
    machine = boot("cp1", LOST, **RESTORE).given(snapshots="etcd-snapshot-1")
    assert machine.run("node") == 0
    (call,) = machine.calls("k3s")
    assert dict(flag.split("=") for flag in call[2:]) == {
        "--cluster-reset-restore-path": "etcd-snapshot-1",
        "--bind-address": "127.0.0.1",
        "--etcd-s3-endpoint": "fsn1.your-objectstorage.com",
        "--etcd-s3-insecure": "false",
        "--etcd-s3-region": "fsn1",
        "--etcd-s3-bucket": "backups",
        "--etcd-s3-folder": "t.example.org/fsn1",
    }
    assert machine.rendered.k3s("cp1")["etcd-s3"] is True
    assert machine.lines("s3_keys") == ["the-s3-access-key", "the-s3-secret-key"]
    assert "server" not in settings(machine), "k3s refuses to reset a server that joins"
    order = [line.split("\t")[0] for line in machine.lines("calls") if line.endswith(("\tk3s", "/fsn1"))]
    assert order[:2] == ["k3s", "systemctl"]
    assert not machine.has("/etc/sovereign/restore.env")
    assert not machine.has("/etc/sovereign/cluster.sh")


@pytest.mark.parametrize("fault", [{}, {"restore_stopped": "", "snapshots": "etcd-snapshot-1"}])
def test_a_missing_or_unfinished_snapshot_never_founds_an_empty_cluster(boot, fault):
    machine = boot("cp1", LOST, **RESTORE).given(**fault)
    assert [machine.run("node"), machine.run("node")] == [1, 1]
    assert machine.status("node")[:2] == ("restore", "failed")
    assert "etcd-snapshot-1" in machine.status("node")[2]
    assert not started(machine)
    assert "the-s3-secret-key" not in machine.result.stdout + machine.result.stderr


def test_a_restore_does_not_fire_twice(boot):
    machine = boot("cp1", LOST, **RESTORE).given(snapshots="etcd-snapshot-1", k3s_hangs="")
    assert machine.run("node") == 1
    machine.write(f"{SERVER}/db/written-since", "")
    assert machine.given(k3s_hangs=None).run("node") == 0
    assert len(machine.calls("k3s")) == 1
    assert machine.has(f"{SERVER}/db/written-since")


@pytest.mark.parametrize(
    ("server", "history"),
    [("cp1", RESTORE["history"]), ("cp2", RESTORE["history"]), ("cp1", ClusterHistory(founded=True))],
)
def test_a_server_joins_a_living_cluster_whatever_the_restore_setting(boot, server, history):
    machine = boot(server, LOST, **RESTORE | {"history": history})
    assert machine.given(snapshots="etcd-snapshot-1", peers="10.0.1.4").run("node") == 0
    assert not machine.calls("k3s")
    assert settings(machine)["server"] == "https://10.0.1.4:6443"


def test_s3_keys_stay_text(boot):
    key = "a'b\"$(touch ran) `touch ran`; touch ran #é"
    store = SNAPSHOTS["objectStorage"] | {"secretKey": key}
    machine = boot("cp1", LOST, **RESTORE | {"objectStorage": store}).given(snapshots="etcd-snapshot-1")
    assert machine.run("node") == 0
    assert machine.lines("s3_keys")[1] == key
    assert not (machine.world / "ran").exists()

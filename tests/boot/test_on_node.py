"""The settings Job's script, executed against a folder of a node's files. systemd and k3s are shims."""

import fcntl
import json
import subprocess

import pytest

from sovereign import on_node
from sovereign.render import node_job, topics, userdata
from sovereign.render.node_job import ENCRYPTION_FLAG, EncryptionStage
from sovereign.sandbox import encryption, jobs
from sovereign.sandbox.client import wait_for
from sovereign.sandbox.fleet import save_instance, unpack
from sovereign.sandbox.state import Faults, write
from tests.render.support import load, render
from tests.support import KEY, OTHER_KEY

REGISTRIES = "/etc/rancher/k3s/registries.yaml"
FAULTS = Faults(fatal_settings=["no-such-flag"], dead_mirrors=["dead.example.org"])
GOOD = {"k3s": {"all": {"kubelet-arg": ["max-pods=50"]}}}
FATAL = {"k3s": {"all": {"kubelet-arg": ["no-such-flag=1"]}}}
LOGIN = {"registries": {"logins": {"docker.io": {"username": "u", "password": "the-password"}}}}


def mirror(host):
    return {"registries": {"mirrors": {"docker.io": {"endpoints": [f"https://{host}"]}}}}


class Host:
    def __init__(self, folder, server=0, **settings):
        self.folder, self.root, self.index = folder / "pod", folder / "root", server
        built, server, self.labels = self.rendered(settings)
        data = userdata.pack(built.cloud_configs[server.name])
        unpack(data, self.root)
        save_instance({"_user_data": data, "_ssh_keys": settings.get("sshPublicKeys", [])}, self.root)

    def rendered(self, settings):
        found = render({"location": "fsn1", "workers": {}}, **settings)
        server = found.region.servers[self.index]
        return found, server, topics.digests(found.region, found.material, server.pool)

    def job(self, due=None, **settings):
        found, server, wanted = self.rendered(settings)
        due = due or [key for key in topics.IN_PLACE if wanted.get(key) != self.labels.get(key)]
        return node_job.for_settings(found.region, found.material, server, due, self.labels)

    def run(self, due=None, before=None, **settings):
        """`before` is a program, and a line of shell that its shim runs first. Returns the exit code."""
        job = self.job(due, **settings)
        code = self.execute(job.files["stringData"], before)
        self.labels = self.labels if code else job.digests
        return code

    def execute(self, files, before, faults=FAULTS, **variables):
        command, env = jobs.prepare(self.folder, files, self.root, faults)
        if before:
            write(self.folder / "bin" / before[0], jobs.SHIM.replace("\n", f"\n{before[1]}\n", 1), 0o700)
        shell = ["bash", "-c", 'POD=$$ exec "$@"', "-", *command]
        pod = subprocess.run(
            shell, env=env | variables, capture_output=True, text=True, start_new_session=True, timeout=60
        )
        self.log = pod.stdout + pod.stderr
        return pod.returncode

    @property
    def calls(self):
        return (self.folder / "calls").read_text()

    @property
    def restarts(self):
        return self.calls.count(jobs.RESTART)

    def file(self, path):
        return self.root / path.lstrip("/")

    def files(self):
        found = (path for top in ("etc", "root") for path in self.file(top).rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mode) for path in found}


@pytest.mark.parametrize("server", [0, 1], ids=["server", "worker"])
def test_no_change_touches_nothing(tmp_path, server):
    settings = {"sshPublicKeys": [KEY], "nodeFiles": [{"path": "/etc/motd", "content": "hi"}], **LOGIN}
    host = Host(tmp_path, server, **settings)
    before = host.files()
    assert host.run(due=list(topics.IN_PLACE), **settings) == 0
    assert host.files() == before and "systemctl" not in host.calls


def test_a_key_alone_restarts_nothing_and_keys_added_by_hand_stay(tmp_path):
    host = Host(tmp_path, sshPublicKeys=[KEY])
    keys = host.file(on_node.KEYS)
    keys.write_text(f"no-pty {KEY}\nssh-rsa AAAAbyhand colleague")
    assert host.run(sshPublicKeys=[OTHER_KEY]) == 0
    assert keys.read_text() == f"ssh-rsa AAAAbyhand colleague\n{OTHER_KEY}\n" and host.restarts == 0
    # k3s would otherwise put the old digest back on the Node at its next start.
    assert (
        f"{topics.SSH}={host.labels[topics.SSH]}" in load(host.file(on_node.CONFIG).read_text())["node-label"]
    )
    assert host.run() == 0
    assert keys.read_text() == "ssh-rsa AAAAbyhand colleague\n"


def test_a_fix_that_needs_a_restart_waits_for_a_setting_that_restarts_k3s(tmp_path):
    host = Host(tmp_path)
    config = host.file(on_node.CONFIG)
    config.write_text("".join(line for line in config.read_text().splitlines(True) if "resolv" not in line))
    assert host.run(sshPublicKeys=[KEY]) == 0
    assert host.restarts == 0 and "resolv-conf" not in load(config.read_text())
    assert host.run(sshPublicKeys=[KEY], **GOOD) == 0
    assert "resolv-conf" in load(config.read_text())


@pytest.mark.parametrize(("server", "unit"), [(0, "k3s"), (1, "k3s-agent")])
def test_a_good_flag_restarts_k3s_once_and_a_second_run_does_nothing(tmp_path, server, unit):
    host = Host(tmp_path, server)
    assert host.run(**GOOD) == 0
    assert host.restarts == 1 and f"--no-block {unit}\n" in host.calls
    assert "max-pods=50" in load(host.file(on_node.CONFIG).read_text())["kubelet-arg"]
    before = host.files()
    assert host.run(due=[topics.K3S], **GOOD) == 0
    assert host.restarts == 0 and host.files() == before


@pytest.mark.parametrize(
    ("settings", "said"),
    [(FATAL, "k3s rejects: no-such-flag"), (mirror("dead.example.org"), "connection refused")],
    ids=["flag", "mirror"],
)
def test_a_change_that_breaks_k3s_is_undone_whole(tmp_path, settings, said):
    host = Host(tmp_path, sshPublicKeys=[KEY])
    before = host.files()
    assert host.run(nodeFiles=[{"path": "/etc/new", "content": "x"}], **settings) == on_node.UNDONE
    assert host.files() == before and host.restarts == 2 and said in host.log
    assert not host.file(on_node.UNDO).exists()
    assert host.run(**GOOD) == 0 and host.file(on_node.KEYS).read_text() == ""


def test_a_kubelet_that_never_reports_counts_as_dead_even_if_k3s_runs(tmp_path):
    host = Host(tmp_path)
    silent = (
        "kubectl",
        'grep -q max-pods=50 "$SOVEREIGN_ROOT/etc/rancher/k3s/config.yaml" && echo 12:00 && exit',
    )
    assert host.run(before=silent, timeouts={"stage": 5}, **GOOD) == on_node.UNDONE
    assert "did not come back in 5 s" in host.log


def test_a_change_that_hangs_is_undone_before_systemd_ends_the_unit(tmp_path):
    host = Host(tmp_path)
    before, hangs = (
        host.files(),
        ("crictl", '[[ $1 == pull ]] && grep -q "$RESTART" "$CALLS" && kill -ALRM $PPID'),
    )
    assert host.run(before=hangs, **GOOD) == on_node.UNDONE
    assert host.files() == before and "was not done after" in host.log


def test_a_mirror_that_was_dead_already_does_not_block_other_changes(tmp_path):
    host = Host(tmp_path, **mirror("dead.example.org"))
    assert host.run(**mirror("dead.example.org"), **GOOD) == 0
    assert host.run(**GOOD) == 0 and not host.file(REGISTRIES).exists()


@pytest.mark.parametrize("settings", [GOOD, FATAL], ids=["finishes", "undoes"])
def test_the_node_goes_on_when_the_pod_is_killed(tmp_path, settings):
    host = Host(tmp_path)
    before = host.files()
    assert host.run(before=("systemctl", "[[ $1 == restart ]] && kill -9 -- -$POD"), **settings) == -9
    wait_for("the unit to end", lambda: list(host.file("/run").glob("sovereign-settings-*/result")))
    assert (host.files() == before) == (settings is FATAL) and not host.file(on_node.UNDO).exists()
    assert not list(host.file("/run").rglob("bundle.json"))


def test_a_run_after_the_unit_died_halfway_still_restarts_k3s(tmp_path):
    host = Host(tmp_path)
    assert host.run(before=("systemctl", "[[ $1 == restart ]] && kill -9 $PPID"), **GOOD) == 1
    assert host.run(**GOOD) == 0
    assert host.restarts and "max-pods=50" in host.file(on_node.CONFIG).read_text()


def test_files_that_leave_the_stack_file_leave_the_node(tmp_path):
    built = [{"path": "/etc/first", "content": "1"}, {"path": "/etc/day", "content": "1", "asBuilt": True}]
    host = Host(tmp_path, nodeFiles=built)
    host.file("/etc/motd").write_text("the system's")
    later = [{"path": "/etc/motd", "content": "$(ours)", "mode": "0640"}, built[1] | {"content": "2"}]
    assert host.run(nodeFiles=later) == 0
    assert not host.file(built[0]["path"]).exists() and host.file("/etc/day").read_text() == "1"
    assert (host.file("/etc/motd").read_text(), host.file("/etc/motd").stat().st_mode & 0o777) == (
        "$(ours)",
        0o640,
    )
    assert host.run() == 0
    assert host.file("/etc/motd").read_text() == "the system's" and not host.file("/etc/day").exists()


def test_removing_node_files_never_takes_a_file_of_the_boot(tmp_path):
    host = Host(tmp_path, nodeFiles=[{"path": "/etc/first", "content": "1"}], storage="longhorn")
    before = host.files().keys()
    assert host.run(storage="longhorn") == 0
    assert before - host.files().keys() == {host.file("/etc/first")}


def test_no_secret_is_in_the_jobs_spec_or_its_log(tmp_path):
    host = Host(tmp_path)
    inputs = host.rendered({})[0].material
    secrets = (inputs.server_token, inputs.agent_token, "the-password")
    leaking = "journalctl", f"echo 'bad {' '.join(secrets)}'"
    assert host.run(before=leaking, **FATAL, **LOGIN) == on_node.UNDONE
    assert "bad [secret] [secret] [secret]" in host.log
    assert not any(secret in json.dumps(host.job(**LOGIN).job) for secret in secrets)
    assert inputs.server_token not in json.dumps(Host(tmp_path / "worker", 1).job(**LOGIN).files)


def test_an_undo_on_an_older_node_keeps_the_script_that_takes_a_package_off_again(tmp_path):
    host = Host(tmp_path)
    script, wanted = host.file("/etc/sovereign/packages.sh"), host.file("/etc/sovereign/packages")
    script.unlink()
    wanted.unlink()
    fails = ("systemctl", "[[ $1 != restart || ! -e $SOVEREIGN_ROOT/etc/sovereign/packages ]] || exit 1")
    assert host.run(before=fails, packages=["no-such-package"]) == on_node.UNDONE
    assert script.exists() and not wanted.exists()


def test_a_login_can_be_removed_while_the_node_still_holds_a_private_image(tmp_path):
    host = Host(tmp_path, **LOGIN)
    private = ("crictl", f'[[ $1 != pull ]] || grep -qs the-password "$SOVEREIGN_ROOT{REGISTRIES}" || exit 1')
    assert host.run(before=private, **mirror("dead.example.org")) == on_node.UNDONE
    wrong = {"logins": {"docker.io": {"username": "u", "password": "mistyped"}}}
    assert host.run(before=private, registries=wrong) == on_node.UNDONE
    assert host.run(before=private) == 0 and not host.file(REGISTRIES).exists()


def test_an_undo_puts_the_unit_back_before_it_removes_a_script_that_the_unit_runs(tmp_path, monkeypatch):
    written, paths = [], ["/etc/sovereign/rejoin.sh", "/etc/systemd/system/k3s.service"]
    host = Host(tmp_path)
    for path in paths:
        host.file(path).unlink()
    assert host.run(due=[topics.K3S], before=("systemctl", "kill -9 $PPID")) == 1
    monkeypatch.setattr(on_node, "ROOT", host.root)
    monkeypatch.setattr(on_node, "run", lambda *_, **__: None)
    monkeypatch.setattr(on_node, "write", lambda path, _: written.append(path))
    on_node.undo(on_node.Node(json.loads(host.job().files["stringData"]["bundle.json"])))
    assert [path for path in written if path in paths] == paths[::-1]


def test_the_unit_has_a_home_and_a_deadline(tmp_path):
    host = Host(tmp_path)
    assert host.run(sshPublicKeys=[KEY]) == 0
    options = host.calls.splitlines()[0].split()
    assert {"--setenv=HOME=/root", f"--property=RuntimeMaxSec={host.job().seconds}"} <= {*options}


def test_coredns_is_restarted_for_new_nameservers_and_for_nothing_else(tmp_path):
    host, pods = Host(tmp_path), ("crictl", "[[ $1 != pods ]] || echo the-pod")
    assert host.run(before=pods, **GOOD) == 0 and "stopp" not in host.calls
    assert host.run(before=pods, nameservers=["192.0.2.53"], **GOOD) == 0
    assert "crictl stopp the-pod" in host.calls


def test_one_failed_pull_after_the_restart_undoes_nothing(tmp_path):
    once = '[[ $1 == pull ]] && grep -q "$RESTART" "$CALLS" && mkdir "$CALLS.failed" && exit 1'
    assert Host(tmp_path).run(before=("crictl", once), **GOOD) == 0


@pytest.mark.parametrize(
    "lie",
    ["[[ $1 == is-active ]] && exit 3", "[[ $1 == show ]] && echo unchanged && exit"],
    ids=["never active", "never restarted"],
)
def test_heartbeats_alone_do_not_show_that_k3s_is_back(tmp_path, lie):
    while_new = ("systemctl", f'grep -q max-pods=50 "$SOVEREIGN_ROOT{on_node.CONFIG}" && {lie}')
    assert Host(tmp_path).run(before=while_new, timeouts={"stage": 3}, **GOOD) == on_node.UNDONE


def test_a_key_that_is_only_in_a_comment_is_added(tmp_path):
    host = Host(tmp_path)
    host.file(on_node.KEYS).parent.mkdir(parents=True, exist_ok=True)
    host.file(on_node.KEYS).write_text(f"# {KEY}\n")
    assert host.run(sshPublicKeys=[KEY]) == 0
    assert host.file(on_node.KEYS).read_text().splitlines() == [f"# {KEY}", KEY]


def test_a_second_unit_cannot_work_while_the_first_does(tmp_path, monkeypatch):
    def apply(_):
        with on_node.local(f"{on_node.STATE}/settings.lock").open() as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return 0, ""

    monkeypatch.setattr(on_node, "ROOT", tmp_path)
    monkeypatch.setattr(on_node, "apply", apply)
    (tmp_path / "bundle.json").write_text('{"hidden": []}')
    on_node.in_unit(tmp_path)


def test_a_password_in_the_error_of_a_pull_is_hidden(tmp_path):
    host = Host(tmp_path)
    leaks = f'[[ $1 == pull ]] && grep -s the-password "$SOVEREIGN_ROOT{REGISTRIES}" >&2 && exit 1'
    assert host.run(before=("crictl", leaks), **LOGIN) == on_node.UNDONE
    assert "[secret]" in host.log and "the-password" not in host.log


def test_an_undo_that_does_not_help_is_not_reported_as_a_working_node(tmp_path):
    host = Host(tmp_path)
    assert host.run(before=("systemctl", "[[ $1 == show ]] && date +%N && exit"), **GOOD) == 1
    assert "The old files did not help either" in host.log and host.file(on_node.UNDO).exists()


def test_a_node_keeps_the_digest_of_the_image_that_it_runs(tmp_path):
    host = Host(tmp_path)
    host.labels[topics.IMAGE] = "older"
    assert host.run(**GOOD) == 0
    assert f"{topics.IMAGE}=older" in load(host.file(on_node.CONFIG).read_text())["node-label"]


def run_stage(host, stage, before=None, faults=FAULTS):
    found, server, _ = host.rendered({"record": {}})
    files = node_job.for_encryption(found.region, server, EncryptionStage(stage)).files["data"]
    code = host.execute(files, before, faults, SOVEREIGN_POLL="0")
    return code, [line[4:] for line in host.calls.splitlines() if line.startswith("k3s ")], host.restarts


def test_each_stage_of_the_encryption_can_be_repeated_and_touches_no_other_file(tmp_path):
    host = Host(tmp_path, record={}, nodeFiles=[{"path": "/etc/motd", "content": "hi"}])
    before = host.files()
    enabled = (0, ["etcd-snapshot save --name etcd-snapshot-before-encryption", "secrets-encrypt enable"], 0)
    assert [run_stage(host, "enable") for _ in range(2)] == [enabled] * 2
    assert [run_stage(host, "flag") for _ in range(2)] == [(0, [], 1), (0, [], 0)]
    write(host.file(encryption.PROGRESS), "start")
    assert [run_stage(host, "rotate") for _ in range(2)] == [
        (0, ["secrets-encrypt rotate-keys"], 0),
        (0, [], 0),
    ]
    assert [run_stage(host, stage) for stage in ("enable", "reload")] == [(0, [], 0), (0, [], 1)]
    assert host.files().items() - before.items() == {
        (file := host.file(ENCRYPTION_FLAG.path), host.files()[file])
    }


def test_without_a_snapshot_the_encryption_does_not_begin(tmp_path):
    host = Host(tmp_path, record={})
    code, calls, _ = run_stage(
        host, "enable", ("k3s", "[[ $1 != etcd-snapshot ]] || { echo disk full; exit 1; }")
    )
    assert (code, calls) == (on_node.UNDONE, []) and "disk full" in host.log


def test_secrets_are_written_again_after_k3s_stopped_halfway(tmp_path):
    host = Host(tmp_path, record={})
    write(host.file(encryption.KEYS), '"identity"')
    write(host.file(encryption.PROGRESS), "start")
    assert run_stage(host, "rotate", faults=Faults(cut_encryption=True))[0]
    assert run_stage(host, "rotate")[:2] == (
        0,
        ["secrets-encrypt rotate-keys", "secrets-encrypt reencrypt --force"],
    )


def test_a_token_in_the_log_of_a_stage_is_hidden(tmp_path):
    host = Host(tmp_path, record={})
    token = host.rendered({})[0].material.server_token
    run_stage(host, "enable", ("k3s", f"echo 'bad {token}'; exit 1"))
    assert "bad [secret]" in host.log and token not in host.log


def test_a_reboot_that_the_old_timer_has_scheduled_is_called_off(tmp_path):
    host = Host(tmp_path)
    host.file(on_node.APT).write_text('Unattended-Upgrade::Automatic-Reboot "true";\n')
    assert host.run(due=[topics.HOST]) == 0 and "shutdown -c" in host.calls
    assert host.run(securityUpgrades=False) == 0 and "shutdown" not in host.calls

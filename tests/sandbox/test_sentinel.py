"""kured's sentinel command and an update's hold on the lock, against a real API server.

kured itself does not run here. The tests write its lock as it does.
"""

import asyncio
import base64
import json
import shlex
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

from sovereign import sentinel
from sovereign.errors import SovereignError
from sovereign.live.kube import reboots
from sovereign.live.kube.client import KubeClient
from sovereign.sandbox import Sandbox, charts
from tests.render.support import HA, render
from tests.sandbox.support import apply, found, nodes, remove

RENDERED = render(HA)
OURS = ("-nkube-system", f"daemonset/{sentinel.NAME}")
MAY_REBOOT, NOT_NEEDED, BLOCKED = 0, 1, 2


class Kured:
    """Its pod's files and rights. Of the chart's own rights, it has only those that the sentinel uses."""

    def __init__(self, sandbox, folder):
        self.sandbox, self.folder = sandbox, folder
        ours = [
            each.body
            for each in RENDERED.entries
            if each.stage == "reboots" and each.body["kind"] != "HelmChart"
        ]
        apply(sandbox, *ours, *charts.kured(RENDERED.values(sentinel.NAME), "kube-system", 1))
        for words in (
            f"serviceaccount {sentinel.NAME}",
            "clusterrole chart --verb=get,patch --resource=nodes,daemonsets",
            f"clusterrolebinding chart --clusterrole=chart --serviceaccount=kube-system:{sentinel.NAME}",
        ):
            sandbox.kubectl("cp1", "-nkube-system", "create", *words.split())
        api = json.loads(sandbox.kubeconfig("cp1").read_text())["clusters"][0]["cluster"]
        self.api = urlsplit(api["server"])
        (folder / "token").write_text(
            sandbox.kubectl("cp1", "-nkube-system", "create", "token", sentinel.NAME)
        )
        (folder / "ca.crt").write_bytes(base64.b64decode(api["certificate-authority-data"]))
        (folder / "sentinel.py").write_text(ours[0]["data"]["sentinel.py"])
        (folder / "run").mkdir()

    def ask(self, node, *, needed=True, port=None, kind="rebootSentinelCommand"):
        """Returns the command's exit code, and keeps what it printed."""
        flag = self.folder / "run/reboot-required"
        flag.touch() if needed else flag.unlink(missing_ok=True)
        command = RENDERED.values(sentinel.NAME)["configuration"][kind]
        command = command.replace("/bin/systemctl reboot", "echo rebooting")
        assert "systemctl" not in command
        command = command.replace("/sovereign/", f"{self.folder}/").replace(
            "/usr/bin/python3", sys.executable
        )
        env = {
            "PATH": "/usr/bin:/bin",
            "SOVEREIGN_ROOT": str(self.folder),
            "KURED_NODE_ID": node,
            "KUBERNETES_SERVICE_HOST": self.api.hostname,
            "KUBERNETES_SERVICE_PORT": str(port or self.api.port),
        }
        result = subprocess.run(shlex.split(command), env=env, capture_output=True, text=True, timeout=60)
        assert not result.stderr
        self.said = result.stdout
        return result.returncode

    def lock(self, holder, age=0, ttl=0):
        created = datetime.now(UTC) - timedelta(seconds=age)
        lock = {"nodeID": holder, "created": f"{created:%Y-%m-%dT%H:%M:%S.%f}123Z", "TTL": ttl * 10**9}
        value = f"={json.dumps(lock | {'metadata': {'unschedulable': False}})}" if holder else "-"
        self.sandbox.kubectl("cp1", "annotate", "--overwrite", *OURS, f"{sentinel.LOCK}{value}")

    @property
    def holder(self):
        return sentinel.annotation(self.sandbox.get("cp1", *OURS), sentinel.LOCK).get("nodeID")

    def note(self, node):
        return sentinel.annotation(nodes(self.sandbox)[node], sentinel.WAITING)

    @contextmanager
    def update(self):
        """Yields a function that takes the lock, as `pulumi up` does before a disruptive step."""
        with asyncio.Runner() as runner:
            client = KubeClient(self.sandbox.kubeconfig("cp1").read_text())
            lock = reboots.RebootLock(client, render(HA, timeouts={"drain": 1, "nodes": 1}).region)
            try:
                yield lambda: runner.run(lock.hold())
            finally:
                runner.run(lock.release())
                runner.run(client.close())


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as sandbox:
        found(sandbox)
        yield Kured(sandbox, tmp_path_factory.mktemp("pod"))


@pytest.fixture
def pod(installed):
    installed.lock(None)
    installed.sandbox.kubectl("cp1", "annotate", "nodes", "--all", f"{sentinel.WAITING}-")
    return installed


def test_in_a_healthy_cluster_a_node_reboots_only_if_it_needs_to(pod):
    assert (pod.ask("w1", needed=False), pod.note("w1")) == (NOT_NEEDED, {})
    assert pod.ask("w1") == pod.ask("cp2") == MAY_REBOOT


def test_no_node_reboots_while_a_voter_is_unhealthy(pod):
    with pod.sandbox.inject(unhealthy_voters=["cp3"]):
        assert pod.ask("cp1") == pod.ask("w1") == BLOCKED
    assert pod.note("w1")["blocked"] == "cp3 is not a healthy etcd voter (Unhealthy)"
    since = pod.note("w1")["since"]
    assert (pod.ask("w1"), pod.note("w1")["since"]) == (MAY_REBOOT, since)


def test_no_node_reboots_while_another_is_not_ready(pod):
    pod.sandbox.power_off("w1")
    assert pod.ask("cp1") == BLOCKED and "w1 is not Ready" in pod.said
    pod.sandbox.power_on("w1")
    assert pod.ask("cp1") == MAY_REBOOT


def test_a_lock_holder_that_is_gone_blocks_no_one_and_one_that_exists_does(pod):
    pod.lock("cp2", age=10**6)
    assert (pod.ask("w1"), pod.holder) == (BLOCKED, "cp2")
    pod.lock("deleted-by-the-autoscaler")
    assert (pod.ask("w1"), pod.holder) == (MAY_REBOOT, None)


def test_a_node_that_someone_has_cordoned_stays_as_it_is(pod):
    pod.sandbox.kubectl("cp1", "cordon", "w1")
    assert pod.ask("w1") == BLOCKED
    pod.lock("w1")
    assert pod.ask("w1") == MAY_REBOOT, "this cordon is kured's own, and it must go on"
    pod.sandbox.kubectl("cp1", "uncordon", "w1")


@pytest.mark.parametrize(("hours", "code"), [(1, BLOCKED), (21, MAY_REBOOT)])
def test_a_drain_that_failed_is_tried_again_in_the_next_window(pod, hours, code):
    pod.lock("w1", age=hours * 3600)
    assert pod.ask("w1") == MAY_REBOOT
    pod.lock(None)
    assert pod.ask("w1") == code


def test_a_voter_that_fails_during_the_drain_calls_the_reboot_off(pod):
    pod.lock("cp1")
    pod.sandbox.kubectl("cp1", "cordon", "cp1")
    with pod.sandbox.inject(unhealthy_voters=["cp3"]):
        assert pod.ask("cp1", kind="rebootCommand") == BLOCKED and "rebooting" not in pod.said
    assert (pod.ask("cp1", kind="rebootCommand"), pod.said) == (0, "rebooting\n")
    pod.sandbox.kubectl("cp1", "uncordon", "cp1")


@contextmanager
def only_node_with_a_budget(sandbox, node):
    """The budget needs one of its two pods. No controller runs here, so this writes its status."""
    sandbox.kubectl("cp1", "taint", "node", node, "a-")
    sandbox.kubectl("cp1", "create", "pdb", "shop", "--selector=app=shop", "--min-available=1")
    status = json.dumps({"status": {"currentHealthy": 2, "disruptionsAllowed": 1}})
    sandbox.kubectl("cp1", "patch", "pdb/shop", "--subresource=status", "--type=merge", "-p", status)
    yield
    sandbox.kubectl("cp1", "delete", "pdb/shop")
    sandbox.kubectl("cp1", "taint", "node", node, "a=b:NoSchedule")


def test_a_drain_that_cannot_end_does_not_begin(pod):
    with only_node_with_a_budget(pod.sandbox, "w1"):
        assert pod.ask("w1") == BLOCKED and "default/shop" in pod.said
        assert pod.ask("cp1") == MAY_REBOOT


def test_kureds_token_can_change_its_lock_and_not_its_pods(pod):
    def patch(change):
        account = f"--as=system:serviceaccount:kube-system:{sentinel.NAME}"
        words = ("patch", *OURS, account, "--dry-run=server", "-p", json.dumps(change))
        return pod.sandbox.run("kubectl", f"--kubeconfig={pod.sandbox.kubeconfig('cp1')}", *words)

    assert patch({"metadata": {"annotations": {sentinel.LOCK: "{}"}}}).returncode == 0
    assert "may change only its lock" in patch({"spec": {"template": {"spec": {"hostPID": True}}}}).stderr


def test_no_node_reboots_beside_another_kured_or_without_an_answer(pod):
    apply(pod.sandbox, charts.workload("DaemonSet", "theirs", "default", image="example.org/kured:1.20.0"))
    assert pod.ask("w1") == BLOCKED and "default/theirs" in pod.said
    remove(pod.sandbox, "daemonset/theirs")
    assert pod.ask("w1", port=1) == BLOCKED and "could not be read" in pod.said


def test_no_node_reboots_while_an_update_runs(pod):
    with pod.update() as hold:
        hold()
        assert pod.ask("w1") == BLOCKED and "pulumi up holds the lock" in pod.said
    assert (pod.holder, pod.ask("w1")) == (None, MAY_REBOOT)


def test_the_lock_of_an_update_that_was_killed_expires(pod):
    with pod.update() as hold:
        hold()
        ttl = sentinel.annotation(pod.sandbox.get("cp1", *OURS), sentinel.LOCK)["TTL"] // 10**9
    pod.lock(sentinel.UPDATE, age=ttl - 60, ttl=ttl)
    assert pod.ask("w1") == BLOCKED
    pod.lock(sentinel.UPDATE, age=ttl, ttl=ttl)
    assert pod.ask("w1") == MAY_REBOOT


def test_an_update_waits_for_a_reboot_and_takes_the_lock_of_a_node_that_is_gone(pod, monkeypatch):
    monkeypatch.setattr(reboots, "SETTLE_SECONDS", 0)
    pod.lock("w1")
    with pod.update() as hold, pytest.raises(SovereignError, match="w1 holds it for a reboot"):
        hold()
    assert pod.holder == "w1"
    pod.lock("gone")
    with pod.update() as hold:
        hold()
        assert pod.holder == sentinel.UPDATE


def test_an_update_may_repair_a_node_that_never_came_back_from_its_reboot(pod, monkeypatch):
    monkeypatch.setattr(reboots, "REBOOT", timedelta(0))
    pod.lock("w1")
    pod.sandbox.power_off("w1")
    with pod.update() as hold:
        hold()
    assert pod.holder == "w1"
    pod.sandbox.power_on("w1")


def test_one_of_two_voters_stays_up_and_a_lone_node_reboots(pod):
    """This comes last, since it takes the cluster apart."""
    for name, code in (("w1", MAY_REBOOT), ("cp3", BLOCKED)):
        pod.sandbox.delete(name)
        remove(pod.sandbox, f"node/{name}")
        assert pod.ask("cp1") == code
    pod.sandbox.delete("cp2")
    remove(pod.sandbox, "node/cp2")
    apply(pod.sandbox, *charts.kured(render().values(sentinel.NAME), "kube-system", 1))
    with only_node_with_a_budget(pod.sandbox, "cp1"):
        assert (list(nodes(pod.sandbox)), pod.ask("cp1")) == (["cp1"], MAY_REBOOT)

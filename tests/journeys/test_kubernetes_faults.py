"""Updates that go wrong in the Kubernetes provider. Each test states the right behaviour, and runs alone.

They use only Pulumi, kubectl and the sandbox's controls, so that they also hold for the real plugins.
"""

import base64
import io
import subprocess
from contextlib import contextmanager, suppress

import pytest
from minio import Minio

from sovereign.sandbox.client import wait_for
from tests.journeys.harness import GITOPS, TIMEOUTS, apply, project

pytestmark = pytest.mark.full

CP1 = "catalyst-k-example-org-cp1"
UP = ("up", "--yes", "--skip-preview")
KIT = ("kustomization", "bootstrap-kit", "-n", "flux-system")
FINALIZER = "finalizers.fluxcd.io"


@pytest.fixture
def stack(tmp_path):
    with project(tmp_path) as stack:
        yield stack.create(fqdn="k.example.org", gitops=GITOPS, regions=[{"location": "fsn1"}])


def named_secret(*keys):
    return [{"name": "db", "namespace": "shop", "data": {key: {"generate": 24} for key in keys}}]


def secret(stack, namespace, name):
    data = stack.sandbox.get(CP1, "secret", name, "-n", namespace).get("data", {})
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def token(stack):
    return secret(stack, "flux-system", "sovereign-git").get("password")


@contextmanager
def running_up(stack, *flags):
    """An update that runs beside the test, and the file that takes its output."""
    log, command = (
        stack.folder / "up.log",
        ("pulumi", *UP, *flags, "--stack", stack.name, "--non-interactive"),
    )
    with (
        log.open("w") as file,
        stack.sandbox.popen(*command, cwd=stack.folder, stdout=file, stderr=file) as process,
    ):
        yield process, log


def test_an_update_does_not_succeed_without_its_changes_when_the_cluster_returns_late(stack):
    def held():
        return token(stack), set(secret(stack, "shop", "db"))

    stack.set(secrets=named_secret("kept", "removed"), timeouts=TIMEOUTS | {"probe": 120})
    stack.set_secret("gitops.token", "old-token")
    stack.up()
    stack.sandbox.power_off(CP1)
    stack.set(secrets=named_secret("kept"))
    stack.set_secret("gitops.token", "new-token")
    # Pulumi starts the program when the refresh has ended.
    program = stack.folder / "__main__.py"
    program.write_text(f"open('started', 'w').close()\n{program.read_text()}")
    with running_up(stack, "--refresh") as (process, log):
        wait_for("the refresh to end", (stack.folder / "started").exists)
        stack.sandbox.power_on(CP1)
        failed = process.wait(300)
    assert failed or held() == ("new-token", {"kept"}), log.read_text()
    assert not failed or "did not apply the changes to Secret/" in log.read_text(), log.read_text()
    stack.up()
    assert held() == ("new-token", {"kept"})


def test_a_restore_makes_the_objects_that_are_younger_than_the_snapshot(stack):
    s3 = stack.sandbox.s3()
    storage = {"endpoint": s3.endpoint, "buckets": {"backups": {}}}
    stack.set(objectStorage=storage, etcdSnapshots={"bucket": "backups"})
    stack.set_secret("objectStorage.accessKey", s3.access_key)
    stack.set_secret("objectStorage.secretKey", s3.secret_key)
    stack.up()
    name = stack.sandbox.snapshot(CP1)
    store = Minio(s3.endpoint.removeprefix("http://"), s3.access_key, s3.secret_key, secure=False)
    store.put_object("backups", f"k.example.org/fsn1/{name}", io.BytesIO(b"etcd"), 4)
    stack.set(secrets=named_secret("password"))
    stack.up()
    before = secret(stack, "shop", "db")
    stack.sandbox.delete(CP1)
    stack.set(regions=[{"location": "fsn1", "restore": {"snapshot": name}}])
    result = stack.pulumi("up", "--yes", "--refresh", check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert secret(stack, "shop", "db") == before


def test_a_secret_that_was_deleted_by_hand_comes_back_with_its_new_value(stack):
    stack.set(secrets=named_secret("password"))
    stack.set_secret("gitops.token", "old-token")
    stack.up()
    before = secret(stack, "shop", "db")
    stack.sandbox.kubectl(CP1, "delete", "secret", "sovereign-git", "-n", "flux-system")
    stack.sandbox.kubectl(CP1, "delete", "secret", "db", "-n", "shop")
    stack.set_secret("gitops.token", "new-token")
    result = stack.pulumi("up", "--yes", check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert token(stack) == "new-token"
    assert secret(stack, "shop", "db") == before


def test_a_suspended_kustomization_stays_suspended_and_the_update_says_so(stack):
    stack.up()
    stack.sandbox.kubectl(CP1, "patch", *KIT, "--type=merge", "-p", '{"spec": {"suspend": true}}')
    stack.set(gitops=GITOPS | {"substitute": {"TEAM": "core"}})
    output = stack.up()
    spec = stack.sandbox.get(CP1, *KIT)["spec"]
    assert (spec.get("suspend"), spec["postBuild"]["substitute"].get("TEAM")) == (True, "core")
    assert any("bootstrap-kit" in line and "suspended" in line for line in output.splitlines()), output
    stack.sandbox.kubectl(CP1, "patch", *KIT, "--type=merge", "-p", '{"spec": {"suspend": false}}')
    stack.set(gitops=GITOPS)
    assert "suspended" not in stack.up()
    spec = stack.sandbox.get(CP1, *KIT)["spec"]
    assert (spec["suspend"], spec["postBuild"]["substitute"].get("TEAM")) == (False, None)


def test_a_value_that_kubectl_applied_over_our_secret_stays_secret_in_the_state(stack):
    stack.set_secret("gitops.token", "our-token")
    stack.up()
    metadata = {"name": "sovereign-git", "namespace": "flux-system"}
    body = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": "by-hand"}}
    apply(stack.sandbox, CP1, body)
    stack.pulumi("refresh", "--yes", "--skip-preview")
    state = stack.pulumi("stack", "export").stdout
    assert [line.strip() for line in state.splitlines() if "by-hand" in line] == []
    assert token(stack) == "by-hand"
    stack.up()
    assert token(stack) == "our-token"


def test_retiring_a_kustomization_while_flux_is_down_ends_soon_and_names_the_finalizer(stack):
    apps = ("kustomization", "apps", "-n", "flux-system")
    stack.up()
    # Pulumi deletes with the deadline that is in its state, so an update records the short one first.
    gitops = GITOPS | {"kustomizations": [{"name": "apps", "path": "./apps"}]}
    stack.set(gitops=gitops, timeouts=TIMEOUTS | {"stage": 10})
    stack.up()
    # Flux's controller would add this finalizer. None runs here, so nothing takes it off.
    hold = f'{{"metadata": {{"finalizers": ["{FINALIZER}"]}}}}'
    stack.sandbox.kubectl(CP1, "patch", *apps, "--type=merge", "--field-manager=gotk", "-p", hold)
    stack.set(gitops=GITOPS | {"retire": ["apps"]})
    with running_up(stack) as (process, log):
        wait_for("the deletion", lambda: "deletionTimestamp" in stack.sandbox.get(CP1, *apps)["metadata"])
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        assert process.poll() is not None, f"The deletion still waits after 30 s.\n{log.read_text()}"
    assert FINALIZER in log.read_text()

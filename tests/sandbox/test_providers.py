"""What the tls, random and kubernetes stand-ins replace and refuse."""

import json

import pytest

from sovereign.sandbox.providers.generated import RandomStandIn, TlsStandIn
from sovereign.sandbox.providers.kubernetes import KubernetesStandIn, as_live
from sovereign.sandbox.providers.protocol import UNKNOWN, diff, secret
from sovereign.sandbox.state import RefusedError, SandboxState

SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "1"}}


@pytest.fixture
def world(tmp_path):
    world = SandboxState(tmp_path)
    world.remember(range="127.16.0.0/20")
    return world


def kubeconfig(server):
    sections = {"context": {"cluster": "c", "user": "c"}, "cluster": {"server": server}, "user": {}}
    return json.dumps(
        {"current-context": "c"} | {f"{k}s": [{"name": "c", k: v}] for k, v in sections.items()}
    )


def kubernetes(world, **config):
    provider = KubernetesStandIn(world)
    provider.configure({"kubeconfig": kubeconfig("https://127.0.0.1:1"), **config})
    return provider


@pytest.mark.parametrize("algorithm", ["ECDSA", "RSA", "ED25519"])
@pytest.mark.parametrize(("issued", "replaced"), [(0, []), (-91, ["readyForRenewal"])])
def test_a_certificate_is_replaced_inside_its_renewal_window(world, algorithm, issued, replaced):
    tls = TlsStandIn(world)
    key = tls.create("PrivateKey", {"algorithm": algorithm})[1]["privateKeyPem"]
    inputs = {"privateKeyPem": key, "allowedUses": [], "validityPeriodHours": 100, "earlyRenewalHours": 10}
    world.set_faults({"clock_hours": issued})
    _, outputs = tls.create("SelfSignedCert", inputs)
    world.set_faults({"clock_hours": 0})
    assert tls.replaces("SelfSignedCert", outputs, inputs, inputs) == replaced


def test_a_password_keeps_to_its_classes(world):
    inputs = {"length": 200, "special": False, "upper": False, "lower": False}
    password = RandomStandIn(world).create("RandomPassword", inputs)[1]["result"]
    assert (len(password), password.isdigit()) == (200, True)


def test_a_diff_names_each_changed_path():
    found = diff({"labels": {"a.b/c": "1", "d": "1"}}, {"labels": {"a.b/c": "2"}, "image": "x"}, ["image"])
    kinds = {path: detail.Kind.Name(detail.kind) for path, detail in found.detailedDiff.items()}
    assert kinds == {'labels["a.b/c"]': "UPDATE", "labels.d": "DELETE", "image": "ADD_REPLACE"}


def test_a_cluster_outside_the_sandbox_is_unreachable_but_can_be_previewed(world):
    provider = kubernetes(world)
    assert provider.preview("Secret", {}, {}, SECRET)["stringData"] == secret({"a": "1"})
    with pytest.raises(RefusedError, match=r"unreachable: https://127\.0\.0\.1:1 is not in this sandbox"):
        provider.create("Secret", SECRET)
    with pytest.raises(RefusedError, match="unreachable"):
        provider.delete("Secret", "s", SECRET, 0)


@pytest.mark.parametrize(
    ("config", "replaced"), [({}, ["stringData"]), ({"enableSecretMutable": "true"}, [])]
)
def test_new_data_replaces_a_secret_unless_it_is_mutable(world, config, replaced):
    changed = SECRET | {"stringData": {"a": "2"}}
    assert kubernetes(world, **config).replaces("Secret", {}, SECRET, changed) == replaced


@pytest.mark.parametrize("new", [kubeconfig("https://127.16.0.3:6443"), UNKNOWN], ids=["moved", "unknown"])
@pytest.mark.parametrize(("config", "replaced"), [({}, ["kubeconfig"]), ({"clusterIdentifier": "a"}, [])])
def test_only_an_identifier_keeps_the_provider_when_its_cluster_entry_changes(world, new, config, replaced):
    old = config | {"kubeconfig": kubeconfig("https://127.16.0.2:6443")}
    assert kubernetes(world).config_replaces(old, config | {"kubeconfig": new}) == replaced


def test_a_refresh_sees_drift_but_not_defaults():
    wanted = {"changed": 1, "dropped": 1, "empty": {}, "list": [{"a": 1}]}
    live = {"changed": 2, "default": 1, "list": [{"a": 1, "default": 1}]}
    assert as_live(wanted, live) == {"changed": 2, "empty": {}, "list": [{"a": 1}]}

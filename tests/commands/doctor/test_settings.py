import json
from dataclasses import replace

import pytest
import yaml

from sovereign.commands.doctor import settings
from sovereign.errors import SovereignError
from sovereign.live import pulumi_cli, state
from sovereign.live.kube.nodes import SETTINGS_PENDING
from sovereign.observed import queries
from sovereign.observed.stack import REGION_TYPE
from sovereign.render import topics
from tests.commands.cli.fake_pulumi import FakePulumi
from tests.commands.doctor import healthy
from tests.commands.doctor.healthy import judge

CP1, W1 = (server.name for server in healthy.plan().regions[0].servers)
KEYS = [f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{letter * 43}" for letter in "AB"]


def login(password):
    return {"registries": {"logins": {"r.example.com": {"username": "u", "password": password}}}}


def edited(before, after):
    """The nodes were given `before`, and the stack file now says `after`."""
    region = healthy.plan(**after).regions[0]
    seen = healthy.evidence(healthy.plan(**before).regions[0])
    return replace(seen, region=region, digests=settings.digests(region, healthy.TOKEN))


def found(seen, check="settings"):
    return [(f.status, f.message) for f in judge(seen) if f.check == check]


def lacks(words, names):
    return ("failure", f"The stack file's settings ({words}) have not reached {names}. Run `pulumi up`.")


@pytest.mark.parametrize(
    ("before", "after", "words", "names"),
    [
        ({"sshPublicKeys": KEYS}, {"sshPublicKeys": KEYS[:1]}, "SSH keys", f"{CP1}, {W1}"),
        ({}, healthy.backups(), "k3s, OIDC or snapshot settings", CP1),
        (login("old"), login("new"), "registry mirrors", f"{CP1}, {W1}"),
        ({"packages": ["htop"]}, {}, "packages", f"{CP1}, {W1}"),
    ],
)
def test_a_node_that_lacks_a_setting_fails(before, after, words, names):
    assert found(edited(before, after)) == [lacks(words, names)]
    assert found(edited(after, after))[0][0] == "ok"


def test_a_delivery_with_an_unknown_outcome_fails():
    seen = edited({}, {})
    seen[queries.NODES][1]["metadata"]["annotations"] = {SETTINGS_PENDING: topics.SSH}
    assert found(seen) == [lacks("SSH keys", W1)]


def test_a_node_that_is_down_must_come_back_first():
    seen = edited({}, {})
    seen[queries.NODES][1]["metadata"]["labels"][topics.SSH] = "old"
    seen[queries.NODES][1]["status"]["conditions"].clear()
    [(status, message)] = found(seen)
    assert status == "failure" and message.endswith(f"so bring back {W1}.")


def test_an_old_image_is_a_warning():
    [(status, message)] = found(edited({"image": "ubuntu-22.04"}, {}))
    assert status == "warning" and f"{CP1}, {W1}" in message


def test_nothing_is_claimed_without_digests_or_nodes():
    seen = edited({}, {})
    assert found(replace(seen, digests="locked")) == [("unknown", "locked")]
    seen[queries.NODES].clear()
    assert found(seen) == [("unknown", "No planned node has joined.")]


@pytest.mark.parametrize(
    ("error", "end"), [("E: no package htpo\n", "E: no package htpo"), ("", "no reason.")]
)
def test_a_failed_installation_of_packages_fails(error, end):
    seen = edited({}, {})
    seen[queries.NODES][1]["metadata"]["annotations"] = {"sovereign/packages-failed": error}
    [(status, message)] = found(seen, "packages")
    assert status == "failure" and message.startswith(W1) and message.endswith(end)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a stack file, and has `pulumi config` answer with the given values in place of its own."""
    (tmp_path / "Pulumi.yaml").write_text("name: fleet\nruntime: python\n")
    monkeypatch.chdir(tmp_path)
    configs = {}
    monkeypatch.setattr(pulumi_cli, "config", configs.__getitem__)

    def entry(value):
        nested = isinstance(value, dict | list)
        return {"value": json.dumps(value), "objectValue": value} if nested else {"value": str(value)}

    def write(stack, written, decrypted):
        config = {f"sovereign:{key}": value for key, value in written.items()}
        (tmp_path / f"Pulumi.{stack}.yaml").write_text(yaml.safe_dump({"config": config}))
        configs[stack] = {f"sovereign:{key}": entry(value) for key, value in (written | decrypted).items()}
        configs[stack]["hcloud:token"] = entry("token")

    return write


def stack(name, region):
    return state.StackState(name, {region.name: healthy.evidence(region).state})


def test_the_digests_hold_the_secrets_of_the_stack_file(write):
    write("prod", healthy.SETTINGS | login({"secure": "v1:x"}), login("opened"))
    region = healthy.plan(**login("opened")).regions[0]
    assert settings.read_digests(stack("prod", region)) == {"fsn1": healthy.evidence(region).digests}


def test_a_regions_own_stack_takes_the_secrets_of_both_files(write):
    def variable(value):
        return {"substitute": {"KEY": value}}

    regions = [{"location": "fsn1"}, {"location": "hel1", "stack": "far"}]
    write("prod", healthy.SETTINGS | {"regions": regions} | login({"secure": "v1:x"}), login("opened"))
    write("far", {"partOf": "prod", "region": "hel1"} | variable({"secure": "v1:y"}), variable("hello"))
    whole = healthy.plan(regions=[regions[0], {"location": "hel1"}], **login("opened"))
    region = whole.regions[1]
    assert settings.read_digests(stack("far", region)) == {"hel1": healthy.evidence(region).digests}


def test_a_config_that_cannot_be_read_is_given_as_the_reason(write, monkeypatch):
    def refuse(_):
        raise SovereignError("incorrect passphrase")

    write("prod", healthy.SETTINGS, {})
    monkeypatch.setattr(pulumi_cli, "config", refuse)
    assert "incorrect passphrase" in settings.read_digests(stack("prod", healthy.plan().regions[0]))["fsn1"]


def test_the_agent_token_is_that_of_the_region(tmp_path, monkeypatch):
    def token(name, parent, text, **more):
        result = {"4dabf18193072939515e22adb298388d": "secret", "plaintext": json.dumps(text)}
        urn = f"urn:pulumi:prod::fleet::random:index/randomPassword:RandomPassword::{name}"
        return {"urn": urn, "type": "random", "parent": parent, "outputs": {"result": result}, **more}

    outputs = {"name": "fsn1", "slot": 0, "kubeconfig": "text", "public_ips": {}}
    resources = [
        {"urn": "region", "type": REGION_TYPE, "parent": "edge", "outputs": outputs},
        token("a-hel1-agent-token", "other", "another region's"),
        token("a/ci/runner/build-agent-token", "region", "generated"),
        token("a-server-token", "region", "the servers'"),
        token("a-agent-token", "region", "replaced", delete=True),
        token("a-agent-token", "region", "right"),
    ]
    FakePulumi(tmp_path, monkeypatch).play({"resources": resources})
    assert state.read(None).regions["fsn1"].agent_token == "right"

"""`sovereign kubeconfig --for` and `--revoke`, on clusters in memory."""

import asyncio
import shutil
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from sovereign import data
from sovereign.errors import InputError
from sovereign.live import state
from sovereign.live.kube import access, client
from sovereign.observed.stack import RegionState
from tests.commands.cli.running import sovereign
from tests.live.kube.fake import Fake

NOW = datetime(2030, 1, 1, tzinfo=UTC)
ADMIN = {
    "clusters": [],
    "contexts": [{"name": "cp1", "context": {"user": "t-admin"}}],
    "users": [{"name": "t-admin", "user": {"client-key-data": "key"}}],
}


class Issuing(Fake):
    dead = False

    async def request(self, method, path, body=None, kind=None, **query):
        if self.dead:
            raise client.ApiError("no answer")
        if not path.endswith("/token"):
            return await super().request(method, path, body, kind, **query)
        expires = NOW + timedelta(seconds=body["spec"]["expirationSeconds"])
        return {"status": {"token": "issued", "expirationTimestamp": expires.isoformat()}}

    def has(self, name):
        return bool(self.named(name) or self.named(f"{access.NAMESPACE}:{name}"))


@pytest.fixture
def stacks():
    return {"split": "fsn1", "split-hel1": "hel1"}


@pytest.fixture
def clusters(tmp_path, monkeypatch, stacks):
    """In both of them, ci has access."""
    made = {region: Issuing() for region in stacks.values()}

    def read(stack):
        if not (region := stacks.get(stack or "split")):
            raise InputError("incorrect passphrase")
        found = RegionState(region, 0, yaml.safe_dump(ADMIN | {"region": region}), {}, None, None)
        return state.StackState(stack or "split", {region: found})

    @asynccontextmanager
    async def connect(kubeconfig):
        yield made[yaml.safe_load(kubeconfig)["region"]]

    (tmp_path / "Pulumi.yaml").write_text("name: fleet\nruntime: python\n")
    for name in stacks:
        shutil.copy(data.STACKS / f"Pulumi.{name}.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(state, "read", read)
    monkeypatch.setattr("sovereign.commands.kubeconfig.connect", connect)
    for each in made.values():
        asyncio.run(access.grant(each, "ci", "view", 3600))
    return made


def holding(clusters):
    return [region for region, each in clusters.items() if each.has("ci")]


def test_a_colleagues_file_has_a_token_and_not_the_admins_key(clusters):
    ran = sovereign("kubeconfig", "--for", "ops", "--stack", "split-hel1")
    written = yaml.safe_load(Path(ran.out.strip()).read_text())
    assert written["users"] == [{"name": "t-for-ops", "user": {"token": "issued"}}]
    assert clusters["hel1"].named(f"{access.NAMESPACE}:ops")["roleRef"]["name"] == "view"
    assert sovereign(*ran.err.partition("sooner: sovereign ")[2].split()).code == 0
    assert not clusters["hel1"].has("ops")


def test_a_file_of_someone_else_is_kept_and_nobody_gets_access(clusters):
    ran = sovereign("kubeconfig", "--for", "ops", "--out", "Pulumi.yaml")
    assert (ran.code, clusters["fsn1"].has("ops")) == (2, False)


def test_revoking_reaches_a_region_with_its_own_stack(clusters):
    assert (sovereign("kubeconfig", "--revoke", "ci").code, holding(clusters)) == (0, [])
    assert sovereign("kubeconfig", "--revoke", "ci").code == 2


def test_a_stack_that_cannot_be_read_is_named(clusters, stacks):
    del stacks["split-hel1"]
    ran = sovereign("kubeconfig", "--revoke", "ci")
    assert (ran.code, "split-hel1" in ran.err, holding(clusters)) == (1, True, ["hel1"])


def test_a_dead_region_is_named_and_the_others_are_revoked(clusters, monkeypatch):
    monkeypatch.setattr(access, "SECONDS", 0.1)
    clusters["fsn1"].dead = True
    ran = sovereign("kubeconfig", "--revoke", "ci")
    assert (ran.code, ran.err.startswith("fsn1: "), holding(clusters)) == (1, True, ["fsn1"])


def test_a_broken_stack_file_does_not_prevent_revoking(clusters):
    Path("Pulumi.split.yaml").write_text("config: [")
    ran = sovereign("kubeconfig", "--revoke", "ci")
    assert (ran.code, "only the regions" in ran.err, holding(clusters)) == (0, True, ["hel1"])


@pytest.mark.parametrize(("role", "ended", "minutes"), [("view", False, 60), ("edit", True, 10)])
def test_only_a_new_role_ends_the_older_tokens(clusters, role, ended, minutes):
    fsn1 = clusters["fsn1"]
    asyncio.run(access.grant(fsn1, "ci", role, 600))
    assert (("DELETE", "ci") in fsn1.writes) == ended
    assert access.Grant.of(fsn1.named("ci")) == ("ci", role, NOW + timedelta(minutes=minutes), ())

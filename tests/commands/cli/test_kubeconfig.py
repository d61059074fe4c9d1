import pytest

from sovereign.live import pulumi_cli
from sovereign.live.kube.client import ApiError, KubeClient
from sovereign.observed.stack import REGION_TYPE
from tests.commands.cli.running import sovereign


def region(owner):
    outputs = {
        "name": "fsn1",
        "slot": 0,
        "public_ips": {},
        "kubeconfig": f"{{clusters: [], contexts: [], users: [], current-context: {owner}}}",
    }
    urn = f"urn:pulumi:prod::fleet::{REGION_TYPE}::{owner}"
    return {"type": REGION_TYPE, "urn": f"{urn}-fsn1", "parent": urn, "outputs": outputs}


@pytest.fixture
def holding(tmp_path, monkeypatch):
    async def silent(self):
        raise ApiError("no answer")

    def hold(*owners):
        monkeypatch.setattr(pulumi_cli, "export", lambda *_: {"resources": list(map(region, owners))})

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(KubeClient, "context", silent)
    return hold


def test_the_printed_path_works_from_any_folder(holding, tmp_path):
    holding("edge")
    assert sovereign("kubeconfig").out == f"{tmp_path}/prod-fsn1.kubeconfig\n"


def test_among_several_sovereigns_none_is_picked_unasked(holding, tmp_path):
    holding("edge", "core")
    ran = sovereign("kubeconfig")
    assert ran.code == 2 and "edge-fsn1, core-fsn1" in ran.err
    assert sovereign("kubeconfig", "--region", "edge-fsn1").code == 0
    assert "current-context: edge" in (tmp_path / "prod-edge-fsn1.kubeconfig").read_text()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--role", "edit"), "--for NAME"),
        (("--for", "Ops@Example.org"), "ops-example-org"),
        (("--for", ""), "cannot be a name"),
        (("--revoke", "../x"), "cannot be a name"),
        (("--for", "ci", "--expires", "5m"), "from 10m"),
        (("--for", "ci", "--expires", "366d"), "to 365d"),
        (("--for", "ci", "--expires", "8"), "from 10m"),
        (("--for", "ci", "--expires", "1.5h"), "from 10m"),
        (("--for", "ci", "--revoke", "ci"), "Leave out --for"),
    ],
)
def test_bad_options_write_nothing(holding, tmp_path, words, said):
    holding("edge")
    ran = sovereign("kubeconfig", *words)
    assert (ran.code, said in ran.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_colleague_never_gets_the_admins_kubeconfig_from_a_silent_cluster(holding, tmp_path):
    holding("edge")
    ran = sovereign("kubeconfig", "--for", "ci")
    assert (ran.code, ran.err.startswith("No control-plane server"), list(tmp_path.iterdir())) == (
        1,
        True,
        [],
    )

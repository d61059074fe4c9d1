import json

import pytest

from tests.commands.cli.fake_pulumi import FakePulumi, P, deployment
from tests.commands.cli.running import sovereign
from tests.review.world import stack


@pytest.mark.parametrize("name", ["", " ", "a-w1 a-w2"])
def test_what_is_not_one_name_starts_no_update(monkeypatch, name):
    monkeypatch.setattr("sovereign.tools.preferred", lambda _: pytest.fail("Pulumi was called"))
    result = sovereign("replace", "a-w3", name)
    assert (result.code, result.out) == (2, "")
    assert "an argument of its own" in result.err


IDS = {"cp1": 1, "w1": 2, "w2": 3, "hel1-cp1": 4, "hel1-w1": 5}
UNASKED = ["--parallel=32", "--yes", "--skip-preview"]


@pytest.fixture
def pulumi(tmp_path, monkeypatch):
    return FakePulumi(tmp_path, monkeypatch)


def private(**new):
    return deployment(IDS | new)


def public(**new):
    return deployment(IDS | new, "public")


def stack_file(folder, workers):
    (folder / "Pulumi.yaml").write_text("name: fleet\nruntime: python\n")
    regions = [{"location": "fsn1", "workers": {"count": workers}}]
    config = {f"sovereign:{key}": value for key, value in stack(*regions).items()}
    (folder / "Pulumi.prod.yaml").write_text(json.dumps({"config": config}))


def test_many_nodes_take_one_update_under_any_of_their_names(pulumi):
    pulumi.play(private(), (0, private(w1=7, w2=8, **{"hel1-w1": 9})))
    result = sovereign("replace", "w2", "hel1-w1", "fsn1-w1", f"{P}-w2", "-s", "prod")
    assert result.code == 0
    assert pulumi.calls("up") == [(["--stack", "prod", "--parallel=32"], f"{P}-w2 {P}-hel1-w1 {P}-w1")]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["w2", "w1"], "w1 fits 2 servers.\n  Name one of them: fsn1-w1, hel1-w1"),
        (["w2", "w9"], "no node w9"),
        (["1"], "no node 1"),
        ([f"{P}-w9"], f"no node {P}-w9"),
        ([], "--outdated"),
    ],
)
def test_a_name_that_fits_no_server_or_several_starts_no_update(pulumi, words, message):
    pulumi.play(private())
    result = sovereign("replace", *words)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_the_stack_file_knows_a_server_that_the_state_lacks(pulumi, tmp_path):
    stack_file(tmp_path, workers=3)
    pulumi.play(private(), (0, private(w3=7)))
    assert sovereign("replace", f"{P}-w3", "--stack", "org/fleet/prod").code == 0
    assert pulumi.calls("preview") == []


def test_a_library_program_is_asked_about_a_server_that_the_state_lacks(pulumi):
    pulumi.play(private(), (0, private(w3=7)), creates=[f"{P}-w3"])
    assert sovereign("replace", f"{P}-w3").code == 0


def test_further_updates_name_only_the_servers_that_still_have_their_ids(pulumi):
    pulumi.play(public(), (0, public(w1=7)), (0, public(w1=7, w2=8)))
    assert sovereign("replace", "fsn1-w1", "w2").code == 0
    assert pulumi.calls("up") == [(["--parallel=32"], f"{P}-w1 {P}-w2"), (UNASKED, f"{P}-w2")]


@pytest.mark.parametrize(
    "states",
    [
        [private(), private()],
        [private(), private(w1=7)],
        [public(), public(cp1=7)],
        [public(), public(w1=7), public(w1=7, w2=8), public(w1=7, w2=8)],
    ],
)
def test_outdated_goes_on_only_after_a_worker_with_a_public_address_was_rebuilt(pulumi, states):
    pulumi.play(states[0], *((0, state) for state in states[1:]))
    assert sovereign("replace", "--outdated", "--yes").code == 0
    assert [asked for _, asked in pulumi.calls("up")] == ["--outdated"] * len(states[1:])


def test_a_node_that_stays_outdated_is_not_rebuilt_for_ever(pulumi):
    pulumi.play(public(), (0, public(w1=7)), (0, public(w1=8)))
    result = sovereign("replace", "--outdated")
    assert (result.code, "Rebuilt twice" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("code", "after", "cause", "resume"),
    [
        (255, private(), "declined", f"sovereign replace --stack prod {P}-w1 {P}-w2"),
        (255, private(w1=7, w2=None), "failed", f"sovereign replace --stack prod {P}-w2"),
        (255, private(w1=7, w2=8), "failed", "pulumi up --stack prod"),
        (0, private(), "rebuilt no server", f"sovereign replace --stack prod {P}-w1 {P}-w2"),
        (0, deployment({"w1": 7}), f"no longer has {P}-w2", "pulumi up --stack prod"),
    ],
)
def test_it_stops_with_a_command_that_rebuilds_nothing_twice(pulumi, code, after, cause, resume):
    pulumi.play(private(), (code, after))
    result = sovereign("replace", "fsn1-w1", "w2", "-s", "prod")
    assert (result.code, len(pulumi.calls("up"))) == (1, 1)
    assert cause in result.err and result.err.endswith(f"To resume: {resume}\n")

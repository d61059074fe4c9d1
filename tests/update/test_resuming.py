"""Random edits, with the run cut off at a random point. The model asserts its invariants after every step."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from sovereign.observed.cluster import Volume
from sovereign.plan.model import Version
from tests.review.world import PIN, P, edited, plan_of, stack
from tests.update.model import Model, StoppedError, kind
from tests.update.support import converge, edit


def assert_converged(model, data):
    region = plan_of(data).primary
    assert {name: server.size for name, server in model.servers.items()} == {
        s.name: s.size for s in region.servers
    }
    assert model.in_service() == model.nodes.keys() == model.servers.keys()
    assert not any(node.in_maintenance or len(node.labels) > 1 for node in model.nodes.values())
    assert min(node.version for node in model.nodes.values()) >= Version.of(region.k3s_version)
    assert model.members == {model.servers[server.name].id for server in region.control_plane}
    assert model.up(data) == () and [step for step in model.taken if step.story] == []


@pytest.mark.parametrize("seeds", [range(start, start + 60) for start in (0, 60, 120)], ids=str)
def test_the_next_run_converges_whether_the_edit_is_kept_or_reverted(seeds):
    seen = Counter()
    for seed in seeds:
        print("seed", seed)
        rng, model = random.Random(seed), Model()
        data = stack({"location": "fsn1", "workers": {}}, nodeAddress=rng.choice(["private", "public"]))
        data = edit(rng, data, 6) | {"k3sVersion": PIN}
        for turn in range(4):
            draft = edit(rng, data, rng.randint(0, 3)) if turn else data
            rebuild = rng.sample(sorted(model.servers), min(len(model.servers), rng.choice([0, 0, 1, 5])))
            rebuild = [name for name in rebuild if name in {s.name for s in plan_of(draft).primary.servers}]
            for _ in range(rng.choice([1, 1, 2])):
                model.refuses_resize = rng.random() < 0.3
                with suppress(StoppedError):
                    if not model.up(draft, rebuild, budget=rng.randrange(45)):
                        break
                seen["cut off"] += 1
            model.refuses_resize = False
            data = converge(model, rng.choice([data, draft]), seen)
            seen.update(kind(step) for step in model.taken)
            assert_converged(model, data)
    assert seen["cut off"] > 100 and all(
        seen[key] for key in ("refused", "power_on", "rejoin", "power_off")
    ), seen


def test_no_round_takes_every_copy_of_a_volume():
    model, data = Model(), stack({"location": "fsn1", "workers": {"count": 6, "maxUnavailable": 6}})
    model.up(data)
    model.volumes = (Volume("app/db", "longhorn", frozenset(f"{P}-w{n}" for n in (1, 2, 3))),)
    assert model.up(data, [f"{P}-w{n}" for n in range(1, 7)]) == ()
    assert [len(step.names) for step in model.taken if kind(step) == "drain"] == [2, 2, 2]


def workers(*numbers):
    return [f"{P}-w{n}" for n in numbers]


def test_a_copy_on_a_node_that_is_down_does_not_count():
    model, data = Model(), stack({"location": "fsn1", "workers": {"count": 4, "maxUnavailable": 4}})
    model.up(data)
    model.volumes = (Volume("app/db", "longhorn", frozenset(workers(1, 2, 3))),)
    model.not_ready = {model.servers[f"{P}-w3"].id}
    assert model.up(data, workers(1, 2)) == ()
    assert [len(step.names) for step in model.taken if kind(step) == "drain"] == [1, 1]


def test_force_remove_does_not_rebuild_every_copy_of_a_volume():
    model, data = Model(), stack({"location": "fsn1", "workers": {"count": 3}})
    model.up(data)
    model.volumes = (Volume("app/db", "longhorn", frozenset(workers(1, 2))),)
    data |= {"forceRemove": workers(1, 2)}
    assert {problem.path for problem in model.up(data, workers(1, 2))} == {("discardVolumesOn",)}
    assert model.up(data, workers(1)) == ()


@pytest.mark.parametrize("lost", [False, True], ids=["off", "lost"])
def test_dead_servers_leave_etcd_before_another_is_resized_or_rebuilt(lost):
    model, five = Model(), stack({"location": "fsn1", "controlPlane": {"count": 5, "size": "cpx22"}})
    model.up(five)
    dead = [f"{P}-cp4", f"{P}-cp5"]
    model.power(dead, False)
    for name in dead if lost else ():
        del model.servers[name]
    three = edited(five, {"regions.0.controlPlane.count": 3})
    bigger = edited(three, {"regions.0.controlPlane.size": "cpx32"})
    assert model.up(bigger) and model.up(three, [f"{P}-cp1"])
    assert model.up(three) == () and model.up(bigger) == ()
    assert_converged(model, bigger)


def test_a_run_converges_once_the_operator_has_mended_what_broke():
    for seed in range(60):
        print("seed", seed)
        rng, model = random.Random(seed), Model()
        data = stack({"location": "fsn1", "workers": {}}, nodeAddress=rng.choice(["private", "public"]))
        data = edit(rng, data, 6) | {"k3sVersion": PIN}
        model.up(data)
        spare = [s for s in model.servers.values() if len(model.members) > 1 or not s.is_control_plane]
        for server in rng.sample(spare, min(1, len(spare))):
            harm = rng.choice(["lost", "off", "not Ready"])
            if harm == "lost":
                del model.servers[server.name]
            elif harm == "off":
                model.power([server.name], False)
            else:
                model.not_ready.add(server.id)
        draft = edit(rng, data, rng.randint(0, 3))
        rebuild = [s.name for s in plan_of(draft).primary.servers if rng.random() < 0.2]
        with suppress(StoppedError):
            model.up(draft, rebuild, budget=rng.randrange(60))
        model.not_ready.clear()
        model.power([name for name, s in model.servers.items() if s.id not in model.banned], True)
        assert_converged(model, converge(model, rng.choice([data, draft]), Counter()))

"""Updates beside the autoscaler, which makes and deletes servers of its own."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from sovereign.errors import key
from sovereign.observed.resources import Balancer, Network
from sovereign.plan import labels
from sovereign.plan.model import Version
from sovereign.render import topics
from sovereign.update import planner
from tests.review.world import FAR, NEXT, P, World, edited, plan_of, stack
from tests.update.model import Model, StoppedError, kind
from tests.update.support import ROUTINE, converge, spelled, steps

POOL = {"autoscale": {"max": 5}, "maxUnavailable": 2}
DATA = stack({"location": "fsn1", "pools": {"burst": POOL}}, k3sVersion=NEXT)
GONE = edited(DATA, {"regions.0.pools": None})
CAPPED = edited(DATA, {"regions.0.pools.burst.fallbackSizes": ["cx43"]})
USUAL = (*ROUTINE, "resume_autoscaler", "delete_latecomers")


def world():
    return World(DATA).scale(DATA, "a", "b", "c")


def planned(world, data):
    return spelled(steps(world, data), USUAL)


def test_an_unchanged_run_leaves_them_alone_even_when_they_come_and_go():
    busy = world().forget("a").node("b", ready=False)
    assert planned(busy, DATA) == "" and busy.advisories(DATA) == []


def test_an_upgrade_reaches_those_that_work_after_the_servers():
    found = planned(world().node("b", ready=False), DATA | {"k3sVersion": FAR})
    assert found == "wait_healthy cp1; upgrade cp1; upgrade a; upgrade c"


def test_settings_reach_them_by_their_pools_limit():
    (rollout,) = world().review(DATA, digests={"fsn1": {"burst": {topics.SSH: "new"}}}).rollouts
    assert spelled(planner.steps(rollout), USUAL) == "settings a b; settings c"


def test_the_last_pool_goes_only_once_the_autoscaler_has_stopped():
    assert planned(world().node("b", ready=False), GONE) == (
        "cordon a b c; stop_autoscaler; drain a; delete_autoscaled a; cordon b; delete_autoscaled b; "
        "drain c; delete_autoscaled c"
    )


def test_another_size_replaces_them_round_by_round_unless_theirs_stays_a_fallback():
    resized = edited(DATA, {"regions.0.pools.burst.size": "cpx42"})
    assert planned(world(), resized) == (
        "cordon a b c; drain a b; delete_autoscaled a b; drain c; delete_autoscaled c"
    )
    assert planned(world(), edited(resized, {"regions.0.pools.burst.fallbackSizes": ["cpx32"]})) == ""


@pytest.mark.parametrize("data", [GONE, edited(DATA, {"regions.0.pools.burst.size": "cpx42"})])
def test_a_dropped_group_that_was_empty_is_looked_at_again_at_the_end(data):
    assert "delete_latecomers" in [kind(step) for step in steps(World(DATA).scale(DATA), data)]


def warned(world, data):
    return [step.problem.fix for step in steps(world, data) if kind(step) == "warn"]


def test_a_fixed_pool_that_becomes_autoscaled_is_told_how_to_leave_room_for_its_pods():
    fixed = World(
        edited(DATA, {"regions.0.pools.burst": {"count": 5}, "regions.0.controlPlane.schedulable": True})
    )
    assert warned(fixed, CAPPED) == ["To avoid that, raise autoscale.max by 5 for this run"]
    assert warned(fixed, edited(CAPPED, {"regions.0.pools.burst.autoscale.max": 10})) == []
    assert warned(fixed, DATA) == []


def test_a_full_pool_that_changes_its_size_needs_one_free_place():
    resized = edited(
        CAPPED, {"regions.0.pools.burst.size": "cpx42", "regions.0.pools.burst.autoscale.max": 3}
    )
    assert warned(world(), resized) == ["To avoid that, raise autoscale.max by 1 for this run"]


def test_a_pool_does_not_go_with_the_last_copy_of_a_volume():
    assert [problem.path for problem in world().hold(db="a").refusals(GONE)] == [("discardVolumesOn",)]


@pytest.mark.parametrize(
    ("services", "lease", "refused"),
    [
        (("shop/web",), None, True),
        ((), ("1", "10.0.192.2"), True),
        ((), ("1", "10.0.193.2"), False),
        ((), ("2", "10.0.192.2"), False),
        ((), None, False),
    ],
)
def test_the_controller_stays_on_while_something_depends_on_it(services, lease, refused):
    running = World(DATA).scale(DATA)
    running.balanced = services
    running.resources.append(Network("Network", "1", f"{P}-net", {labels.OWNER: "prod"}, {}))
    if lease:
        running.resources.append(
            Balancer("LoadBalancer", "9", "a1b2", {labels.SERVICE_UID: "u"}, dict([lease]))
        )
    assert [key(problem.path) for problem in running.refusals(GONE)] == [
        "sovereign:cloudController"
    ] * refused
    assert running.refusals(GONE | {"cloudController": True}) == []


def test_a_balancer_that_was_made_by_hand_in_its_subnet_keeps_it_on_too():
    running = World(DATA).scale(DATA)
    running.resources.append(Network("Network", "1", f"{P}-net", {labels.OWNER: "prod"}, {}))
    running.resources.append(Balancer("LoadBalancer", "9", "mine", {}, {"1": "10.0.192.2"}))
    assert [problem.path for problem in running.refusals(GONE)] == [("cloudController",)]


CHOICES = {
    "regions.0.pools": [{}, {"burst": {"autoscale": {"min": 2, "max": 4}}}, {"burst": {"count": 2}}]
    + [{"burst": {"autoscale": {"min": 3, "max": 3}, "size": size}} for size in ("cpx32", "cpx42")],
    "regions.0.controlPlane.count": [1, 3],
    "k3sVersion": [NEXT, FAR],
}


def test_after_a_run_that_was_cut_off_no_server_is_left_over_and_none_is_ahead():
    seen = Counter()
    for seed in range(60):
        print("seed", seed)
        rng, model, data = random.Random(seed), Model(), DATA
        model.up(data)
        for _ in range(4):
            draft = edited(data, {name: rng.choice(CHOICES[name]) for name in rng.sample(list(CHOICES), 2)})
            with suppress(StoppedError):
                model.up(draft, budget=rng.randrange(40))
            seen.update(kind(step) for step in model.taken)
            data = converge(model, rng.choice([data, draft]), seen)
            # A server that the autoscaler made during that run is upgraded by the next one.
            assert model.up(data) == ()
            region = plan_of(data).primary
            groups = Counter(model.servers[name].labels[labels.NODE_GROUP] for name in model.autoscaled())
            assert groups.keys() <= {group.name for group in region.groups}
            assert all(groups[group.name] >= group.min for group in region.groups) and not model.stopped
            assert model.in_service() == model.nodes.keys() == model.servers.keys()
            assert min(node.version for node in model.nodes.values()) >= Version.of(region.k3s_version)
    assert seen["stop_autoscaler"] > 10 and seen["delete_autoscaled"] > 10, seen

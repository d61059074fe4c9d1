"""Plans updates, and spells their steps for comparison."""

from sovereign.update import planner
from tests.review.world import NEXT, PIN, P, applied, digests, edited, edits_of
from tests.update.model import StoppedError, kind, subjects

# Every run takes these, so the tables leave them out.
ROUTINE = (
    "keep",
    "admit",
    "apply",
    "wait_boot",
    "wait_addons",
    "sync",
    "record",
    "send_kubeconfig",
    "barrier",
)
CHOICES = {
    "regions.0.controlPlane.count": [1, 3, 5],
    "regions.0.controlPlane.size": ["cpx22", "cpx32"],
    "regions.0.workers.count": [0, 1, 3, 6],
    "regions.0.workers.size": ["cpx32", "cpx42"],
    "regions.0.workers.maxUnavailable": [1, 2, 4],
    "regions.0.pools.db.count": [0, 2],
    "k3sVersion": [PIN, NEXT],
}


def edit(rng, data, count):
    return edited(data, {key: rng.choice(CHOICES[key]) for key in rng.sample(list(CHOICES), count)})


def steps(world, data, rebuild=""):
    verdict = world.review(data, rebuild=[f"{P}-{name}" for name in rebuild.split()])
    assert not verdict.refusals
    return planner.steps(verdict.rollouts[0])


def spelled(found, without=ROUTINE):
    lines = (" ".join([kind(step), *subjects(step)]) for step in found if kind(step) not in without)
    return "; ".join(lines).replace(f"{P}-", "")


def story(*arguments):
    return [step.story for step in steps(*arguments) if step.story]


def with_settings(world, data):
    verdict = world.review(data, digests=digests(data))
    assert not verdict.refusals
    return planner.steps(verdict.rollouts[0])


def converge(model, data, seen):
    """One plain run is enough, after the fixes that it prints. Returns the settings that it ended with."""
    for _ in range(3):
        try:
            refusals = model.up(data)
        except StoppedError as stop:
            # A cluster that had to be switched on first can refuse only afterwards.
            if str(stop) != "refused":
                raise
            continue
        if not refusals:
            return data
        seen["refused"] += 1
        assert all(problem.edits for problem in refusals), refusals
        data = applied(data, edits_of(refusals))
    raise AssertionError("the fixes go round in a circle")

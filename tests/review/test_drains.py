"""What a preview says of the pods on a node that it drains."""

import pytest

from sovereign.config.models import StackSettings
from sovereign.render.kube import make
from sovereign.review import drains
from tests.live.kube.fake import OWNED, pod
from tests.review.world import applied, edits_of

WEB = pod("web", labels={"app": "web"}, **OWNED)


def review(pods, budgets=(), nodes=("w1",), settings=None):
    config = StackSettings.model_validate(settings or {})
    return drains.review(config, dict.fromkeys(nodes, drains.Workload(pods, budgets)))


def causes(problems):
    return [problem.cause for problem in problems]


def budget(selector, allowed=0, namespace="app"):
    fields = {"spec": {"selector": selector}, "status": {"disruptionsAllowed": allowed}}
    return make("policy/v1", "PodDisruptionBudget", namespace, "strict", **fields)


def term(operator, *values, key="app"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def test_pods_that_can_move_or_that_stay_are_not_mentioned():
    pods = [WEB, pod("done", phase="Succeeded"), pod("far", on="w2"), pod("going", deletionTimestamp="then")]
    assert review(pods) == ([], [])


def test_pods_with_no_controller_are_refused_with_a_fix_that_works_for_every_node():
    pods = [pod("a"), pod("b", on="w2", ownerReferences=[{"kind": "ConfigMap"}])]
    refusals, _ = review(pods, nodes=("w1", "w2"))
    assert ["app/a" in refusals[0].cause, "app/b" in refusals[1].cause] == [True, True]
    refusals, advisories = review(pods, nodes=("w1", "w2"), settings=applied({}, edits_of(refusals)))
    assert refusals == []
    assert causes(advisories) == [f"The drain of w{n} deletes app/{p} for good." for n, p in ("1a", "2b")]


def test_an_allowance_that_this_run_does_not_use_is_to_be_taken_out():
    settings = {"discardPodsOn": ["w9"]}
    assert applied(settings, edits_of(review([WEB], settings=settings)[1])) == {}


@pytest.mark.parametrize(
    ("strict", "holds"),
    [
        (budget({"matchLabels": {"app": "web"}}), True),
        (budget({}), True),
        (budget(term("In", "web", "db")), True),
        (budget(term("NotIn", "db")), True),
        (budget(term("Exists")), True),
        (budget(term("DoesNotExist", key="tier")), True),
        (budget({"matchLabels": {"app": "db"}}), False),
        (budget(None), False),
        (budget(term("NotIn", "web")), False),
        (budget(term("DoesNotExist")), False),
        (budget({}, allowed=1), False),
        (budget({}, namespace="other"), False),
    ],
)
def test_a_budget_is_named_if_it_holds_a_pod_of_the_node(strict, holds):
    refusals, advisories = review([WEB], [strict])
    assert refusals == []
    assert ["app/strict allows no eviction" in cause for cause in causes(advisories)] == [True] * holds


def test_scratch_space_that_is_lost_is_named():
    cache = WEB | {"spec": {"nodeName": "w1", "volumes": [{"name": "tmp", "emptyDir": {}}]}}
    assert causes(review([cache])[1]) == ["The drain of w1 deletes the emptyDir volumes of app/web."]

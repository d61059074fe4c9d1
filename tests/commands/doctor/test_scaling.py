from dataclasses import replace
from datetime import timedelta

import pytest
import yaml

from sovereign.live.kube import mesh as cilium
from sovereign.observed import queries
from sovereign.observed.cluster import MeshStatus
from sovereign.observed.resources import Server
from sovereign.plan import labels
from sovereign.render import topics
from sovereign.render.inputs import stand_in
from tests.commands.doctor import healthy
from tests.commands.doctor.healthy import judge

WEB = {"size": "cx33", "fallbackSizes": ["cpx32"], "autoscale": {"min": 1, "max": 2}}
SOLD_OUT = "could not create server type cx33 in region fsn1: error during placement (resource_unavailable)"


def planned(**pool):
    regions = [{"location": "fsn1", "pools": {"web": WEB | pool}}, {"location": "hel1"}]
    return healthy.plan(regions=regions).regions[0]


REGION = planned()
FIRST, FALLBACK = REGION.groups


def server(name, own=None, **more):
    return Server("Server", name, name, {labels.REGION: "fsn1", **(own or {})}, "cx33", 80, "", **more)


def cluster(*states):
    """One autoscaled server for each state: ready, new, down, unjoined, or deleted with its Node left."""
    seen, servers = healthy.evidence(REGION), [server(each.name) for each in REGION.servers]
    digests = topics.digests(REGION, replace(stand_in(REGION), agent_token=healthy.TOKEN), FIRST.pool)
    for number, state in enumerate(states):
        node = healthy.node(
            f"web-{number}", REGION.k3s_version, age=timedelta(minutes=1 if state == "new" else 60)
        )
        node["metadata"]["labels"] = {**FIRST.pool.labels, **digests}
        node["status"]["conditions"][0]["status"] = str(state == "ready")
        if state != "unjoined":
            seen[queries.NODES].append(node)
        if state != "deleted":
            servers.append(server(f"web-{number}", {labels.NODE_GROUP: FIRST.name}, manager="autoscaler"))
    return healthy.with_servers(seen, servers)


def amiss(seen):
    return [(f.check, f.status, f.message) for f in judge(seen) if f.status not in ("ok", "not run")]


def report(seen, text):
    seen[queries.SCALING_STATUS].append(healthy.item("kube-system/status", data={"status": text}))
    return seen


def pause(seen, *groups):
    state = {
        "status": "Backoff",
        "backoffInfo": {"errorCode": "cloudProviderError", "errorMessage": SOLD_OUT},
    }
    listed = [
        {"name": g.name, "scaleUp": state if g in groups else {"status": "NoActivity"}} for g in REGION.groups
    ]
    return report(seen, yaml.safe_dump({"autoscalerStatus": "Running", "nodeGroups": listed}))


@pytest.mark.parametrize(
    ("second", "text"),
    [
        ("ready", "2 servers (min 1, max 2)"),
        ("new", "2 servers (min 1, max 2), 1 still starting"),
        ("unjoined", "2 servers (min 1, max 2), 1 still starting"),
        ("deleted", "1 server (min 1, max 2)"),
    ],
)
def test_nodes_that_come_and_go_are_no_fault(second, text):
    seen = pause(cluster("ready", second))
    assert amiss(seen) == []
    assert [f.message for f in judge(seen) if f.check == "autoscaling"] == [f"web has {text}."]


def test_the_nodes_are_counted_while_hetzner_cannot_be_asked():
    assert amiss(replace(cluster("ready", "new"), project="No token.")) == []


@pytest.mark.parametrize(
    ("states", "end"),
    [((), "below its min."), (("ready",) * 3, "above its max."), (("down",), "Not Ready in web: web-0.")],
)
def test_a_pool_outside_its_bounds_or_with_a_node_down_is_a_warning(states, end):
    [(check, status, message)] = amiss(cluster(*states))
    assert (check, status, message.endswith(end)) == ("autoscaling", "warning", True)


def test_a_failed_scale_up_is_a_failure_once_no_size_is_left():
    text = f"web cannot get a cx33 in fsn1: {SOLD_OUT}"
    assert amiss(pause(cluster("ready"), FIRST)) == [
        ("autoscaling", "warning", f"{text}\nThe autoscaler can still order cpx32.")
    ]
    assert amiss(pause(cluster("ready"), FIRST, FALLBACK))[0] == ("autoscaling", "failure", text)


def test_an_earlier_failure_is_read_from_the_events():
    seen, text = cluster("ready"), f"Scale-up failed for group {FIRST.name}: {SOLD_OUT}"
    for reason in ("FailedToScaleUpGroup", "ScaleDownFailed"):
        age = timedelta(minutes=len(reason))
        seen[queries.SCALING_EVENTS].append(healthy.item("kube-system/e", age, reason=reason, message=text))
    assert amiss(seen) == [
        ("autoscaling", "warning", f"web failed to get a cx33 in fsn1, 20 min ago: {text}")
    ]


@pytest.mark.parametrize("text", ["", "a: b: c", "plain words", "nodeGroups: [1]"])
def test_a_status_in_another_form_is_unknown(text):
    assert [each[:2] for each in amiss(report(cluster("ready"), text))] == [("autoscaling", "unknown")]


@pytest.mark.parametrize(("topic", "status"), [(topics.SSH, "failure"), (topics.IMAGE, "warning")])
def test_the_settings_check_covers_working_nodes(topic, status):
    seen = cluster("ready", "new")
    for node in seen[queries.NODES][-2:]:
        node["metadata"]["labels"][topic] = "old"
    [(check, found, message)] = amiss(seen)
    assert (check, found, "web-0" in message, "web-1" in message) == ("settings", status, True, False)


def test_the_versions_check_covers_working_nodes():
    seen = cluster("ready")
    seen[queries.NODES][-1]["status"]["nodeInfo"]["kubeletVersion"] = "v1.35.1+k3s1"
    assert [each[:2] for each in amiss(seen)] == [("versions", "failure")]


@pytest.mark.parametrize(("state", "faults"), [("new", []), ("ready", [("mesh-peers", "failure")])])
def test_a_new_node_need_not_have_reached_the_mesh(state, faults):
    seen = cluster(state)
    seen = replace(seen, mesh=[*seen.mesh, MeshStatus(cilium.AGENT, "web-0", {})])
    assert [each[:2] for each in amiss(seen)] == faults


def test_the_nodes_of_a_size_that_left_the_stack_file_are_for_up_to_delete():
    seen = replace(cluster("ready"), region=planned(size="cx43", autoscale={"max": 2}))
    [(check, status, message)] = amiss(seen)
    assert (check, status) == ("nodes", "warning") and "web-0. `pulumi up` drains" in message


def test_a_private_pool_needs_the_gateway_before_it_has_a_server():
    assert [planned(publicAddress=public).needs_gateway for public in (True, False)] == [False, True]

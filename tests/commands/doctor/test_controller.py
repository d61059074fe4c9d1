from dataclasses import replace
from datetime import timedelta

import pytest

from sovereign.live.kube.nodes import SERVER_ID
from sovereign.observed import queries
from sovereign.observed.objects import name
from sovereign.observed.resources import Server
from sovereign.plan import labels
from tests.commands.doctor import healthy
from tests.commands.doctor.healthy import NOW, item, judge


def region(on):
    return healthy.evidence(healthy.plan(cloudController=on).regions[0])


def found(seen, check):
    return [(f.status, f.message) for f in judge(seen) if f.check == check]


def add_service(seen, minutes=60, ip=None, annotations=None, **spec):
    status = {"loadBalancer": {"ingress": [{"ip": ip}]} if ip else {}}
    spec["type"] = "LoadBalancer"
    service = item("a/web", timedelta(minutes=minutes), annotations, spec=spec, status=status)
    service["metadata"]["uid"] = "now"
    seen[queries.SERVICES].append(service)
    return seen


def event(message, minutes, uid="now"):
    last = (NOW - timedelta(minutes=minutes)).isoformat()
    return item("a/event", involvedObject={"uid": uid}, message=message, lastTimestamp=last)


def test_a_pending_service_fails_with_its_own_last_warning():
    seen = add_service(region(True), minutes=3)
    seen[queries.SERVICE_EVENTS].extend([event("old", 3), event("no quota", 2), event("other", 1, "deleted")])
    text = "a/web has had no load balancer for 3 min. Its last warning: no quota"
    assert (found(seen, "services"), found(seen, "leftovers")[0][0]) == ([("failure", text)], "ok")


@pytest.mark.parametrize(("minutes", "status"), [(1, "warning"), (6, "failure")])
def test_the_controller_gets_some_minutes(minutes, status):
    assert found(add_service(region(True), minutes), "services")[0][0] == status


def test_with_no_controller_the_fix_turns_ours_on():
    seen = add_service(region(False), minutes=0)
    [(status, message)] = found(seen, "services")
    assert status == "failure" and "Set sovereign:cloudController to true" in message
    [(_, message)] = found(replace(seen, region=region(True).region), "services")
    assert message.endswith("is not installed yet; run `pulumi up`.")


@pytest.mark.parametrize("query", queries.WORKLOADS)
def test_nobody_is_told_to_run_ours_beside_the_kits(query):
    seen = add_service(region(False))
    pod = {"spec": {"containers": [{"image": "hetznercloud/hcloud-cloud-controller-manager:v1"}]}}
    seen[query].append(item("cloud/ccm", spec={"template": pod}))
    [(_, message)] = found(seen, "services")
    assert "cloud/ccm" in message and "cloudController" not in message


@pytest.mark.parametrize("on", [True, False])
def test_a_service_with_a_class_waits_for_another_controller(on):
    [(status, message)] = found(add_service(region(on), loadBalancerClass="vpn"), "services")
    assert status == "warning" and message.endswith("a controller of the class vpn.")


def subnet(value):
    return {"annotations": {"load-balancer.hetzner.cloud/private-subnet-ip-range": value}}


@pytest.mark.parametrize(
    ("on", "given", "status"),
    [
        (True, {}, "ok"),
        (True, subnet("10.0.192.0/24"), "ok"),
        (True, subnet("10.0.1.0/24"), "warning"),
        (True, subnet("nonsense"), "warning"),
        (True, {"loadBalancerClass": "vpn"}, "warning"),
        (False, {}, "warning"),
    ],
)
def test_only_a_balancer_that_destroy_leaves_is_a_leftover(on, given, status):
    seen = add_service(region(on), ip="203.0.113.9", **given)
    assert [found(seen, check)[0][0] for check in ("services", "leftovers")] == ["ok", status]


@pytest.mark.parametrize(
    ("on", "adopted", "listed", "statuses"),
    [
        (True, "2", None, ["warning"]),
        (True, "2", "2", ["warning"]),
        (True, None, "2", ["warning"]),
        (True, None, "1", ["ok"]),
        (True, "1", None, ["ok"]),
        (True, None, None, ["ok"]),
        (False, "2", "2", []),
    ],
)
def test_a_node_in_use_that_names_a_lost_server_is_warned_of(on, adopted, listed, statuses):
    seen = region(on)
    cp1 = seen[queries.NODES][0]
    cp1["spec"] = {"providerID": "hcloud://1"}
    cp1["metadata"]["annotations"] = {SERVER_ID: adopted} if adopted else {}
    servers = [Server("Server", listed, name(cp1), {labels.REGION: "fsn1"}, "cpx22", 80, "")]
    seen = healthy.with_servers(seen, servers) if listed else replace(seen, project="Hetzner did not answer.")
    assert [status for status, _ in found(seen, "provider-ids")] == statuses

import json
import random
import re
import subprocess
import sys

import pytest

from tests.commands.cli.running import sovereign
from tests.plan.support import GIT, MESH, SECURE, STACKS, regions, settings, write
from tests.support import ROOT

THREE = ROOT / "stacks/Pulumi.three-regions.yaml"


def facts(file):
    ran = sovereign("plan", file, "--json")
    assert (ran.code, ran.err) == (0, "")
    return json.loads(ran.out)


def test_json_has_each_regions_identity_variables_and_servers():
    region = facts(THREE)["regions"][1]
    keys = ("name", "location", "slot", "meshName", "meshId", "podCidr", "serviceCidr")
    assert [region[key] for key in keys] == [
        "hel1",
        "hel1",
        1,
        "omantel-hel",
        2,
        "10.43.0.0/16",
        "10.97.0.0/16",
    ]
    assert [(server["name"], server["role"], server["size"]) for server in region["servers"]] == [
        ("catalyst-omantel-omani-works-hel1-cp1", "control-plane", "cpx22"),
        ("catalyst-omantel-omani-works-hel1-w1", "worker", "cpx32"),
    ]
    assert region["substitute"] == {
        "SOVEREIGN_FQDN": "omantel.omani.works",
        "SOVEREIGN_LB_IP": "<load balancer's address>",
        "MARKETPLACE_ENABLED": "false",
        "PARENT_DOMAINS_YAML": '[{name: "omantel.omani.works", role: "primary"}]',
        "CLUSTER_MESH_NAME": "omantel-hel",
        "CLUSTER_MESH_ID": "2",
        "SOVEREIGN_REGION_KEY": "hel1",
        "HCLOUD_LB_LOCATION": "hel1",
        "TEAM": "recovery",
    }


def test_the_table_has_a_row_per_region_and_the_warnings():
    lines = sovereign("plan", THREE).out.splitlines()
    assert lines[4].split() == ["hel1", "hel1", "1", "omantel-hel", "2", "10.43.0.0/16", "10.97.0.0/16"]
    assert [line for line in lines if line.startswith("warning: ")] == [
        f"warning: {warning}" for warning in facts(THREE)["warnings"]
    ]


@pytest.mark.parametrize("file", STACKS, ids=lambda file: file.name)
def test_each_example_packs_into_16_kib(file):
    assert 4096 < facts(file)["userData"]["bytes"] <= 16 * 1024


def test_each_stack_of_a_split_shows_the_servers_that_it_builds():
    def counts(stack):
        return {r["name"]: len(r["servers"]) for r in facts(ROOT / f"stacks/Pulumi.{stack}.yaml")["regions"]}

    assert counts("split") == {"fsn1": 1, "hel1": 0}
    assert counts("split-hel1") == {"hel1": 5}


def test_a_stack_that_builds_no_region_has_a_plan(tmp_path):
    file = write(tmp_path, settings(regions=[{"location": "fsn1", "stack": "south"}]))
    assert facts(file)["userData"] is None
    assert sovereign("plan", file).code == 0


def test_the_cost_counts_european_prices_and_names_the_rest(tmp_path):
    file = write(
        tmp_path, settings(regions=regions({"location": "fsn1", "workers": {"size": "ccx13"}}, "sin"))
    )
    cost = facts(file)["cost"]
    assert cost["eurosPerMonth"] == pytest.approx(19.49 + 2 * 0.50 + 7.49)
    assert cost["lacking"] == ["1 x ccx13 in fsn1", "1 x cpx22 in sin", "1 x IPv4 in sin", "1 x lb11 in sin"]
    assert ", ".join(cost["lacking"]) in sovereign("plan", file).out


@pytest.mark.parametrize(
    ("given", "said"), [(MESH, True), ({**MESH, "nodeAddress": "public"}, False), ({}, False)]
)
def test_only_a_private_mesh_is_said_to_stay_in_its_zone(tmp_path, given, said):
    assert ("will stay in its zone" in sovereign("plan", write(tmp_path, settings(**given))).out) == said


@pytest.mark.parametrize("form", [[], ["--json"], ["--diagram"]])
def test_no_form_shows_a_secret(tmp_path, form):
    file = write(tmp_path, settings(gitops={**GIT, "token": "hunter2", "substitute": {"HIDDEN": SECURE}}))
    ran = sovereign("plan", file, *form)
    assert ran.code == 0
    assert not re.search("hunter2|ciphertext", ran.out + ran.err)
    assert "HIDDEN" not in facts(file)["regions"][0]["substitute"]


@pytest.mark.parametrize("where", ["variable", "node file"])
def test_user_data_over_the_limit_is_refused(tmp_path, where):
    noise = random.Random(1).randbytes(30_000).hex()
    given = {
        "variable": {"gitops": {**GIT, "substitute": {"NOISE": noise}}},
        "node file": {"nodeFiles": [{"path": "/etc/noise", "content": noise, "role": "worker"}]},
    }[where]
    ran = sovereign("plan", write(tmp_path, settings(**given, regions=[{"location": "fsn1", "workers": {}}])))
    assert (ran.code, ran.out) == (2, "")
    assert "Hetzner takes 32,768" in ran.err


def test_bad_input_exits_2_and_names_the_file(tmp_path):
    for file in (tmp_path, tmp_path / "absent.yaml", write(tmp_path, settings(clusterMeshId=256))):
        ran = sovereign("plan", file, "--json")
        assert (ran.code, ran.out) == (2, "")
        assert ran.err.startswith(f"{file}: ")
    assert sovereign("plan", THREE, "--json", "--diagram").code == 2


def test_the_diagram_nests_pools_in_regions_in_networks_and_links_every_pair(tmp_path):
    given = regions({"location": "fsn1", "workers": {"count": 2}}, "ash", "hel1")
    text = sovereign("plan", write(tmp_path, settings(**MESH, regions=given)), "--diagram").out
    assert re.findall(r"subgraph (\w+)", text) == ["zone0", "region0", "region2", "zone1", "region1"]
    assert re.findall(r'region0pool\d\["(.*)"\]', text) == ["cp: 1 x cpx22", "w: 2 x cpx32"]
    assert re.findall(r'region(\d) <-->\|"public mesh"\| region(\d)', text) == [
        ("0", "1"),
        ("0", "2"),
        ("1", "2"),
    ]
    assert "<-->" not in sovereign("plan", write(tmp_path, settings(regions=given)), "--diagram").out


def test_plan_does_not_import_pulumi():
    command = [sys.executable, "-X", "importtime", "-m", "sovereign", "plan", THREE]
    trace = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in trace.splitlines()}
    assert "pydantic" in imported
    assert [name for name in imported if name.startswith(("pulumi", "grpc", "lightkube"))] == []


EU = ["fsn1", "nbg1", "hel1"]
SPREAD = {
    "location": "fsn1",
    "controlPlane": {"count": 3, "locations": EU},
    "workers": {
        "count": 2,
        "size": "cx33",
        "fallbackSizes": ["cpx32", "cx43"],
        "locations": EU[1:],
        "publicAddress": False,
    },
}


def spread(folder, region=(), **given):
    return write(folder, settings(namePrefix="a", regions=[SPREAD | dict(region)], **given))


def test_each_server_has_its_location_its_address_and_its_fallback_sizes(tmp_path):
    file = spread(tmp_path)
    servers = facts(file)["regions"][0]["servers"]
    assert [(s["location"], s["publicAddress"], s["size"], s["fallbackSizes"]) for s in servers] == [
        *((location, True, "cpx22", []) for location in EU),
        *((location, False, "cx33", ["cpx32", "cx43"]) for location in EU[1:]),
    ]
    lines = [" ".join(line.split()) for line in sovereign("plan", file).out.splitlines()]
    assert "2 x cx33 (or cpx32, cx43) a-w1 to a-w2 in nbg1, hel1, with no public address" in lines
    assert "Gateway of eu-central: a-gateway, cpx12 in fsn1." in lines


def test_the_cost_has_the_dearest_size_the_gateway_and_the_apis_balancer(tmp_path):
    cost = facts(spread(tmp_path, apiEndpoint="loadBalancer"))["cost"]
    assert cost["eurosPerMonth"] == pytest.approx(3 * 19.49 + 2 * 35.49 + 11.49 + 4 * 0.50 + 2 * 7.49)
    assert cost["lacking"] == []


def test_a_fallback_size_with_no_price_is_lacking_in_each_servers_location(tmp_path):
    cost = facts(spread(tmp_path, {"workers": SPREAD["workers"] | {"fallbackSizes": ["ccx13"]}}))["cost"]
    assert cost["eurosPerMonth"] == pytest.approx(3 * 19.49 + 2 * 8.49 + 11.49 + 4 * 0.50 + 7.49)
    assert cost["lacking"] == ["1 x ccx13 in nbg1", "1 x ccx13 in hel1"]


def test_only_the_sovereigns_stack_pays_for_the_gateway_and_renders_it(tmp_path):
    given = settings(namePrefix="a", gateway={"size": "cx23"}, regions=[{"location": "fsn1", "stack": "b"}])
    whole = write(tmp_path, given)
    part = write(tmp_path, {"partOf": "prod", "region": "fsn1", "workers": {"publicAddress": False}}, "b")
    for file, euros, built in ((whole, 5.49 + 0.50, True), (part, 19.49 + 0.50 + 35.49 + 7.49, False)):
        found = facts(file)
        assert found["cost"]["eurosPerMonth"] == pytest.approx(euros)
        assert [gateway["builtHere"] for gateway in found["gateways"]] == [built]
        assert bool(found["dns"]["records"]) != built
        assert sovereign("render", file, "--out", tmp_path / file.stem).code == 0
        assert (tmp_path / file.stem / "a-gateway.yaml").exists() == built


ALONE = "All its servers are in fsn1, so it does not survive the loss of that location."
SINGLE = "In one location only: the load balancer (fsn1), the gateway (hel1)."


@pytest.mark.parametrize(
    ("region", "survives", "said"),
    [
        ({}, True, ["It survives the loss of any one of fsn1, nbg1, hel1.", SINGLE]),
        (
            {"controlPlane": {"count": 3, "locations": EU[:2]}},
            False,
            ["It does not survive the loss of fsn1: etcd would have no majority.", SINGLE],
        ),
        ({"controlPlane": {}, "workers": {}}, False, [ALONE]),
        (
            {"controlPlane": {}, "workers": {"publicAddress": False}},
            False,
            [ALONE, "In one location only: the gateway (hel1)."],
        ),
    ],
)
def test_it_says_whether_a_cluster_survives_the_loss_of_a_location(tmp_path, region, survives, said):
    file = spread(tmp_path, region, gateway={"location": "hel1"})
    assert facts(file)["regions"][0]["locationLoss"]["survives"] == survives
    assert re.findall(r"(?m)^  (.*(?:the loss of|one location only).*)", sovereign("plan", file).out) == said


@pytest.mark.parametrize("zone", [None, "omani.works"])
def test_it_lists_the_dns_records_and_who_writes_them(tmp_path, zone):
    file = spread(tmp_path, apiEndpoint="dns", **({"dns": {"zone": zone}} if zone else {}))
    found, fqdn = facts(file), "omantel.omani.works"
    assert found["regions"][0]["api"] == {"endpoint": "dns", "name": f"k8s.{fqdn}", "loadBalancer": None}
    assert found["dns"]["zone"] == zone
    assert [(each["name"], each["type"], each["targets"]) for each in found["dns"]["records"]] == [
        *((name, kind, ["a-lb"]) for kind in ("A", "AAAA") for name in (fqdn, f"*.{fqdn}")),
        (f"k8s.{fqdn}", "A", ["a-cp1", "a-cp2", "a-cp3"]),
    ]
    assert ("DNS records for you to create" in sovereign("plan", file).out) == (zone is None)


def test_the_diagram_has_locations_private_pools_the_gateway_and_the_apis_balancer(tmp_path):
    text = sovereign("plan", spread(tmp_path, apiEndpoint="loadBalancer"), "--diagram").out
    assert re.findall(r'region0pool\d\["(.*)"\]', text) == [
        "cp: 3 x cpx22 in fsn1, nbg1, hel1",
        "w: 2 x cx33 or cpx32 or cx43 in nbg1, hel1, no public address",
    ]
    assert [line.strip() for line in text.splitlines() if re.search("gateway|API", line)] == [
        'region0api(["API load balancer lb11"]) --> region0pool0',
        'gateway0(["gateway cpx12 in fsn1"])',
        "region0pool1 -.-> gateway0",
    ]


def elastic(tmp_path, **pool):
    web = {"size": "cx33", "fallbackSizes": ["cpx32"], "autoscale": {"min": 1, "max": 3}} | pool
    return write(tmp_path, settings(regions=[{"location": "fsn1", "pools": {"web": web}}]))


def test_an_autoscaled_pool_is_shown_with_its_bounds_and_has_no_servers(tmp_path):
    file = elastic(tmp_path, locations=["fsn1", "hel1"])
    [region] = facts(file)["regions"]
    [pool] = region["autoscaledPools"]
    assert [server["role"] for server in region["servers"]] == ["control-plane"]
    assert (region["cloudController"], pool["min"], pool["max"]) == (True, 1, 3)
    assert [(g["location"], g["size"], g["min"], g["max"]) for g in pool["nodeGroups"]] == [
        ("fsn1", "cx33", 1, 2),
        ("fsn1", "cpx32", 0, 2),
        ("hel1", "cx33", 0, 1),
        ("hel1", "cpx32", 0, 1),
    ]
    rows = [" ".join(line.split()) for line in sovereign("plan", file).out.splitlines()]
    assert "1 to 3 x cx33 (or cpx32) web, autoscaled in fsn1, hel1" in rows


def test_the_cost_runs_from_every_pools_min_to_its_max(tmp_path):
    file, fixed, each = elastic(tmp_path), 19.49 + 0.50 + 7.49, 35.49 + 0.50
    cost = facts(file)["cost"]
    assert [cost["minEurosPerMonth"], cost["eurosPerMonth"]] == pytest.approx(
        [fixed + each, fixed + 3 * each]
    )
    assert "About EUR 63.47 to 135.45 a month" in sovereign("plan", file).out


@pytest.mark.parametrize("on", [True, False])
def test_the_cloud_controller_is_shown_and_its_balancers_are_extra(tmp_path, on):
    file = write(tmp_path, settings(cloudController=on))
    found, text = facts(file), sovereign("plan", file).out
    assert found["cost"]["minEurosPerMonth"] == found["cost"]["eurosPerMonth"]
    assert found["regions"][0]["cloudController"] == on
    assert ("cloud controller" in text, "load balancers of Services are extra" in text) == (on, on)
    assert ("cloud controller" in sovereign("plan", file, "--diagram").out) == on


def test_a_private_autoscaled_pool_leads_to_the_gateway(tmp_path):
    file = elastic(tmp_path, publicAddress=False)
    lines = [line.strip() for line in sovereign("plan", file, "--diagram").out.splitlines()]
    assert 'region0lb --> region0pool1["web: autoscaled, 1 to 3 x cx33 or cpx32, no public address"]' in lines
    assert "region0pool1 -.-> gateway0" in lines
    single = facts(file)["regions"][0]["locationLoss"]["inOneLocation"]
    assert "the gateway" in [each["what"] for each in single]

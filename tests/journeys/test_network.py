"""Clusters as Hetzner's users run them: across locations, with private workers, and with DNS."""

import pytest
import yaml

from sovereign.plan import labels
from tests.journeys.harness import GITOPS, nodes, project
from tests.journeys.support import outputs
from tests.support import KEY

pytestmark = pytest.mark.full


def assert_settled(stack):
    steps, warnings = stack.preview("--refresh")
    assert [step for step in steps if step[0] != "refresh"] == []
    assert "this update will" not in warnings and "outside Pulumi" not in warnings


def places(stack):
    return {name: (s["location"], s["serverType"]) for name, s in outputs(stack, "Server").items()}


def test_a_control_plane_grows_over_three_locations_loses_one_and_is_still_updated(tmp_path):
    with project(tmp_path) as stack:
        stack.create(fqdn="t.example.org", namePrefix="t", regions=[{"location": "fsn1"}]).up()
        assert "flux-system" not in stack.sandbox.kubectl("t-cp1", "get", "namespaces", "-oname")

        with stack.edit("regions") as regions:
            spread = {"count": 3, "locations": ["fsn1", "nbg1", "hel1"], "fallbackSizes": ["cx23"]}
            regions[0]["controlPlane"] = spread
        stack.set(apiEndpoint="loadBalancer")
        with stack.sandbox.inject(sold_out=["cpx22@hel1"]):
            assert "give cp1 new settings (the API's address)" in stack.previewed_up()
        assert places(stack) == {
            "t-cp1": ("fsn1", "cpx22"),
            "t-cp2": ("nbg1", "cpx22"),
            "t-cp3": ("hel1", "cx23"),
        }
        found = nodes(stack.sandbox, "t-cp1")["t-cp3"]["metadata"]["labels"]
        assert labels.topology("hel1", "cx23").items() <= found.items()
        assert_settled(stack)

        stack.sandbox.power_off("t-cp1")
        stack.set(gitops=GITOPS | {"substitute": {"TEAM": "core"}})
        assert "t-cp1 is off" in stack.previewed_up()
        kubeconfig = stack.sovereign("kubeconfig", check=True).stdout.strip()
        assert yaml.safe_load(stack.outputs()["kubeconfig"])["current-context"] == "t"
        ask = ("get", "kustomization", "bootstrap-kit", "-n", "flux-system", "-ojsonpath={..TEAM}")
        assert stack.sandbox.run("kubectl", f"--kubeconfig={kubeconfig}", *ask, check=True).stdout == "core"

        stack.set(gitops=None)
        assert "Flux would delete all that bootstrap-kit applied" in stack.fails("preview")
        stack.set(gitops=GITOPS | {"prune": False})
        stack.up()
        stack.set(gitops=None)
        assert "Removing Flux" in stack.previewed_up()
        assert stack.sandbox.kubectl("t-cp2", "get", "kustomizations,gitrepositories", "-A", "-oname") == ""


def test_private_workers_from_up_to_destroy(tmp_path):
    with project(tmp_path) as stack:
        regions = [{"location": "fsn1", "workers": {"publicAddress": False}}]
        stack.create(fqdn="t.example.org", namePrefix="t", gitops=GITOPS, regions=regions).previewed_up()
        servers, egress = outputs(stack, "Server"), stack.outputs()["egress_ips"]
        assert servers["t-w1"]["ipv4Address"] == "" and egress == [servers["t-gateway"]["ipv4Address"]]
        assert list(nodes(stack.sandbox, "t-cp1")) == ["t-cp1", "t-w1"]
        assert_settled(stack)

        before = stack.server_ids()
        stack.set(sshPublicKeys=[KEY])
        assert "builds t-gateway again, at the same address" in stack.previewed_up()
        assert [name for name, id in stack.server_ids().items() if id != before[name]] == ["t-gateway"]

        stack.sandbox.delete("t-gateway")
        assert "t-gateway" in stack.sovereign("doctor").stdout
        stack.run_printed(stack.fails(), "sovereign recover")
        stack.up()
        stack.sovereign("replace", "w1", "--yes", check=True)
        assert stack.server_ids()["t-w1"] != before["t-w1"]
        assert [outputs(stack, "Server")["t-gateway"]["ipv4Address"]] == egress
        assert stack.preview()[0] == []
        stack.sovereign("doctor", check=True)

        stack.pulumi("destroy", "--yes", "--skip-preview")
        assert stack.sandbox.resources() == []


def test_dns_records_follow_a_change_and_leave_a_foreign_record_alone(tmp_path):
    def record_sets():
        return [each["outputs"] for each in stack.sandbox.resources("ZoneRrset")]

    def written():
        return {
            (f"{each['name']}.example.org", each["type"], record["value"])
            for each in record_sets()
            for record in each["records"]
            if labels.OWNER in each["labels"]
        }

    def foreign():
        return [each for each in record_sets() if labels.OWNER not in each["labels"]]

    def listed():
        return {(each["name"], each["type"], each["value"]) for each in stack.outputs()["dns_records"]}

    with project(tmp_path) as stack:
        stack.sandbox.add_zone("example.org")
        theirs = {"zone": "example.org", "type": "A", "records": [{"value": "127.0.0.9"}]}
        stack.sandbox.add_foreign("ZoneRrset", name="*.t", **theirs)
        regions = [{"location": "fsn1"}, {"location": "hel1", "slot": 1}]
        stack.create(fqdn="t.example.org", dns={"zone": "example.org"}, apiEndpoint="dns", regions=regions)
        assert "did not make: *.t A." in stack.fails()
        assert stack.sandbox.servers() == {}

        stack.sandbox.delete("example.org", "Zone")
        stack.sandbox.add_zone("example.org")
        stack.sandbox.add_foreign("ZoneRrset", name="www.t", **theirs)
        before = foreign()
        stack.up()
        assert written() == listed() and len(written()) == 14
        assert_settled(stack)

        address = stack.outputs()["load_balancer_ips_by_region"]["hel1"]
        stack.set(regions=regions[1:], retire=["fsn1"])
        stack.previewed_up()
        assert written() == listed() and len(written()) == 5 and ("t.example.org", "A", address) in written()

        stack.pulumi("destroy", "--yes", "--skip-preview")
        assert written() == set() and foreign() == before and len(stack.sandbox.resources("Zone")) == 1

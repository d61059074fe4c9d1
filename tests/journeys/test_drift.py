"""Each kind of cloud resource and of object is changed and deleted behind Pulumi's back."""

import json

import pytest

from sovereign.plan import labels
from sovereign.sandbox.client import TOKEN
from sovereign.sandbox.hetzner.client import ProjectClient
from tests.journeys.harness import GITOPS, nodes, project
from tests.support import KEY

pytestmark = pytest.mark.full

SETTINGS = {
    "fqdn": "t.example.org",
    "namePrefix": "t",
    "gitops": GITOPS,
    "dns": {"zone": "example.org"},
    "sshPublicKeys": [KEY],
    "storage": "hcloud-volumes",
    "secrets": [{"name": "db", "namespace": "shop", "data": {"password": {"generate": 24}}}],
    "regions": [{"location": "fsn1", "workers": {"count": 1}, "pools": {"db": {"publicAddress": False}}}],
}
PATHS = ("servers", "networks", "firewalls", "load_balancers", "primary_ips", "placement_groups", "ssh_keys")


class Console(ProjectClient):
    """What someone can do in Hetzner's console."""

    def ours(self, path):
        return [each for each in self.all(path) if labels.OWNER in each["labels"]]

    def do(self, path, name, verb, **body):
        self.act(path, self.get(path, name)["id"], verb, **body)

    @property
    def record_sets(self):
        return f"zones/{self.get('zones', 'example.org')['id']}/rrsets"

    def view(self):
        def comparable(value):
            if isinstance(value, dict):
                return {
                    key: comparable(each) for key, each in value.items() if key not in (labels.UPDATES, "ip")
                }
            return (
                sorted(map(comparable, value), key=lambda each: json.dumps(each, sort_keys=True))
                if isinstance(value, list)
                else value
            )

        return {path: comparable(self.ours(path)) for path in (*PATHS, self.record_sets)}


def repaired_by_one_up(stack, *named):
    """The preview and `doctor` name each difference, and Pulumi counts it as a change."""
    preview = stack.fails("preview", "--expect-no-changes")
    doctor = " ".join(stack.sovereign("doctor").stdout.split())
    assert "no changes were expected" in preview
    assert [each for each in named if each not in preview] == [], preview
    assert [each for each in named if each.replace("/", " ", 1) not in doctor and each not in doctor] == []
    stack.up()
    assert "outside Pulumi" not in stack.pulumi("preview", "--expect-no-changes").stdout.lower()


def every_cloud_resource_is_changed(stack, console):
    before = console.view()
    for path in PATHS:
        _, id = min((each["name"], each["id"]) for each in console.ours(path))
        console.send("PUT", f"/{path}/{id}", {"name": "renamed", "labels": {}})
    console.send(
        "PUT", f"/placement_groups/{console.get('placement_groups', 't-founded')['id']}", {"labels": {}}
    )
    firewall, balancer = (console.get(path, "renamed") for path in ("firewalls", "load_balancers"))
    worker = {"type": "server", "server": {"id": console.get("servers", "t-w1")["id"]}}
    console.act("firewalls", firewall["id"], "set_rules", rules=[])
    console.act("firewalls", firewall["id"], "remove_from_resources", remove_from=[worker])
    console.act("load_balancers", balancer["id"], "change_type", load_balancer_type="lb21")
    console.act("load_balancers", balancer["id"], "change_algorithm", type="least_connections")
    console.act("load_balancers", balancer["id"], "update_service", listen_port=80, destination_port=1)
    console.act("load_balancers", balancer["id"], "delete_service", listen_port=443)
    console.act("load_balancers", balancer["id"], "remove_target", **_target(balancer))
    console.do(
        "load_balancers", "renamed", "detach_from_network", network=balancer["private_net"][0]["network"]
    )
    (route,) = console.get("networks", "renamed")["routes"]
    console.do("networks", "renamed", "delete_route", **route)
    console.send("PUT", f"/primary_ips/{console.get('primary_ips', 'renamed')['id']}", {"auto_delete": True})
    first, second, *_ = (each["id"] for each in console.ours(console.record_sets) if each["type"] == "A")
    console.act(console.record_sets, first, "set_records", records=[{"value": "127.0.0.9"}])
    console.delete(console.record_sets, second)
    repaired_by_one_up(
        stack,
        *("was renamed to renamed", "has lost the labels", "has other rules", "has lost its firewall"),
        *("has the type lb21", "has the algorithm", "was changed", "was deleted", "has other values"),
        "would be deleted with its server",
    )
    assert console.view() == before


def _target(balancer):
    return {key: balancer["targets"][0][key] for key in ("type", "label_selector")}


def a_server_is_resized(stack, console):
    size = console.get("servers", "t-w1")["server_type"]["name"]
    console.do("servers", "t-w1", "poweroff")
    console.do("servers", "t-w1", "change_type", server_type="cpx42", upgrade_disk=False)
    console.do("servers", "t-w1", "poweron")
    assert "t-w1 has the size cpx42" in stack.sovereign("doctor").stdout
    assert "resize" in stack.fails("preview", "--expect-no-changes")
    stack.up()
    assert console.get("servers", "t-w1")["server_type"]["name"] == size
    assert not nodes(stack.sandbox, "t-cp1")["t-w1"]["spec"].get("unschedulable")


def cloud_resources_are_deleted(stack, console):
    def kinds():
        return sorted(each["kind"] for each in stack.sandbox.resources())

    before = kinds()
    for server in ("t-w1", "t-gateway"):
        stack.sandbox.delete(server)
    for each in console.ours("firewalls"):
        console.act("firewalls", each["id"], "remove_from_resources", remove_from=each["applied_to"])
    for path in ("load_balancers", "ssh_keys", "placement_groups", "firewalls"):
        for each in console.ours(path):
            console.delete(path, each["id"])
    console.delete("networks", console.get("networks", "t-net")["id"])
    console.delete("primary_ips", console.get("primary_ips", "t-gateway")["id"])
    assert "Server/t-w1 was deleted" in stack.sovereign("doctor").stdout
    with stack.watching() as seen:
        output = stack.fails()
    assert seen == [] and "Server/t-w1=stale" in output, output
    stack.run_printed(output, "sovereign recover")
    stack.up()
    assert kinds() == before
    assert set(nodes(stack.sandbox, "t-cp1")) == {"t-cp1", "t-w1", "t-db1"}
    assert "No placement group holds t-cp1, t-db1" in stack.pulumi("preview", "--expect-no-changes").stdout
    assert console.get("servers", "t-cp1")["public_net"]["firewalls"]


def one_of_each_kind(stack):
    resources = json.loads(stack.pulumi("stack", "export", "--show-secrets").stdout)["deployment"][
        "resources"
    ]
    kinds = {each["type"]: each for each in resources if each["type"].startswith("kubernetes:")}
    found = {}
    for kind, each in kinds.items():
        namespace, _, name = each["id"].rpartition("/")
        found[kind.rpartition(":")[2]] = ("-n", namespace or "default", name)
    assert {"HelmChart", "Secret", "Namespace", "GitRepository", "Kustomization"} <= found.keys()
    return found


def every_kind_of_object_is_changed_and_deleted(stack):
    def content():
        live = {kind: stack.sandbox.get("t-cp1", kind, *place) for kind, place in kinds.items()}
        return {
            kind: (each["metadata"]["annotations"], each.get("spec"), each.get("data"))
            for kind, each in live.items()
        }

    kinds = one_of_each_kind(stack) | {"HelmChart": ("-n", "kube-system", "hcloud-csi")}
    before = content()
    changes = {
        "Secret": {"data": dict.fromkeys(before["Secret"][2], "eA==")},
        "HelmChart": {"spec": {"version": "1"}},
    }
    for kind, place in kinds.items():
        change = changes.get(kind, {"metadata": {"annotations": {"pulumi.com/skipAwait": "no"}}})
        stack.sandbox.kubectl("t-cp1", "patch", kind, *place, "--type=merge", "-p", json.dumps(change))
    repaired_by_one_up(stack, *(f"{place[2]} was changed" for place in kinds.values()))
    assert content() == before

    for kind, place in sorted(kinds.items(), key=lambda each: each[0] == "Namespace"):
        stack.sandbox.kubectl("t-cp1", "delete", kind, *place, "--wait=false")
    repaired_by_one_up(stack, *(f"{place[2]} was deleted" for place in kinds.values()))
    assert content() == before


def a_label_of_a_node_counts_as_a_change(stack):
    with stack.edit("regions") as regions:
        regions[0]["workers"]["labels"] = {"tier": "web"}
    assert "tier" in stack.fails("preview", "--expect-no-changes")
    assert "1 updated" in stack.up()
    stack.sandbox.kubectl("t-cp1", "label", "node", "t-w1", "tier-")
    assert "tier" in stack.fails("preview", "--expect-no-changes")
    stack.up()
    assert nodes(stack.sandbox, "t-cp1")["t-w1"]["metadata"]["labels"]["tier"] == "web"
    with stack.watching() as seen:
        stack.up("--expect-no-changes")
    assert seen == []


def test_what_is_changed_by_hand_is_named_and_repaired(tmp_path):
    with project(tmp_path) as stack:
        stack.sandbox.add_zone("example.org")
        stack.create(**SETTINGS).up()
        console = Console.over_http(stack.sandbox.env()["HCLOUD_ENDPOINT"], TOKEN)
        every_cloud_resource_is_changed(stack, console)
        a_server_is_resized(stack, console)
        every_kind_of_object_is_changed_and_deleted(stack)
        a_label_of_a_node_counts_as_a_change(stack)
        cloud_resources_are_deleted(stack, console)

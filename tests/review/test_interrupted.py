"""What a killed update left in the cloud without writing it to the state."""

import shlex

import pytest

from sovereign.errors import InputError
from sovereign.observed.project import ObservedProject, Resource
from sovereign.plan import labels
from sovereign.review import interrupted


def resource(kind, logical, package="hcloud", **inputs):
    token = f"{package}:index/x:{kind}"
    return {"type": token, "urn": f"urn:pulumi:prod::fleet::{token}::{logical}", "inputs": inputs}


MADE, FOREIGN, ABSENT = (resource("Server", name, name=name) for name in ("made", "foreign", "absent"))
ATTACHMENT = resource("LoadBalancerNetwork", "lb", loadBalancerId=5, subnetId="3-10.0.1.0/24")
KILLED = {
    "resources": [MADE | {"id": "replaced"}, resource("Firewall", "fw")],
    "pending_operations": [
        *({"type": "creating", "resource": each} for each in (MADE, FOREIGN, ABSENT, ATTACHMENT)),
        {"type": "creating", "resource": resource("PrivateKey", "key", "tls")},
        {"type": "deleting", "resource": resource("Server", "old", name="made")},
    ],
}


def test_the_command_records_only_what_this_stack_made():
    cloud = (
        Resource("Server", "7", "made", {labels.OWNER: "prod"}),
        Resource("Server", "8", "foreign", {labels.OWNER: "other"}),
    )
    words = shlex.split(
        interrupted.command(KILLED, ObservedProject("prod", "prod", cloud), "prod").replace("\\\n", "")
    )
    assert words == ["sovereign", "recover", "--stack", "prod", "Server/made=7", "LoadBalancerNetwork/lb=5-3"]


def test_settling_lists_each_resource_once_and_leaves_nothing_pending():
    settled, urns = interrupted.settle(KILLED, {"Server/made": "7", "LoadBalancerNetwork/lb": "5-3"})
    assert [each.get("id") for each in settled["resources"]] == ["7", None, "5-3"]
    assert urns == [MADE["urn"], ATTACHMENT["urn"]]
    assert interrupted.pending(settled) == {}
    # Some resources are read by the id in their outputs.
    assert settled["resources"][0]["outputs"] == MADE["inputs"] | {"id": "7"}


def test_a_creation_that_is_not_pending_is_bad_input():
    with pytest.raises(InputError, match="Server/old"):
        interrupted.settle(KILLED, {"Server/old": "9"})


def test_a_resource_that_is_gone_is_read_again_and_the_command_can_be_repeated():
    gone = {"resources": [MADE | {"id": "7", "custom": True}]}
    command = interrupted.command(gone, ObservedProject("prod", "prod", ()), "prod", ["Server/made"])
    assert command.endswith(" Server/made=stale")
    settled, urns = interrupted.settle(gone, {"Server/made": "stale", "Server/read": "stale"})
    assert (settled["resources"], urns) == (gone["resources"], [MADE["urn"]])


def test_the_command_records_what_another_sovereign_of_the_program_made():
    other = resource("Server", "b", name="b", labels={labels.OWNER: "second"})
    killed = {"pending_operations": [{"type": "creating", "resource": other}]}
    cloud = ObservedProject("prod", "prod", (Resource("Server", "7", "b", {labels.OWNER: "second"}),))
    assert interrupted.command(killed, cloud, "prod").endswith("Server/b=7")

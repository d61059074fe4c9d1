"""The plan's list of cloud resources, held against what the program declares."""

from collections import Counter

import pytest

from sovereign import plan as planning
from sovereign.plan import resources
from sovereign.testing import preview
from tests.support import ROOT

PLANS = {file.name: planning.load(file) for file in sorted((ROOT / "stacks").glob("Pulumi.*.yaml"))}
WHOLE = [name for name, plan in PLANS.items() if plan.built == plan.regions]
# Their names follow from the operator's keys, which the project may have already.
UNLISTED = "SshKey"
COMPARED = {*resources.KINDS, "NetworkSubnet"} - {UNLISTED}


@pytest.mark.parametrize("name", WHOLE)
def test_the_list_has_exactly_what_the_program_declares(name):
    declared = [
        (kind, each.inputs.get("name", ""))
        for each in preview(ROOT / "stacks" / name).resources
        if each.type.startswith("hcloud:") and (kind := each.type.rpartition(":")[2]) in COMPARED
    ]
    listed = [(each.kind, each.name) for each in resources.of_stack(PLANS[name])]
    # Hetzner or the autoscaler makes the servers and addresses that have no name.
    assert Counter(declared) == Counter(each for each in listed if each[1] or each[0] == "NetworkSubnet")


def test_the_stacks_of_a_sovereign_share_its_resources_out():
    whole, part = PLANS["Pulumi.split.yaml"], PLANS["Pulumi.split-hel1.yaml"]
    ours, theirs = ({each.name for each in resources.of_stack(plan)} - {""} for plan in (whole, part))
    assert ours and theirs and ours.isdisjoint(theirs)
    assert {each.name for each in resources.of_sovereign(whole)} - {""} <= ours | theirs

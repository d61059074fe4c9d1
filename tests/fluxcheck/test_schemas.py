"""The schemas of Kubernetes that ship with the package."""

import json
import re

import pytest

from sovereign import pins
from sovereign.fluxcheck import schemas


def test_the_releases_have_no_gap_and_hold_each_pin():
    releases = schemas.kubernetes_releases()
    assert releases == [f"1.{25 + number}" for number in range(len(releases))]
    assert {"1.37", schemas.minor(pins.K3S), schemas.minor(pins.OPENOVA_K3S)} <= set(releases)


@pytest.mark.parametrize("release", schemas.kubernetes_releases())
def test_each_reference_leads_to_a_definition_of_the_same_release(release):
    definitions = schemas.kubernetes(release).definitions
    named = set(re.findall(r"#/\$defs/([\w.-]+)", json.dumps(definitions)))
    assert named and named <= definitions.keys()


def test_each_release_serves_its_own_versions():
    kind = "autoscaling", "HorizontalPodAutoscaler"
    assert list(schemas.kubernetes("1.25").kinds[kind]) == ["v1", "v2", "v2beta2"]
    assert list(schemas.kubernetes("1.26").kinds[kind]) == ["v1", "v2"]


def test_a_field_called_description_is_kept():
    assert (
        "description"
        in schemas.kubernetes("1.37").kinds["scheduling.k8s.io", "PriorityClass"]["v1"]["properties"]
    )

"""Who owns the fields of our objects, and whether an object is what was declared."""

import pytest

from sovereign.live.kube.client import path_of
from sovereign.live.kube.objects import HAND_MANAGER, LiveObjects, is_applied, is_suspended
from sovereign.render.kube import UNMANAGED, make
from tests.live.kube.fake import Fake, run

FLUX = "kustomize.toolkit.fluxcd.io/v1"
SPEC = {"path": "./kit", "ports": [{"port": 80}], "empty": {}}
BODY = make(FLUX, "Kustomization", "flux-system", "kit", metadata={"annotations": {"a": "b"}}, spec=SPEC)
PORT = 'k:{"port":80,"protocol":"TCP"}'


def owner(manager, spec, operation="Update", **more):
    fields = {"f:spec": spec}
    return {"manager": manager, "operation": operation, "apiVersion": FLUX, "fieldsV1": fields, **more}


def held(*owners, **spec):
    metadata = BODY["metadata"] | {"resourceVersion": "7", "managedFields": list(owners)}
    return BODY | {"metadata": metadata, "spec": SPEC | spec}


def owners_after(*owners):
    """None if nothing was written."""
    cluster, live = Fake(held(*owners)), held(*owners)
    cluster.objects[path_of(BODY)]["metadata"].pop("resourceVersion")
    run(LiveObjects(cluster).keep_additions(BODY, live))
    if not cluster.writes:
        return None
    metadata = cluster.named("kit")["metadata"]
    assert metadata["resourceVersion"] == "7"
    return metadata["managedFields"]


def test_what_kubectl_added_changes_owner_and_what_it_overwrote_does_not():
    ports = {PORT: {".": {}, "f:port": {}, "f:name": {}}, 'k:{"port":81}': {".": {}}}
    assert owners_after(owner("kubectl-edit", {"f:suspend": {}, "f:path": {}, "f:ports": ports})) == [
        owner("kubectl-edit", {"f:path": {}, "f:ports": {PORT: {".": {}, "f:port": {}}}}),
        owner(HAND_MANAGER, {"f:suspend": {}, "f:ports": {PORT: {"f:name": {}}, 'k:{"port":81}': {".": {}}}}),
    ]


def test_later_additions_join_the_earlier_ones():
    before = [owner(HAND_MANAGER, {"f:a": {}}), owner("kubectl", {"f:b": {}}, "Apply")]
    assert owners_after(*before, owner("kubectl-patch", {"f:c": {}})) == [
        owner(HAND_MANAGER, {"f:a": {}, "f:b": {}, "f:c": {}})
    ]


def test_nothing_is_written_unless_kubectl_added_a_field():
    copy = {"f:metadata": {"f:annotations": {"f:kubectl.kubernetes.io/last-applied-configuration": {}}}}
    assert not owners_after(
        owner("flux", {"f:suspend": {}}),
        owner("kubectl-patch", {"f:path": {}}),
        owner("kubectl-patch", {"f:replicas": {}}, subresource="scale"),
        owner("kubectl-client-side-apply", {}) | {"fieldsV1": copy},
    )


OURS = owner("sovereign", {"f:path": {}}, "Apply")


@pytest.mark.parametrize(
    ("live", "applied"),
    [
        (held(OURS), True),
        (held(OURS, empty=None, ports=[{"port": 80.0, "protocol": "TCP"}]), True),
        (held(OURS, owner("flux", {"f:suspend": {}}), suspend=True), True),
        (held(OURS, path="./old"), False),
        (held(OURS, ports=[{"port": 80}, {"port": 81}]), False),
        (held(owner("sovereign", {"f:removed": {}}, "Apply"), removed=1), False),
        (held(OURS | {"fieldsV1": {"f:metadata": {}}}), False),
        (held(), True),
        (held(path="./old"), False),
    ],
)
def test_an_object_is_applied_when_it_has_our_fields_and_none_that_we_dropped(live, applied):
    assert is_applied(BODY, live) is applied


def test_only_an_object_of_flux_counts_as_suspended():
    job = make("batch/v1", "CronJob", "a", "b", spec={"suspend": True})
    assert list(map(is_suspended, (held(suspend=True), held(suspend=False), job))) == [True, False, False]


def test_an_object_with_an_irregular_plural_is_not_taken_for_missing():
    here, gone = (make("example.org/v1", "Gateway", "web", name) for name in ("here", "gone"))
    cluster, served = Fake(), {"kind": "Gateway", "name": "gateways", "namespaced": True}
    cluster.objects["/apis/example.org/v1"] = {"resources": [served, served | {"name": "gateways/status"}]}
    cluster.objects["/apis/example.org/v1/namespaces/web/gateways/here"] = here
    assert run(LiveObjects(cluster).read([here, gone])) == [here, None]


def noted(body, **metadata):
    return body | {"metadata": body["metadata"] | metadata}


@pytest.mark.parametrize(
    ("body", "live", "expected"),
    [
        (BODY, BODY, None),
        (BODY, None, "was deleted"),
        (BODY, noted(BODY, deletionTimestamp="then"), "was deleted"),
        (BODY, held(path="./other"), "was changed"),
        (BODY, held(suspend=True), None),
        (BODY, noted(held(path="./other"), labels={"kustomize.toolkit.fluxcd.io/name": "kit"}), None),
        (noted(BODY, annotations={UNMANAGED: "true"}), None, None),
        (noted(BODY, annotations={"example.org/single-use": "true"}), None, None),
    ],
)
def test_what_was_done_by_hand_is_named_unless_the_object_was_given_away(body, live, expected):
    assert run(LiveObjects(Fake(*filter(None, [live]))).difference(body, body, live)) == expected


def test_an_edit_that_pulumi_has_yet_to_apply_is_no_change_by_hand():
    old = BODY | {"spec": {"path": "./old"}}
    assert run(LiveObjects(Fake(old)).difference(BODY, old, old)) is None

import pytest

from sovereign.live.kube import probe
from sovereign.live.kube.client import ApiError
from sovereign.live.waiting import NotYet
from sovereign.observed import queries
from sovereign.observed.cluster import Volume
from sovereign.render.kube import make
from tests.live.kube.fake import Fake, node, pinned, run, volume


def replica(of, on, **spec):
    spec = {"volumeName": of, "nodeID": on, "healthyAt": "then", "failedAt": ""} | spec
    return make("longhorn.io/v1beta2", "Replica", "longhorn-system", f"{of}-{on}", spec=spec)


def test_a_volume_is_held_by_a_node_only_when_its_data_is_there():
    cluster = Fake(
        volume("a", "local-path", local={}, nodeAffinity=pinned("kubernetes.io/hostname", "w1")),
        volume("b", "", False, hostPath={}, nodeAffinity=pinned("metadata.name", "w2", "matchFields")),
        volume("c", "hcloud-volumes", csi={"volumeHandle": "9"}, nodeAffinity=pinned("metadata.name", "w1")),
    )
    assert run(probe.survey(cluster, queries.for_update())).volumes == (
        Volume("app/a", "local-path", frozenset(["w1"])),
        Volume("pv-b", "", frozenset(["w2"])),
        Volume("app/c", "hcloud-volumes"),
    )


def test_only_whole_longhorn_replicas_count_also_for_a_volume_that_kubernetes_does_not_know():
    cluster = Fake(
        volume("db", "longhorn", csi={"volumeHandle": "v1"}),
        replica("v1", "w1"),
        replica("v1", "w2"),
        replica("v1", "rebuilding", healthyAt=""),
        replica("v1", "failed", failedAt="then"),
        replica("v1", ""),
        replica("restored", "w2"),
    )
    assert run(probe.survey(cluster, queries.for_update())).volumes == (
        Volume("app/db", "longhorn", frozenset(["w1", "w2"])),
        Volume("restored", "longhorn", frozenset(["w2"])),
    )


def test_only_what_we_installed_is_taken_for_ours():
    def by(manager):
        return {"managedFields": [{"manager": manager}]}

    cluster = Fake(
        make("v1", "Namespace", None, "kube-system", metadata={"uid": "u"}),
        node("cp1"),
        make("helm.cattle.io/v1", "HelmChart", "kube-system", "hcloud-csi", metadata=by("sovereign")),
        make("helm.cattle.io/v1", "HelmChart", "kube-system", "longhorn", metadata=by("kubectl")),
        make("apps/v1", "Deployment", "system-upgrade", "system-upgrade-controller", metadata=by("flux")),
    )
    seen = run(probe.observe(cluster))
    assert (seen.uid, list(seen.nodes), seen.addons) == (
        "u",
        ["cp1"],
        {"hcloud-volumes"},
    )


def test_an_api_without_its_system_namespace_is_not_up_yet():
    with pytest.raises(NotYet):
        run(probe.observe(Fake()))


def test_a_server_that_cannot_read_secrets_yet_does_not_stop_the_run_that_would_mend_it():
    class Halfway(Fake):
        async def request(self, method, path, *more, **query):
            if path.endswith("/secrets"):
                raise ApiError("identity transformer tried to read encrypted data", 500)
            return await super().request(method, path, *more, **query)

    system = make("v1", "Namespace", None, "kube-system", metadata={"uid": "u"})
    assert run(probe.observe(Halfway(system, node("cp1")))).charts is None


def test_an_odd_object_spoils_only_its_own_query_in_a_survey():
    record = make("v1", "Secret", "kube-system", "release", data={"release": "WVdKag=="})
    seen = run(probe.survey(Fake(record, node("cp1")), queries.for_update()))
    assert list(seen.nodes) == ["cp1"] and seen.charts is None
    assert "not in a form" in seen.answers[queries.HELM_RECORDS[0]]

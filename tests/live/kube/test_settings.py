"""The delivery of a settings Job, against a cluster whose pod ends as each test says."""

import pytest

from sovereign.errors import SovereignError
from sovereign.live.kube import nodes, settings
from sovereign.on_node import UNDONE
from sovereign.render import topics
from sovereign.render.kube import make
from sovereign.render.node_job import SettingsJob
from tests.live.kube.fake import Fake, node, run

OLD = {topics.SSH: "old", topics.PACKAGES: "old"}
JOB = SettingsJob(
    "w1",
    600,
    make("batch/v1", "Job", "kube-system", "the-job"),
    make("v1", "Secret", "kube-system", "the-files"),
    [topics.SSH, topics.PACKAGES],
    {topics.SSH: "new"},
)


class Cluster(Fake):
    def __init__(self, state, job_status=None):
        pod = make("v1", "Pod", "kube-system", "pod", status={"containerStatuses": [{"state": state}]})
        super().__init__(node("w1", metadata={"labels": dict(OLD)}), pod)
        self.job_status, self.created = job_status or {}, []

    async def request(self, method, path, body=None, kind=None, **query):
        if method != "POST":
            return await super().request(method, path, body, kind, **query)
        made = body | {"metadata": body["metadata"] | {"uid": "1"}, "status": self.job_status}
        self.put(made)
        self.created.append(made)
        return made

    def deliver(self):
        run(settings.deliver(self, JOB, nodes.node(self.named("w1")), 60))

    def outcome(self):
        assert not self.named("the-job") and not self.named("the-files")
        found = nodes.node(self.named("w1"))
        return found.labels, list(found.settings_pending)


def test_a_job_that_succeeds_leaves_the_new_labels_and_nothing_else():
    cluster = Cluster({"terminated": {"exitCode": 0}})
    cluster.deliver()
    assert cluster.outcome() == ({topics.SSH: "new"}, [])
    assert cluster.created[1]["metadata"]["ownerReferences"][0]["name"] == "the-job"


def test_a_change_that_was_undone_puts_back_the_labels_that_k3s_overwrote():
    cluster = Cluster({"running": {}})
    ended = {"terminated": {"exitCode": UNDONE, "message": "fatal: unknown flag"}}
    overwritten = node("w1", metadata={"labels": {topics.SSH: "new"}})
    cluster.at(5, overwritten, cluster.named("pod") | {"status": {"containerStatuses": [{"state": ended}]}})
    with pytest.raises(SovereignError, match="fatal: unknown flag"):
        cluster.deliver()
    assert cluster.outcome() == (OLD, [])


@pytest.mark.parametrize(
    ("state", "status", "words"),
    [
        (
            {"waiting": {"reason": "ImagePullBackOff"}},
            {},
            "60 s for the settings Job on w1 to start.*ImagePull",
        ),
        ({"running": {}}, {}, "600 s for the settings Job on w1"),
        ({"running": {}}, {"failed": 1}, "Its pod was stopped"),
        ({"terminated": {"exitCode": 137}}, {}, "the code 137"),
    ],
)
def test_an_unknown_outcome_stays_pending_for_the_next_run(state, status, words):
    cluster = Cluster(state, status)
    with pytest.raises(SovereignError, match=f"(?s){words}"):
        cluster.deliver()
    assert cluster.outcome() == (OLD, JOB.due)


def test_a_pod_that_fails_between_two_reads_still_shows_its_output():
    class Racing(Cluster):
        async def items(self, *args, **query):
            found = await super().items(*args, **query)
            ended = {"terminated": {"exitCode": UNDONE, "message": "fatal: unknown flag"}}
            self.named("pod")["status"] = {"containerStatuses": [{"state": ended}]}
            self.named("the-job")["status"] = {"failed": 1}
            return found

    with pytest.raises(SovereignError, match="fatal: unknown flag"):
        Racing({"waiting": {"reason": "ContainerCreating"}}).deliver()


def test_what_a_killed_run_left_is_deleted_before_the_job_is_made():
    class Strict(Cluster):
        async def request(self, method, path, body=None, kind=None, **query):
            assert method != "POST" or not self.named(body["metadata"]["name"])
            return await super().request(method, path, body, kind, **query)

    cluster = Strict({"terminated": {"exitCode": 0}})
    cluster.put(JOB.job, JOB.files)
    cluster.deliver()
    assert cluster.outcome() == ({topics.SSH: "new"}, [])

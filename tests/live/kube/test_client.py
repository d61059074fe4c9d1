"""The client, against HTTP servers on loopback."""

import asyncio

import pytest
import yaml

from sovereign.live.kube.client import ApiError, connect, path_of
from sovereign.render.kube import make
from tests.live.loopback import Answer, dead, serve

JSON = (("Content-Type", "application/json"),)


def ask(question, avoid=(), **servers):
    kubeconfig = {
        "clusters": [{"name": name, "cluster": {"server": url}} for name, url in servers.items()],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "admin"}} for name in servers],
        "users": [{"name": "admin", "user": {"token": "token"}}],
    }

    async def main():
        async with connect(yaml.safe_dump(kubeconfig), avoid) as cluster:
            return await question(cluster)

    return asyncio.run(main())


def answering(status, body="{}"):
    return serve(lambda request: Answer(200) if request.path == "/readyz" else Answer(status, body, JSON))


@pytest.mark.parametrize(
    ("body", "path"),
    [
        (make("v1", "Node", None, "a"), "/api/v1/nodes/a"),
        (make("storage.k8s.io/v1", "StorageClass", None, "a"), "/apis/storage.k8s.io/v1/storageclasses/a"),
        (make("x.io/v1", "GitRepository", "ns", "a"), "/apis/x.io/v1/namespaces/ns/gitrepositories/a"),
    ],
)
def test_an_objects_path(body, path):
    assert path_of(body) == path


def test_the_first_ready_server_is_chosen_unless_it_is_about_to_go():
    with dead() as down, serve(lambda _: Answer(500)) as (starting, _), answering(200) as (up, _):
        servers = {"cp1": down, "cp2": starting, "cp3": up, "cp4": up}
        assert ask(lambda cluster: cluster.context(), **servers) == "cp3"
        assert ask(lambda cluster: cluster.context(), ["cp3"], **servers) == "cp4"
        with pytest.raises(ApiError, match=r"cp1: .* gives .*; cp2: .* is not ready \(HTTP 500\)"):
            ask(lambda cluster: cluster.context(), ["cp3", "cp4"], **servers)


def test_after_a_server_fails_the_next_request_goes_to_another():
    async def twice(cluster):
        with pytest.raises(ApiError):
            await cluster.get("/api/v1/nodes/a")
        return await cluster.get("/api/v1/nodes/a")

    answers = iter([Answer(200)])
    with serve(lambda _: next(answers, None)) as (dying, _), answering(200, '{"ok": 1}') as (up, _):
        assert ask(twice, cp1=dying, cp2=up) == {"ok": 1}


def test_absent_is_no_error_and_forbidden_is_never_taken_for_it():
    with answering(404) as (url, _):
        assert ask(lambda cluster: cluster.items("/apis/x.io/v1/things"), cp1=url) == []
    with (
        answering(403, '{"message": "denied"}') as (url, _),
        pytest.raises(ApiError, match="denied") as error,
    ):
        ask(lambda cluster: cluster.items("/api/v1/persistentvolumes"), cp1=url)
    assert error.value.status == 403


def test_it_applies_under_the_field_manager_of_the_boot():
    with answering(200) as (url, requests):
        ask(lambda cluster: cluster.apply(make("v1", "Namespace", None, "a")), cp1=url)
    assert requests[-1].path == "/api/v1/namespaces/a?fieldManager=sovereign&force=true"
    assert requests[-1].headers["Content-Type"] == "application/apply-patch+yaml"

import base64
import json
import pickletools

import dill
import pytest
from minio import Minio, S3Error
from pulumi.dynamic.dynamic import serialize_provider

from sovereign.components.dynamic import BucketProvider, BucketUserProvider, PostbackProvider
from sovereign.live import postback
from sovereign.sandbox.client import Sandbox
from tests.live.loopback import Answer, dead, put, serve

STORE = {"url": "http://127.0.0.1:1", "region": "fsn1", "access_key": "access", "secret_key": "secret"}
BUCKET = STORE | {"bucket": "logs"}
USER = STORE | {
    "owner": "p/s/loki",
    "user_access_key": "loki",
    "user_secret_key": "password",
    "buckets": {"logs": "read"},
}
POSTBACK = {"token": "token", "kubeconfig": "first"}

# What stacks hold in `__provider`. Every later release must load these.
STORED = {
    "BucketProvider": (
        "gASVNgAAAAAAAACMHHNvdmVyZWlnbi5jb21wb25lbnRzLmR5bmFtaWOUjA5CdWNrZXRQcm92aWRlcpSTlCmBlC4="
    ),
    "BucketUserProvider": (
        "gASVOgAAAAAAAACMHHNvdmVyZWlnbi5jb21wb25lbnRzLmR5bmFtaWOUjBJCdWNrZXRVc2VyUHJvdmlkZXKUk5QpgZQu"
    ),
    "PostbackProvider": (
        "gASVOAAAAAAAAACMHHNvdmVyZWlnbi5jb21wb25lbnRzLmR5bmFtaWOUjBBQb3N0YmFja1Byb3ZpZGVylJOUKYGULg=="
    ),
}


@pytest.mark.parametrize("provider", [BucketProvider, BucketUserProvider, PostbackProvider])
def test_the_state_holds_only_the_providers_name(provider):
    pickled = base64.b64decode(serialize_provider(provider()))
    texts = [value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str | bytes)]
    assert texts == ["sovereign.components.dynamic", provider.__name__]
    assert type(dill.loads(base64.b64decode(STORED[provider.__name__]))) is provider


@pytest.mark.parametrize(("provider", "props"), [(BucketProvider(), BUCKET), (BucketUserProvider(), USER)])
def test_every_input_but_the_pickle_is_an_update_in_place(provider, props):
    olds = props | {"__provider": "old"}
    assert not provider.diff("", olds, props | {"__provider": "new"}).changes
    for key in props:
        result = provider.diff("", olds, olds | {key: "changed"})
        assert (key, result.changes, result.replaces) == (key, True, None)


def test_refresh_and_destroy_pass_a_dead_endpoint_and_say_which_user_stays(capsys):
    with dead() as url:
        for provider, props in [(BucketProvider(), BUCKET), (BucketUserProvider(), USER)]:
            assert provider.read("", props | {"url": url}).outs == props | {"url": url}
            provider.delete("", props | {"url": url})
    [warning] = capsys.readouterr().err.splitlines()
    assert "p/s/loki" in warning


@pytest.mark.parametrize(("status", "again"), [(204, False), (403, False), (503, True)])
def test_the_postback_is_sent_again_only_for_want_of_a_verdict_or_to_a_new_receiver(
    status, again, monkeypatch
):
    monkeypatch.setattr(postback, "ATTEMPTS", 1)
    provider = PostbackProvider()
    with serve(lambda _: Answer(status)) as (url, _):
        props = POSTBACK | {"url": url}
        outs = provider.create(props).outs
    assert (f"HTTP {status}" in outs["refusal"]) if status != 204 else outs["refusal"] == ""
    assert provider.diff("", outs, props | {"kubeconfig": "renewed", "__provider": "new"}).changes is again
    assert provider.diff("", outs, props | {"token": "new"}).changes
    assert provider.diff("", outs, props | {"url": "http://127.0.0.1:1"}).changes


PROGRAM = """
import json, pathlib, pulumi
from sovereign.components.dynamic import Bucket, BucketUser, Postback

given = json.loads(pathlib.Path("given.json").read_text())
store = given["store"]
for name, versioning in given["buckets"].items():
    Bucket(name, **store, bucket=name, versioning=versioning)
for name, key in given["users"].items():
    BucketUser(name, **store, user_access_key=key, user_secret_key="user-secret", buckets={"logs": "read"})
for region in (None, "hel1", "nbg1"):
    config = pulumi.Output.secret(given["kubeconfig"])
    sent = Postback(str(region), url=given["url"], token="bearer-secret", kubeconfig=config, region=region)
    pulumi.export(str(region), sent.refusal)
"""


@pytest.mark.full
def test_a_life_through_the_real_engine(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "Pulumi.yaml").write_text("name: dynamic\nruntime: python\n")
    (project / "__main__.py").write_text(PROGRAM)
    statuses = {"/": 204, "/?region=hel1": 403, "/?region=nbg1": 503}
    with Sandbox(tmp_path / "sandbox") as sandbox, serve(lambda r: Answer(statuses[r.path])) as (url, sent):
        endpoint, access_key, secret_key = sandbox.s3()
        store = {"url": endpoint, "region": "us-east-1", "access_key": access_key, "secret_key": secret_key}
        given = {"store": store, "url": url, "kubeconfig": "kubeconfig-secret"}
        given |= {
            "buckets": {"logs": True, "dropped": None},
            "users": {"a": "key-a", "b": "key-b", "c": "key-c"},
        }

        def pulumi(*words, check=True, **changes):
            given.update(changes)
            (project / "given.json").write_text(json.dumps(given))
            return sandbox.run("pulumi", "--non-interactive", *words, cwd=project, check=check)

        def s3(*keys):
            return Minio(endpoint.removeprefix("http://"), *keys, secure=False, region="us-east-1")

        def reads(key):
            try:
                return s3(key, "user-secret").get_object("logs", "object").data == b"data"
            except S3Error:
                return False

        def refusals():
            return json.loads(pulumi("stack", "output", "--json").stdout)

        root = s3(access_key, secret_key)
        pulumi("stack", "init", "test")
        pulumi("up", "--yes")
        put(root, "logs")
        assert root.get_bucket_versioning("logs").status == "Enabled"
        assert all(map(reads, ["key-a", "key-b", "key-c"]))
        first = refusals()
        assert (first["None"], "403" in first["hel1"], "tries again" in first["nbg1"]) == ("", True, True)

        sent.clear()
        statuses["/?region=nbg1"] = 204
        pulumi("up", "-fy", buckets={"logs": True}, users={"a": "key-a2", "renamed": "key-b"})
        assert [request.path for request in sent] == ["/?region=nbg1"]
        assert refusals() == first | {"nbg1": ""}
        assert [key for key in ["key-a", "key-a2", "key-b", "key-c"] if reads(key)] == ["key-a2", "key-b"]

        pulumi("up", "-fy", "--refresh", "--expect-no-changes", kubeconfig="kubeconfig-secret, renewed")
        assert len(sent) == 1

        failed = pulumi("up", "-fy", check=False, store=store | {"secret_key": "wrong-secret"})
        assert failed.returncode
        assert "does not accept the secretKey" in failed.stdout
        assert "Traceback" not in failed.stdout + failed.stderr

        pulumi("destroy", "-fy")
        assert not reads("key-b")
        assert {bucket.name for bucket in root.list_buckets()} == {"logs", "dropped"}
        assert root.get_object("logs", "object").data == b"data"

    # The backend keeps every checkpoint.
    history = "".join(path.read_text() for path in (sandbox.dir / "state").rglob("*.json"))
    assert "dynamic/sovereign:Postback" in history
    secrets = [secret_key, "wrong-secret", "key-a", "user-secret", "bearer-secret", "kubeconfig-secret"]
    assert [secret for secret in secrets if secret in history] == []

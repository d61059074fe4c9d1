"""Against a real MinIO; a small fake gives the answers that only a shared service has."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from minio import Minio, MinioAdmin, S3Error
from minio.credentials import StaticProvider

from sovereign.errors import SovereignError
from sovereign.live import s3
from sovereign.live.s3 import Store
from sovereign.sandbox.client import Sandbox
from tests.live.loopback import Answer, dead, put, serve

PASSWORD = "a-user's-secret"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("s3")) as sandbox:
        s3 = sandbox.s3()
        yield Store(s3.endpoint, "us-east-1", s3.access_key, s3.secret_key)


def client(store, access_key=None, secret_key=PASSWORD):
    keys = (access_key, secret_key) if access_key else (store.access_key, store.secret_key)
    return Minio(store.url.removeprefix("http://"), *keys, secure=False, region=store.region)


def admin(store):
    keys = StaticProvider(store.access_key, store.secret_key)
    return MinioAdmin(endpoint=store.url.removeprefix("http://"), credentials=keys, secure=False)


def outcome(action, *arguments):
    try:
        action(*arguments)
    except S3Error as error:
        return error.code
    return "allowed"


def test_the_keys_are_not_in_the_repr():
    assert repr(Store("http://s3", "fsn1", "ACCESS", "SECRET")) == "Store(url='http://s3', region='fsn1')"


def test_an_existing_bucket_is_adopted_with_its_objects(store):
    s3.ensure_bucket(store, "adopted")
    put(client(store), "adopted")
    s3.ensure_bucket(store, "adopted")
    assert client(store).get_object("adopted", "object").data == b"data"


def test_versioning_follows_the_setting_only_when_it_is_given(store):
    seen = []
    for versioning in (None, False, True, None, True, False, None):
        s3.ensure_bucket(store, "versioned", versioning)
        seen.append(client(store).get_bucket_versioning("versioned").status)
    assert seen == [None, None, "Enabled", "Enabled", "Enabled", "Suspended", "Suspended"]


def test_a_user_gets_its_own_buckets_and_nothing_else(store):
    for name in ("logs", "logs-other", "shared"):
        s3.ensure_bucket(store, name)
        put(client(store), name)
    for _ in range(2):
        s3.ensure_user(store, "loki", PASSWORD, {"logs": "readWrite", "shared": "read"}, owner="loki")
    loki = client(store, "loki")
    rights = {
        name: [outcome(loki.get_object, name, "object"), outcome(put, loki, name)]
        for name in ("logs", "shared", "logs-other")
    }
    assert rights == {
        "logs": ["allowed", "allowed"],
        "shared": ["allowed", "AccessDenied"],
        "logs-other": ["AccessDenied", "AccessDenied"],
    }
    assert [item.object_name for item in loki.list_objects("shared")] == ["object"]
    assert outcome(loki.remove_bucket, "logs") == "AccessDenied"

    s3.ensure_user(store, "loki", "a-new-secret", {"shared": "read"}, owner="loki")
    assert outcome(loki.get_object, "shared", "object") == "SignatureDoesNotMatch"
    assert outcome(client(store, "loki", "a-new-secret").get_object, "logs", "object") == "AccessDenied"
    with pytest.raises(SovereignError, match=r"make the bucket logs .* may not"):
        s3.ensure_bucket(replace(store, access_key="loki", secret_key="a-new-secret"), "logs")


def test_a_user_goes_with_its_last_owner_and_leaves_no_policy(store):
    before = json.loads(admin(store).policy_list()).keys()
    for owner in ("old-name", "new-name"):
        s3.ensure_user(store, "renamed", PASSWORD, {"logs": "read"}, owner=owner)
    s3.remove_user(store, "renamed", owner="old-name")
    assert outcome(client(store, "renamed").list_buckets) != "InvalidAccessKeyId"
    for _ in range(2):
        s3.remove_user(store, "renamed", owner="new-name")
    assert outcome(client(store, "renamed").list_buckets) == "InvalidAccessKeyId"
    assert json.loads(admin(store).policy_list()).keys() == before


def test_a_user_made_by_hand_is_left_alone(store):
    admin(store).user_add("by-hand", PASSWORD)
    admin(store).policy_set("readwrite", user="by-hand")
    with pytest.raises(SovereignError, match=r"already has a user .* readwrite"):
        s3.ensure_user(store, "by-hand", "another-secret", {"logs": "read"}, owner="ours")
    assert outcome(client(store, "by-hand").list_buckets) == "allowed"


def test_snapshots_are_one_folders_own_and_in_the_order_taken(store):
    s3.ensure_bucket(store, "etcd")
    for key in (
        "a.example/fsn1/etcd-snapshot-cp1-1700000600",
        "a.example/fsn1/etcd-snapshot-cp2-1700000000.zip",
        "a.example/fsn1/copied-by-hand",
        "a.example/fsn1/.metadata/etcd-snapshot-cp1-1700000600",
        "a.example/fsn1-2/etcd-snapshot-cp1-1700000900",
    ):
        put(client(store), "etcd", key)
    found = s3.snapshots(store, "etcd", "a.example/fsn1")
    assert found[:2] == [
        ("etcd-snapshot-cp2-1700000000.zip", datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)),
        ("etcd-snapshot-cp1-1700000600", datetime(2023, 11, 14, 22, 23, 20, tzinfo=UTC)),
    ]
    assert [snapshot.name for snapshot in found[2:]] == ["copied-by-hand"]
    assert s3.snapshots(store, "etcd", "a.example/hel1") == []
    with pytest.raises(SovereignError, match="no such bucket"):
        s3.snapshots(store, "absent", "a.example/fsn1")


CALLS = [
    lambda store: s3.ensure_bucket(store, "any"),
    lambda store: s3.ensure_user(store, "any", PASSWORD, {"any": "read"}, owner="any"),
    lambda store: s3.remove_user(store, "any", owner="any"),
    lambda store: s3.snapshots(store, "any", "any"),
]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(("field", "setting"), [("access_key", "accessKey"), ("secret_key", "secretKey")])
def test_a_wrong_key_is_named_and_not_shown(store, call, field, setting):
    with pytest.raises(SovereignError, match=f"--secret --path sovereign:objectStorage.{setting}$") as error:
        call(replace(store, **{field: "the-wrong-key"}))
    assert "the-wrong-key" not in str(error.value)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("silent", [False, True])
def test_a_dead_endpoint_is_named(call, silent, monkeypatch):
    monkeypatch.setattr(s3, "READ_SECONDS", 0.05)
    with dead(silent=silent) as url, pytest.raises(SovereignError, match=f"at {url}: no answer"):
        call(Store(url, "fsn1", "access", "secret"))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("status", [200, 404])
def test_a_web_page_is_not_taken_for_a_store(call, status):
    with (
        serve(lambda _: Answer(status, "<html><br>")) as (url, _),
        pytest.raises(SovereignError, match="not that of the service expected"),
    ):
        call(Store(url, "fsn1", "access", "secret"))


def xml(status, body):
    return Answer(status, body, (("Content-Type", "application/xml"),))


def refusal(status, code):
    return xml(status, f"<Error><Code>{code}</Code></Error>")


NO_BUCKETS = xml(200, "<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>")


def test_somebody_elses_bucket_is_refused():
    answers = {"GET": NO_BUCKETS, "PUT": refusal(409, "BucketAlreadyExists")}
    with (
        serve(lambda request: answers[request.method]) as (url, _),
        pytest.raises(SovereignError, match=r"buckets\.backups: the name is taken"),
    ):
        s3.ensure_bucket(Store(url, "fsn1", "access", "secret"), "backups")


@pytest.mark.parametrize("made", [Answer(200), refusal(409, "BucketAlreadyOwnedByYou")])
def test_only_calls_that_hetzner_permits_are_made_and_a_new_bucket_is_waited_for(made):
    unversioned = xml(200, "<VersioningConfiguration/>")
    answers = iter([NO_BUCKETS, made, refusal(404, "NoSuchBucket"), unversioned, Answer(200)])
    with serve(lambda _: next(answers)) as (url, requests):
        s3.ensure_bucket(Store(url, "fsn1", "access", "secret"), "backups", True)
    assert [(request.method, request.path) for request in requests] == [
        ("GET", "/"),
        ("PUT", "/backups"),
        ("GET", "/backups?versioning="),
        ("GET", "/backups?versioning="),
        ("PUT", "/backups?versioning="),
    ]
    assert not any("x-amz-acl" in request.headers for request in requests)


def test_a_bucket_or_a_user_that_was_changed_by_hand_is_noticed(store):
    assert not s3.has_bucket(store, "watched", None) and not s3.has_user(store, "watcher", owner="o")
    s3.ensure_bucket(store, "watched", True)
    s3.ensure_user(store, "watcher", PASSWORD, {"watched": "read"}, owner="o")
    assert [s3.has_bucket(store, "watched", each) for each in (None, True, False)] == [True, True, False]
    assert [s3.has_user(store, "watcher", owner=each) for each in ("o", "other")] == [True, False]

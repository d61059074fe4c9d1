"""Buckets on any S3 service, users on MinIO, and the etcd snapshots in a bucket.

Hetzner denies calls on a bucket's policy, so none is made, and none on its ACL: a new bucket is private.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import certifi
import tenacity
import urllib3
from minio import Minio, MinioAdmin
from minio.commonconfig import ENABLED
from minio.credentials.providers import StaticProvider
from minio.error import MinioAdminException, MinioException, S3Error
from minio.versioningconfig import SUSPENDED, VersioningConfig

from sovereign.errors import SovereignError

CONNECT_SECONDS = 3.0
READ_SECONDS = 8.0
NEW_BUCKET_SECONDS = 20.0
POLICY_PREFIX = "sovereign-"

_WRONG_KEY = {"InvalidAccessKeyId": "accessKey", "SignatureDoesNotMatch": "secretKey"}
_READ = ["s3:GetObject", "s3:GetObjectVersion"]
_WRITE = ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"]
_LIST = ["s3:GetBucketLocation", "s3:ListBucket", "s3:ListBucketVersions", "s3:ListBucketMultipartUploads"]


@dataclass(frozen=True)
class Store:
    url: str
    region: str
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)


class Snapshot(NamedTuple):
    name: str
    time: datetime


def ensure_bucket(store: Store, bucket: str, versioning: bool | None = None) -> None:
    """Make the bucket or adopt it. With `versioning` None, that setting stays as the bucket has it."""
    with _explained(store, f"make the bucket {bucket}"):
        client = Minio(**_connection(store))
        # Being able to read a bucket does not make it ours; being in this list does.
        if bucket not in {owned.name for owned in client.list_buckets()}:
            _make(client, store, bucket)
        if versioning is not None:
            # A new bucket can take a moment to reach every gateway.
            tenacity.Retrying(
                retry=tenacity.retry_if_exception(lambda error: _code(error) == "NoSuchBucket"),
                stop=tenacity.stop_after_delay(NEW_BUCKET_SECONDS),
                wait=tenacity.wait_exponential(0.25, max=4),
                reraise=True,
            )(_set_versioning, client, bucket, versioning)


def has_bucket(store: Store, bucket: str, versioning: bool | None) -> bool:
    """Whether it is as `ensure_bucket` leaves it."""
    with _explained(store, f"look at the bucket {bucket}"):
        client = Minio(**_connection(store))
        if not client.bucket_exists(bucket):
            return False
        return versioning is None or versioning == _is_versioned(client, bucket)


def has_user(store: Store, access_key: str, *, owner: str) -> bool:
    """Whether it exists, and has our policy."""
    with _explained(store, "look at a MinIO user"):
        return _policy_name(owner, access_key) in _policies(MinioAdmin(**_connection(store)), access_key)


def ensure_user(
    store: Store, access_key: str, secret_key: str, buckets: Mapping[str, str], *, owner: str
) -> None:
    """A MinIO user that may use `buckets` (each `read` or `readWrite`) and nothing else."""
    policy = _policy_name(owner, access_key)
    with _explained(store, "make a MinIO user"):
        admin = MinioAdmin(**_connection(store))
        if foreign := [name for name in _policies(admin, access_key) if not name.startswith(POLICY_PREFIX)]:
            raise SovereignError(
                f"sovereign:objectStorage.users: {store.url} already has a user with this access key and the "
                f"policy {', '.join(foreign)}.\n  Give ours another accessKey, or remove that user."
            )
        admin.policy_add(policy, policy=_policy(buckets))
        admin.user_add(access_key, secret_key)
        admin.policy_set(policy, user=access_key)


def remove_user(store: Store, access_key: str, *, owner: str) -> None:
    policy = _policy_name(owner, access_key)
    with _explained(store, "remove a MinIO user"):
        admin = MinioAdmin(**_connection(store))
        # A renamed entry that keeps its access key has taken the user over before the old entry goes.
        if policy in _policies(admin, access_key):
            admin.user_remove(access_key)
        if policy in json.loads(admin.policy_list()):
            admin.policy_remove(policy)


def snapshots(store: Store, bucket: str, folder: str) -> list[Snapshot]:
    """Oldest first. A name is what `k3s server --cluster-reset-restore-path` takes."""
    prefix = f"{folder.strip('/')}/"
    with _explained(store, f"list the snapshots in {bucket}/{prefix}"):
        # k3s keeps its notes in the subfolder .metadata, which is listed without a time.
        found = [
            _snapshot(item.object_name.removeprefix(prefix), item.last_modified)
            for item in Minio(**_connection(store)).list_objects(bucket, prefix)
            if item.object_name and item.last_modified and not item.is_dir
        ]
    return sorted(found, key=lambda snapshot: (snapshot.time, snapshot.name))


def _snapshot(name: str, uploaded: datetime) -> Snapshot:
    # The time in the name survives a copy to another bucket.
    taken = re.search(r"-(\d{10})(\.zip)?$", name)
    return Snapshot(name, datetime.fromtimestamp(int(taken[1]), UTC) if taken else uploaded)


def _make(client: Minio, store: Store, bucket: str) -> None:
    try:
        client.make_bucket(bucket)
    except S3Error as error:
        if error.code == "BucketAlreadyExists":
            raise SovereignError(
                f"sovereign:objectStorage.buckets.{bucket}: the name is taken at {store.url}, and not by "
                "this key's account.\n  Choose another name, or give the keys of the bucket's owner."
            ) from None
        if error.code != "BucketAlreadyOwnedByYou":
            raise


def _is_versioned(client: Minio, bucket: str) -> bool:
    return client.get_bucket_versioning(bucket).status == ENABLED


def _set_versioning(client: Minio, bucket: str, wanted: bool) -> None:
    if _is_versioned(client, bucket) != wanted:
        client.set_bucket_versioning(bucket, VersioningConfig(ENABLED if wanted else SUSPENDED))


def _policy_name(owner: str, access_key: str) -> str:
    return POLICY_PREFIX + hashlib.sha256(f"{owner}\n{access_key}".encode()).hexdigest()[:20]


def _policy(buckets: Mapping[str, str]) -> dict[str, Any]:
    statements = [
        {"Effect": "Allow", "Action": actions, "Resource": [f"arn:aws:s3:::{resource}"]}
        for bucket, access in buckets.items()
        for resource, actions in {
            bucket: _LIST,
            f"{bucket}/*": _READ + _WRITE if access == "readWrite" else _READ,
        }.items()
    ]
    return {"Version": "2012-10-17", "Statement": statements}


def _policies(admin: MinioAdmin, access_key: str) -> list[str]:
    try:
        names: str = json.loads(admin.user_info(access_key)).get("policyName", "")
    except MinioAdminException as error:
        if _code(error) != "XMinioAdminNoSuchUser":
            raise
        return []
    return [name for name in names.split(",") if name]


def _connection(store: Store) -> dict[str, Any]:
    scheme, _, host = store.url.partition("://")
    # The library's own pool waits five minutes, five times.
    pool = urllib3.PoolManager(
        timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=READ_SECONDS),
        retries=urllib3.Retry(
            total=3,
            connect=1,
            read=0,
            other=0,
            redirect=False,
            backoff_factor=0.3,
            status_forcelist=[500, 502, 503, 504],
            respect_retry_after_header=False,
        ),
        ca_certs=os.environ.get("SSL_CERT_FILE") or certifi.where(),
    )
    return {
        "endpoint": host,
        "secure": scheme == "https",
        "region": store.region,
        "credentials": StaticProvider(store.access_key, store.secret_key),
        "http_client": pool,
    }


def _code(error: BaseException) -> str:
    if isinstance(error, S3Error):
        return error.code or ""
    # The admin client has the answer only as text.
    found = re.search(r'"Code":"(\w+)"', str(error)) if isinstance(error, MinioAdminException) else None
    return found[1] if found else ""


@contextmanager
def _explained(store: Store, action: str) -> Iterator[None]:
    """The library's own messages are left out, since they can quote a key."""
    try:
        yield
    except (
        MinioException,
        MinioAdminException,
        urllib3.exceptions.HTTPError,
        ParseError,
        ValueError,
    ) as error:
        raise SovereignError(
            f"sovereign:objectStorage: could not {action} at {store.url}: {_cause(error)}"
        ) from None


def _cause(error: Exception) -> str:
    code = _code(error)
    if key := _WRONG_KEY.get(code):
        fix = f"pulumi config set --secret --path sovereign:objectStorage.{key}"
        return f"it does not accept the {key} ({code}).\n  Set the right one: {fix}"
    if code == "AccessDenied":
        return "these keys may not do that (AccessDenied).\n  Give keys that may."
    if code == "NoSuchBucket":
        return (
            "there is no such bucket.\n  Declare it in sovereign:objectStorage.buckets and run `pulumi up`."
        )
    fix = "Check sovereign:objectStorage.endpoint and .region"
    if code:
        return f"it answered {code}.\n  {fix}."
    if isinstance(error, urllib3.exceptions.MaxRetryError) and error.reason:
        return f"no answer ({error.reason.__cause__ or error.reason}).\n  {fix}."
    return f"its answer is not that of the service expected ({type(error).__name__}).\n  {fix}."

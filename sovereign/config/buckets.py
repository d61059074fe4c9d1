"""Object storage, and the etcd snapshots that go to it."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from sovereign.config.secret import Secret
from sovereign.config.types import BaseUrl, Folded, Int, Model, Name, Text, matching
from sovereign.config.values import SecretName

BucketName = Annotated[
    Text,
    matching(
        r"[a-z0-9][a-z0-9-]{1,61}[a-z0-9]",
        "a bucket name",
        "Use 3 to 63 lower-case letters, digits and inner dashes",
    ),
]


class Bucket(Model):
    versioning: bool | None = None
    """Keep every version of every object. Default: as the bucket has it."""


def _or_empty(value: object) -> object:
    return {} if value is None else value


BucketEntry = Annotated[Bucket, BeforeValidator(_or_empty, json_schema_input_type=Bucket | None)]


class BucketUser(Model):
    buckets: Annotated[dict[BucketName, Literal["read", "readWrite"]], Field(min_length=1)]
    """The buckets that it may use, each with `read` or `readWrite`."""
    access_key: Text | None = None
    """Its access key. Default: the user's name."""
    secret_key: Secret | None = None
    """Its secret key. Default: generated."""
    secret: SecretName | None = None
    """The Secret that carries its keys. Default: `flux-system/s3-<user>`."""


class ObjectStorageConfig(Model):
    region: Folded | None = None
    """A location of Hetzner Object Storage (fsn1, nbg1, hel1), or the region of `endpoint`."""
    endpoint: Annotated[BaseUrl, matching(r"\w+://[^/]+", "a bare endpoint", "Leave out the path")] | None = (
        None
    )
    """Any other S3 service."""
    access_key: Secret
    """The access key that makes the buckets."""
    secret_key: Secret
    """Its secret key."""
    buckets: dict[BucketName, BucketEntry] = Field(default_factory=dict)
    """Buckets, by name. None is ever deleted."""
    users: dict[Name, BucketUser] = Field(default_factory=dict)
    """MinIO users, by name."""

    @property
    def url(self) -> str:
        return self.endpoint or f"https://{self.region}.your-objectstorage.com"

    @property
    def signing_region(self) -> str:
        return self.region or "us-east-1"


class SnapshotsConfig(Model):
    bucket: BucketName
    """One of `objectStorage.buckets`. Each region has the folder `<fqdn>/<region>`."""
    schedule: Annotated[
        Text,
        matching(
            r"[\d*,/-]+( [\dA-Za-z*,/?-]+){4}", "a cron schedule", 'Write five fields, as "0 */6 * * *"'
        ),
    ] = "0 */6 * * *"
    """When each control-plane server takes one."""
    retention: Annotated[Int, Field(ge=1)] = 28
    """How many to keep of each control-plane server."""

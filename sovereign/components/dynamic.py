"""The dynamic resources.

Stacks store this module's path, the providers' class names and the properties' names, and later releases
are asked to update and delete by them: rename none. A provider is pickled by reference and has no state.
"""

import sys
from collections.abc import Mapping
from typing import Any, ClassVar

from pulumi import Input, Output, ResourceOptions, dynamic, get_project, get_stack

from sovereign.errors import SovereignError
from sovereign.live import postback, s3

Properties = dict[str, Any]

_SECRETS = ("access_key", "secret_key", "user_access_key", "user_secret_key", "token", "kubeconfig")
_STORE = ("url", "region", "access_key", "secret_key")


class _Provider(dynamic.ResourceProvider):
    # The pickled provider holds only a class name. As a secret, it would hide which code a resource needs.
    serialize_as_secret_always = False

    watched: ClassVar[tuple[str, ...]]
    """The inputs that are kept as outputs, and whose change is an update."""

    def converge(self, olds: Properties, news: Properties) -> Properties:
        """Create or update the resource, and return any outputs besides its inputs."""
        raise NotImplementedError

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        # This runs only in the provider's own process, which reports a failure as a formatted traceback.
        sys.tracebacklimit = 0

    def diff(self, _id: str, olds: Properties, news: Properties) -> dynamic.DiffResult:
        changed = any(olds.get(key) != news.get(key) for key in self.watched)
        return dynamic.DiffResult(changes=changed or bool(olds.get("pending")))

    def create(self, props: Properties) -> dynamic.CreateResult:
        return dynamic.CreateResult("sovereign", self.update("", {}, props).outs)

    def update(self, _id: str, olds: Properties, news: Properties) -> dynamic.UpdateResult:
        return dynamic.UpdateResult({key: news.get(key) for key in self.watched} | self.converge(olds, news))


class BucketProvider(_Provider):
    watched = (*_STORE, "bucket", "versioning")

    def converge(self, olds: Properties, news: Properties) -> Properties:
        s3.ensure_bucket(_store(news), news["bucket"], news.get("versioning"))
        return {}


class BucketUserProvider(_Provider):
    watched = (*_STORE, "owner", "user_access_key", "user_secret_key", "buckets")

    def converge(self, olds: Properties, news: Properties) -> Properties:
        store, key, owner = _store(news), news["user_access_key"], news["owner"]
        s3.ensure_user(store, key, news["user_secret_key"], news["buckets"], owner=owner)
        if olds and (olds["user_access_key"], olds["owner"]) != (key, owner):
            s3.remove_user(store, olds["user_access_key"], owner=olds["owner"])
        return {}

    def delete(self, _id: str, props: Properties) -> None:
        try:
            s3.remove_user(_store(props), props["user_access_key"], owner=props["owner"])
        except SovereignError as error:
            # The endpoint and keys come from the state, and no edit can correct them. An error here would
            # block every later update.
            cause = str(error).splitlines()[0]
            fix = f"The user declared as {props['owner']} stays; remove it with `mc admin user rm`."
            print(f"warning: {cause} {fix}", file=sys.stderr)


class PostbackProvider(_Provider):
    watched = ("url", "token")

    def converge(self, olds: Properties, news: Properties) -> Properties:
        state, reason = postback.send(news["url"], news["token"], news["kubeconfig"], news.get("region"))
        sequel = {
            "accepted": "",
            "refused": " It is sent again only when sovereign:kubeconfigPostback's url or token changes.",
            "unreachable": " The next `pulumi up` tries again.",
        }
        return {"refusal": reason + sequel[state], "pending": state == "unreachable"}


def _store(props: Properties) -> s3.Store:
    return s3.Store(*(props[key] for key in _STORE))


class _Resource(dynamic.Resource):
    def __init__(self, provider: _Provider, name: str, opts: ResourceOptions | None, **props: Any) -> None:
        secrets = {key: Output.secret(props[key]) for key in _SECRETS if key in props}
        hidden = ResourceOptions(additional_secret_outputs=list(secrets))
        super().__init__(provider, name, props | secrets, ResourceOptions.merge(opts, hidden))


class Bucket(_Resource, module="sovereign", name="Bucket"):
    """A bucket that is made or adopted, and never deleted."""

    def __init__(
        self,
        name: str,
        *,
        url: Input[str],
        region: Input[str],
        access_key: Input[str],
        secret_key: Input[str],
        bucket: Input[str],
        versioning: bool | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        super().__init__(
            BucketProvider(),
            name,
            ResourceOptions.merge(opts, ResourceOptions(retain_on_delete=True)),
            url=url,
            region=region,
            access_key=access_key,
            secret_key=secret_key,
            bucket=bucket,
            versioning=versioning,
        )


class BucketUser(_Resource, module="sovereign", name="BucketUser"):
    """A MinIO user. `buckets` gives each of its buckets `read` or `readWrite`."""

    def __init__(
        self,
        name: str,
        *,
        url: Input[str],
        region: Input[str],
        access_key: Input[str],
        secret_key: Input[str],
        user_access_key: Input[str],
        user_secret_key: Input[str],
        buckets: Mapping[str, str],
        opts: ResourceOptions | None = None,
    ) -> None:
        super().__init__(
            BucketUserProvider(),
            name,
            opts,
            url=url,
            region=region,
            access_key=access_key,
            secret_key=secret_key,
            owner=f"{get_project()}/{get_stack()}/{name}",
            user_access_key=user_access_key,
            user_secret_key=user_secret_key,
            buckets=dict(buckets),
        )


class Postback(_Resource, module="sovereign", name="Postback"):
    """Sends one region's kubeconfig to the receiver, once. `region` is None for the primary."""

    refusal: Output[str]
    """The reason why the receiver did not get the kubeconfig. It is empty after a success."""

    def __init__(
        self,
        name: str,
        *,
        url: Input[str],
        token: Input[str],
        kubeconfig: Input[str],
        region: str | None,
        opts: ResourceOptions | None = None,
    ) -> None:
        super().__init__(
            PostbackProvider(),
            name,
            opts,
            url=url,
            token=token,
            kubeconfig=kubeconfig,
            region=region,
            refusal=None,
        )

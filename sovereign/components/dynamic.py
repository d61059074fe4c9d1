"""The dynamic resources.

Stacks store this module's path, the providers' class names and the properties' names, and later releases
are asked to update and delete by them: rename none.
"""

import sys
from typing import Any

from pulumi import Output, ResourceOptions, get_project, get_stack

from sovereign.components.dynamic_base import DynamicProvider, DynamicResource, Properties
from sovereign.errors import SovereignError
from sovereign.live import postback, s3

_STORE = ("url", "region", "access_key", "secret_key")


class BucketProvider(DynamicProvider):
    watched = (*_STORE, "bucket", "versioning")

    def converge(self, olds: Properties, news: Properties) -> Properties:
        s3.ensure_bucket(_store(news), news["bucket"], news.get("versioning"))
        return {}

    def is_intact(self, props: Properties) -> bool:
        return s3.has_bucket(_store(props), props["bucket"], props.get("versioning"))


class BucketUserProvider(DynamicProvider):
    watched = (*_STORE, "owner", "user_access_key", "user_secret_key", "buckets")

    def converge(self, olds: Properties, news: Properties) -> Properties:
        store, key, owner = _store(news), news["user_access_key"], news["owner"]
        s3.ensure_user(store, key, news["user_secret_key"], news["buckets"], owner=owner)
        if olds and (olds["user_access_key"], olds["owner"]) != (key, owner):
            s3.remove_user(store, olds["user_access_key"], owner=olds["owner"])
        return {}

    def is_intact(self, props: Properties) -> bool:
        return s3.has_user(_store(props), props["user_access_key"], owner=props["owner"])

    def delete(self, _id: str, props: Properties) -> None:
        try:
            s3.remove_user(_store(props), props["user_access_key"], owner=props["owner"])
        except SovereignError as error:
            # The endpoint and keys come from the state, and no edit can correct them. An error here would
            # block every later update.
            cause = str(error).splitlines()[0]
            fix = f"The user declared as {props['owner']} stays; remove it with `mc admin user rm`."
            print(f"warning: {cause} {fix}", file=sys.stderr)


class PostbackProvider(DynamicProvider):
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


class Bucket(DynamicResource, module="sovereign", name="Bucket"):
    """A bucket that is made or adopted, and never deleted."""

    def __init__(self, name: str, opts: ResourceOptions | None = None, **props: Any) -> None:
        kept = ResourceOptions.merge(opts, ResourceOptions(retain_on_delete=True))
        super().__init__(BucketProvider(), name, kept, **props)


class BucketUser(DynamicResource, module="sovereign", name="BucketUser"):
    """A MinIO user. `buckets` gives each of its buckets `read` or `readWrite`."""

    def __init__(self, name: str, opts: ResourceOptions | None = None, **props: Any) -> None:
        owner = f"{get_project()}/{get_stack()}/{name}"
        super().__init__(BucketUserProvider(), name, opts, owner=owner, **props)


class Postback(DynamicResource, module="sovereign", name="Postback"):
    """Sends one region's `kubeconfig` to the receiver, once. `region` is None for the primary."""

    refusal: Output[str]
    """The reason why the receiver did not get the kubeconfig. It is empty after a success."""

    def __init__(self, name: str, opts: ResourceOptions | None = None, **props: Any) -> None:
        super().__init__(PostbackProvider(), name, opts, refusal=None, **props)

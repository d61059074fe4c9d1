"""What all dynamic resources share. A provider is pickled by reference, and has no state."""

import sys
from contextlib import suppress
from typing import Any, ClassVar

from pulumi import Output, ResourceOptions, dynamic

from sovereign.errors import SovereignError

Properties = dict[str, Any]

_SECRETS = ("access_key", "secret_key", "user_access_key", "user_secret_key", "token", "kubeconfig")


class DynamicProvider(dynamic.ResourceProvider):
    # The pickled provider holds only a class name. As a secret, it would hide which code a resource needs.
    serialize_as_secret_always = False

    watched: ClassVar[tuple[str, ...]]
    """The inputs that are kept as outputs, and whose change is an update."""

    def converge(self, olds: Properties, news: Properties) -> Properties:
        """Create or update the resource, and return any outputs besides its inputs."""
        return {}

    def is_intact(self, props: Properties) -> bool:
        """Whether nobody has changed or deleted the resource since it got these inputs."""
        return True

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        # This runs only in the provider's own process, which reports a failure as a formatted traceback.
        sys.tracebacklimit = 0

    def diff(self, _id: str, olds: Properties, news: Properties) -> dynamic.DiffResult:
        changed = any(olds.get(key) != news.get(key) for key in self.watched)
        # An endpoint that does not answer must not stop an update that has nothing to do with it.
        with suppress(SovereignError):
            changed = changed or bool(olds.get("pending")) or not self.is_intact(olds)
        return dynamic.DiffResult(changes=changed)

    def create(self, props: Properties) -> dynamic.CreateResult:
        return dynamic.CreateResult("sovereign", self.update("", {}, props).outs)

    def update(self, _id: str, olds: Properties, news: Properties) -> dynamic.UpdateResult:
        return dynamic.UpdateResult({key: news.get(key) for key in self.watched} | self.converge(olds, news))


class DynamicResource(dynamic.Resource):
    def __init__(
        self, provider: DynamicProvider, name: str, opts: ResourceOptions | None = None, **props: Any
    ) -> None:
        """`props` are the inputs that the provider watches, and any that it only reads."""
        secrets = {key: Output.secret(props[key]) for key in _SECRETS if key in props}
        hidden = ResourceOptions(additional_secret_outputs=list(secrets))
        super().__init__(provider, name, props | secrets, ResourceOptions.merge(opts, hidden))

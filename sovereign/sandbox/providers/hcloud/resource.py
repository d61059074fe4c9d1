"""How the provider maps a resource's properties to Hetzner's API, given its entry in resources.yaml."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tenacity import retry, retry_if_exception_message, stop_after_attempt

from sovereign.config.types import camel
from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.providers.protocol import UNKNOWN
from sovereign.sandbox.state import Json, require

# A network takes one change at a time, so the provider tries longer for its parts than its client does.
_outlast_conflicts = retry(
    retry=retry_if_exception_message(match=r".*\(conflict\)"), stop=stop_after_attempt(5), reraise=True
)


def snake(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


def renamed(value: Any, case: Callable[[str], str]) -> Any:
    """With every key in the other case. The keys of labels are data, and stay."""
    if isinstance(value, dict):
        return {case(k): v if k == "labels" else renamed(v, case) for k, v in value.items() if v is not None}
    return [renamed(item, case) for item in value] if isinstance(value, list) else value


def at(value: Any, path: str) -> Iterator[Any]:
    """The known values at a property path, through any lists."""
    if isinstance(value, list):
        for item in value:
            yield from at(item, path)
    elif value not in (None, UNKNOWN):
        key, _, rest = path.partition(".")
        yield from at(value.get(key), rest) if path else [value]


@dataclass(frozen=True)
class ResourceSchema:
    """An entry of resources.yaml, which explains the fields."""

    path: str
    named: bool = True
    nested: Json = field(default_factory=dict)
    plain: Sequence[str] = ()
    shown: Json = field(default_factory=dict)
    empty: Json = field(default_factory=dict)
    editable: Sequence[str] = ()
    local: Sequence[str] = ()
    protections: Sequence[str] = ("delete",)
    replaced_by: Sequence[str] = ()
    ints: Sequence[str] = ()
    texts: Sequence[str] = ()
    one_of: Sequence[str] = ()
    computed: Sequence[str] = ()


class HcloudResource:
    """A resource with a collection of its own. A method `set_NAME` changes the input NAME in place."""

    def __init__(self, schema: ResourceSchema, api: ProjectClient) -> None:
        self.schema, self.path, self.api = schema, schema.path, api

    def body(self, inputs: Json) -> Json:
        return dict(renamed({key: inputs.get(key) for key in ("name", "labels", *self.schema.plain)}, snake))

    def outputs(self, item: Json) -> Json:
        """Where the API shows a whole location, type or image, the provider shows its name."""
        shown = {key: item.get(snake(key)) for key in ("name", *self.schema.plain)}
        shown = {key: v.get("name", v) if isinstance(v, dict) else v for key, v in shown.items()}
        protection = {f"{key}Protection": value for key, value in item.get("protection", {}).items()}
        return dict(renamed(shown | protection | self.more(item), camel)) | {"labels": item["labels"]}

    def more(self, item: Json) -> Json:
        """The outputs that are not plain."""
        shown, empty = self.schema.shown, self.schema.empty
        return {key: next(at(item, path), empty.get(key)) for key, path in shown.items()}

    def start(self, inputs: Json) -> tuple[str, Json]:
        """The id, and the response. From here on the resource exists, even if a later call fails."""
        response = self.api.send("POST", f"/{self.path.format_map(inputs)}", self.body(inputs))
        return str(response[self.path.rpartition("/")[2][:-1]]["id"]), response

    def finish(self, id: str, inputs: Json) -> None:
        if inputs.get("deleteProtection"):
            self.set_delete_protection({"id": id}, inputs)

    def read(self, id: str, state: Json) -> Json:
        """Empty when the resource is gone."""
        item = self.api.find(self.path, id)
        return item and self.outputs(item)

    def each(self) -> Iterator[tuple[str, Json]]:
        return ((str(item["id"]), self.outputs(item)) for item in self.api.all(self.path))

    def update(self, id: str, changed: list[str], inputs: Json) -> None:
        item = self.api.get(self.path, id)
        for key in changed:
            if key in ("name", "labels", *self.schema.editable):
                self.api.send("PUT", f"/{self.path}/{id}", {snake(key): inputs.get(key, {})})
            elif setter := getattr(self, f"set_{snake(key)}", None):
                setter(item, inputs)
            else:
                require(key in self.schema.local, f"the sandbox cannot change {key} in place")

    def set_delete_protection(self, item: Json, inputs: Json) -> None:
        wanted = dict.fromkeys(self.schema.protections, bool(inputs.get("deleteProtection")))
        self.act(item["id"], "change_protection", **wanted)

    def delete(self, id: str, state: Json) -> None:
        self.api.delete(self.path.format_map(state), id)

    def act(self, id: object, verb: str, /, **body: Any) -> None:
        self.api.act(self.path, id, verb, **body)


class NestedResource(HcloudResource):
    """A resource that the API keeps in a list of its owner, such as a subnet."""

    def __init__(self, schema: ResourceSchema, api: ProjectClient) -> None:
        super().__init__(schema, api)
        self.nested, self.owner = schema.nested, schema.nested["owner"]

    def id(self, state: Json) -> str:
        return str(self.nested["id"].format(owner=state[self.owner], **self.body(state)))

    def body(self, inputs: Json) -> Json:
        return dict(renamed({key: value for key, value in inputs.items() if key != self.owner}, snake))

    def start(self, inputs: Json) -> tuple[str, Json]:
        route = f"/{self.path}/{inputs[self.owner]}/actions/{self.nested['add']}"
        return self.id(inputs), _outlast_conflicts(self.api.send)("POST", route, self.body(inputs))

    def read(self, id: str, state: Json) -> Json:
        return dict(self._inside(self.api.find(self.path, state[self.owner]))).get(self.id(state), {})

    def each(self) -> Iterator[tuple[str, Json]]:
        return (part for owner in self.api.all(self.path) for part in self._inside(owner))

    def update(self, id: str, changed: list[str], inputs: Json) -> None:
        if changed:
            self.delete(id, inputs)
            self.api.wait(self.start(inputs)[1])

    @_outlast_conflicts
    def delete(self, id: str, state: Json) -> None:
        if self.read(id, state):
            key = {name: value for name, value in self.body(state).items() if name in self.nested["key"]}
            self.act(state[self.owner], self.nested["remove"], **key)

    def _inside(self, owner: Json) -> Iterator[tuple[str, Json]]:
        for entry in owner.get(self.nested["field"], ()):
            id = str(owner["id"]) if self.owner in self.schema.texts else owner["id"]
            state = {self.owner: id, **renamed(self.more(entry) or entry, camel)}
            yield self.id(state), state

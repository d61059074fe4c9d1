"""The one type of every secret setting."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_core import core_schema

from sovereign.config.types import text


class Secret:
    """A secret setting, which never prints its value.

    It holds text or a Pulumi Output. It holds None when only the stack file's ciphertext is available.
    """

    __slots__ = ("_value",)

    def __init__(self, value: Any = None) -> None:
        self._value = value

    def __repr__(self) -> str:
        return "[secret]"

    def open(self) -> Any:
        """Return the value, so that a component can pass it to Pulumi as a secret."""
        return self._value

    def map(self, change: Callable[[str], str]) -> "Secret":
        if self._value is None:
            return self
        return Secret(change(self._value) if isinstance(self._value, str) else self._value.apply(change))

    def fails(self, test: Callable[[str], object]) -> bool:
        """Whether the value fails the test. A value that is not available as text never fails."""
        return isinstance(self._value, str) and not test(self._value)

    @classmethod
    def of(cls, value: object) -> "Secret":
        if isinstance(value, Secret):
            return value
        if is_output(value):
            return cls(value)
        if isinstance(value, str | int | float):
            return cls(text(value))
        raise ValueError("must be text.\nSet it with `pulumi config set --secret`")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(cls.of)

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: object) -> dict[str, Any]:
        return {
            "anyOf": [{"type": "object", "required": ["secure"]}, {"type": ["string", "number", "boolean"]}]
        }


def is_output(value: object) -> bool:
    return callable(getattr(type(value), "apply", None))


def secrets_in(value: object) -> Iterator[Secret]:
    if isinstance(value, Secret):
        yield value
    elif isinstance(value, BaseModel):
        yield from secrets_in(vars(value))
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from secrets_in(item)

"""The flags in `sovereign:k3s`, as k3s and the programs inside it will read them."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from sovereign.config import SovereignConfig
from sovereign.config.nodes import Flags
from sovereign.config.types import text
from sovereign.data import table
from sovereign.errors import KeyPath
from sovereign.plan.model import PoolPlan

TABLE = "plan/k3s_flags"
DEFAULT_DOMAIN = "cluster.local"
SECRETS_ENCRYPTION = "secrets-encryption"
# How k3s lets a switch be written.
TRUE, FALSE = ("1", "t", "T", "true", "True", "TRUE"), ("0", "f", "F", "false", "False", "FALSE")


class Flag(NamedTuple):
    path: KeyPath
    name: str
    """The k3s flag that does this job. If k3s has none, it is written as `kubelet-arg.max-pods`."""
    value: str
    role: str
    """`all`, `server` or `agent`. A pool's flags are an agent's."""
    key: str
    """The key of `config.yaml` under which it is written."""

    @property
    def direct(self) -> bool:
        """Whether it is written under k3s's own name."""
        return self.key == self.name

    @property
    def key_path(self) -> KeyPath:
        """Its path without its place in a list."""
        return self.path[:-1] if isinstance(self.path[-1], int) else self.path

    @property
    def items(self) -> list[str]:
        return [item.strip() for item in self.value.split(",") if item.strip()]


@cache
def names(*lists: str) -> tuple[str, ...]:
    """The names in these lists of the table."""
    return tuple(name for each in lists for name in table(TABLE)[each].split())


def known_to(role: str) -> tuple[str, ...]:
    """The flags that an agent knows, or for any other role those that a server knows."""
    agent = names("agent_switches", "agent_values")
    return agent if role == "agent" else agent + names("server_switches", "server_values")


def is_switch(name: str) -> bool:
    return name in names("agent_switches", "server_switches")


def listed(value: object) -> list[str]:
    """Return the values of a repeatable k3s flag, which may be written as a list or as one value."""
    return list(map(str, value)) if isinstance(value, list) else [str(value)]


class FlagMap(NamedTuple):
    """One place in the stack file that holds flags."""

    path: KeyPath
    role: str
    flags: Flags


def maps(config: SovereignConfig, pools: Iterable[PoolPlan] = ()) -> list[FlagMap]:
    """The Sovereign's, and then those of these pools."""
    own = (FlagMap((*pool.path, "k3s"), "agent", pool.k3s) for pool in pools)
    return [*(FlagMap(("k3s", role), role, flags) for role, flags in config.k3s), *own]


def given(config: SovereignConfig, pools: Iterable[PoolPlan] = ()) -> Iterator[Flag]:
    """Yield each value of each flag, so that one rule sees a setting however it was written."""
    for place, role, flags in maps(config, pools):
        for name, values in flags.items():
            for index, value in enumerate(values) if isinstance(values, list) else [(None, values)]:
                path: KeyPath = (*place, name) if index is None else (*place, name, index)
                if name.endswith("-arg"):
                    argument, equals, rest = str(value).lstrip("-").partition("=")
                    # With a + or a - after its name, an argument adds to k3s's own value.
                    argument = argument.rstrip("+-")
                    same = table(TABLE)["same_as"].get(name, {}).get(argument, f"{name}.{argument}")
                    yield Flag(path, same, rest if equals else "true", role, name)
                else:
                    yield Flag(path, table(TABLE)["short"].get(name, name), str(text(value)), role, name)


def last(config: SovereignConfig, name: str) -> Flag | None:
    """Return the value that counts on control-plane servers, for a flag that takes only one."""
    flags = [flag for flag in given(config) if flag.name == name and flag.direct and flag.role != "agent"]
    return flags[-1] if flags else None


def against_encryption(config: SovereignConfig) -> Flag | None:
    """The flag that keeps k3s from encrypting Secrets. An API server with its own keys must not get k3s's."""
    if flag := last(config, SECRETS_ENCRYPTION):
        return None if flag.value in TRUE else flag
    own_keys = (
        flag for flag in given(config) if flag.name == "kube-apiserver-arg.encryption-provider-config"
    )
    return next(own_keys, None)


def cluster_domain(config: SovereignConfig) -> str:
    flag = last(config, "cluster-domain")
    return (flag and flag.value.removesuffix(".").lower()) or DEFAULT_DOMAIN

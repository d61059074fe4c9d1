"""The flags in `sovereign:k3s`, as k3s and the programs inside it will read them."""

from collections.abc import Iterator
from typing import NamedTuple

from sovereign.config import SovereignConfig
from sovereign.config.types import text
from sovereign.errors import KeyPath

DEFAULT_DOMAIN = "cluster.local"
SECRETS_ENCRYPTION = "secrets-encryption"
# How k3s lets a switch be written.
TRUE, FALSE = ("1", "t", "T", "true", "True", "TRUE"), ("0", "f", "F", "false", "False", "FALSE")

SHORT = {"t": "token", "s": "server", "d": "data-dir", "i": "node-ip", "o": "write-kubeconfig", "l": "log"}
_CONTROLLER_ARGS = {"cluster-cidr": "cluster-cidr", "service-cluster-ip-range": "service-cidr"}
# The arguments of each program that do the job of a k3s flag.
_SAME_AS = {
    "kubelet-arg": {
        "node-labels": "node-label",
        "register-with-taints": "node-taint",
        "hostname-override": "node-name",
        **{name: name for name in ("node-ip", "resolv-conf", "cluster-dns", "cluster-domain")},
    },
    "kube-apiserver-arg": {
        "service-cluster-ip-range": "service-cidr",
        "secure-port": "https-listen-port",
        "etcd-servers": "datastore-endpoint",
        **{name: name for name in ("advertise-address", "service-node-port-range")},
    },
    "kube-controller-manager-arg": _CONTROLLER_ARGS,
    "kube-controller-arg": _CONTROLLER_ARGS,
    "etcd-arg": {"data-dir": "data-dir", "name": "node-name"},
}


class Flag(NamedTuple):
    path: KeyPath
    name: str
    """The k3s flag that does this job. If k3s has none, it is written as `kubelet-arg.max-pods`."""
    value: str

    @property
    def direct(self) -> bool:
        """Whether it is written under k3s's own name."""
        return self.path[2] == self.name

    @property
    def items(self) -> list[str]:
        return [item.strip() for item in self.value.split(",") if item.strip()]


def listed(value: object) -> list[str]:
    """Return the values of a repeatable k3s flag, which may be written as a list or as one value."""
    return list(map(str, value)) if isinstance(value, list) else [str(value)]


def given(config: SovereignConfig) -> Iterator[Flag]:
    """Yield each value of each flag, so that one rule sees a setting however it was written."""
    for role, flags in config.k3s:
        for name, values in flags.items():
            for index, value in enumerate(values) if isinstance(values, list) else [(None, values)]:
                path: KeyPath = ("k3s", role, name) if index is None else ("k3s", role, name, index)
                if name.endswith("-arg"):
                    argument, equals, rest = str(value).lstrip("-").partition("=")
                    # With a + or a - after its name, an argument adds to k3s's own value.
                    argument = argument.rstrip("+-")
                    same = _SAME_AS.get(name, {}).get(argument, f"{name}.{argument}")
                    yield Flag(path, same, rest if equals else "true")
                else:
                    yield Flag(path, SHORT.get(name, name), str(text(value)))


def last(config: SovereignConfig, name: str) -> Flag | None:
    """Return the value that counts on control-plane servers, for a flag that takes only one."""
    flags = [flag for flag in given(config) if flag.name == name and flag.direct and flag.path[1] != "agent"]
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

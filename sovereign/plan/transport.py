"""Refuses to send a secret over the internet in clear text."""

from collections.abc import Iterator
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from sovereign.config import SovereignConfig
from sovereign.errors import KeyPath, Problem
from sovereign.plan import addresses
from sovereign.plan.model import Plan

_PRIVATE_RANGES = [*addresses.PRIVATE, *map(ip_network, ("127.0.0.0/8", "::1", "fc00::/7"))]
# The public DNS has no such names.
_PRIVATE_NAMES = (".localhost", ".internal", ".local", ".svc")


def problems(plan: Plan) -> Iterator[Problem]:
    for path, url, secret in _destinations(plan.config):
        if url.startswith("http://") and not _is_private(url):
            cause = f"starts with http://, so {secret} would cross the network in clear text."
            yield Problem(path, cause, "Use https://. Only a loopback or a private address may use http://")


def _destinations(config: SovereignConfig) -> Iterator[tuple[KeyPath, str, str]]:
    if postback := config.kubeconfig_postback:
        yield ("kubeconfigPostback", "url"), postback.url, "the admin kubeconfig"
    if (git := config.gitops) and git.token:
        yield ("gitops", "url"), git.url, "the Git token"
    if store := config.object_storage:
        yield ("objectStorage", "endpoint"), store.url, "signed requests and the buckets' contents"
    for name, mirror in config.registries.mirrors.items():
        for index, url in enumerate(mirror.endpoints):
            if url.split("/")[2] in config.registries.logins:
                yield ("registries", "mirrors", name, "endpoints", index), url, "the mirror's password"


def _is_private(url: str) -> bool:
    host = ""
    try:
        host = (urlsplit(url).hostname or "").removesuffix(".")
        return any(ip_address(host) in each for each in _PRIVATE_RANGES)
    except ValueError:
        return f".{host}".endswith(_PRIVATE_NAMES)

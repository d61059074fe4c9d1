"""Warnings about the servers' image, and about the registries that container images come from."""

import re
from collections.abc import Iterator

from sovereign import pins
from sovereign.config.nodes import RegistriesConfig
from sovereign.errors import Edit, Problem
from sovereign.plan import spelling
from sovereign.plan.model import Plan

_DOCKER_HUB = ("index.docker.io", "registry-1.docker.io", "hub.docker.com", "docker.com", "dockerhub")


def advisories(plan: Plan) -> Iterator[Problem]:
    own = [((*pool.path, "image"), pool.image) for pool in plan.pools if pool.image]
    for path, image in [(("image",), plan.config.image), *own]:
        # A number is a snapshot's id, which says nothing about its system.
        if not re.fullmatch(r"\d+|ubuntu-\d\d\.04", image):
            cause = f"{image} is not an Ubuntu image, and nodes need Ubuntu's packages."
            yield Problem(path, cause, "Use Ubuntu", (Edit(path, pins.SERVER_IMAGE),))
    yield from _names(plan.config.registries)
    yield from _logins(plan.config.registries)


def _host(address: str) -> str:
    return address.split("://")[-1].partition("/")[0]


def _names(registries: RegistriesConfig) -> Iterator[Problem]:
    for group, names in (("mirrors", registries.mirrors), ("logins", registries.logins)):
        for name in names:
            host = "docker.io" if group == "mirrors" and _host(name) in _DOCKER_HUB else _host(name)
            if name != host:
                cause = "is not a registry's host as image names have it, so it may never be used."
                yield Problem(("registries", group, name), cause, f"Write {host}")
    for name, mirror in registries.mirrors.items():
        for pattern, replacement in mirror.rewrite.items():
            path = ("registries", "mirrors", name, "rewrite", pattern)
            if re.match(r"[*+?]|.*\(\?<?[=!]", pattern):
                fix = "Write .* for any text, and use no lookahead or lookbehind"
                yield Problem(path, "is not a regular expression that containerd can read.", fix)
            elif re.search(r"\\\d", replacement):
                yield Problem(path, "names a group with a backslash, which containerd keeps.", "Write $1")


def _logins(registries: RegistriesConfig) -> Iterator[Problem]:
    hosts = {name: list(map(_host, mirror.endpoints)) for name, mirror in registries.mirrors.items()}
    without = [host for listed in hosts.values() for host in listed if host not in registries.logins]
    for name in registries.logins:
        path = ("registries", "logins", name)
        if lacking := [host for host in hosts.get(name, ()) if host in without]:
            cause = f"goes to {name} only, and its mirror {', '.join(lacking)} has no login."
            yield Problem(path, cause, "If the mirror needs one, add a login under the mirror's host")
        elif name == _host(name) and not any(name in (known, *listed) for known, listed in hosts.items()):
            same = (host for host in without if host.partition(":")[0] == name.partition(":")[0])
            if meant := next(same, None) or spelling.nearest(name, without, likeness=0.93):
                yield spelling.unknown(path, f"is not sent to the mirror {meant}, which has no login.", meant)

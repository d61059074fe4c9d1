"""The simulated HTTP API of one Hetzner project. Each kind of resource is a class in `kinds`."""

from importlib import import_module
from pkgutil import iter_modules

from sovereign.sandbox.hetzner import kinds
from sovereign.sandbox.hetzner.project import SandboxProject
from sovereign.sandbox.state import SandboxState


def open_project(world: SandboxState) -> SandboxProject:
    for module in iter_modules(kinds.__path__):
        import_module(f"{kinds.__name__}.{module.name}")
    return SandboxProject(world)

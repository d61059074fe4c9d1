"""Opens a sandbox folder of format 1, which kept its cloud as the provider's inputs in `records/cloud`."""

import shutil

from sovereign.sandbox import hetzner
from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.hetzner.project import SandboxProject
from sovereign.sandbox.providers.hcloud.provider import resource_of, schemas
from sovereign.sandbox.state import Faults, Json, SandboxState, Table


def migrate(world: SandboxState) -> None:
    """Makes each resource again, with its id and address. If this is cut off, the next start begins anew."""
    old = world.folder / "records/cloud"
    if not old.is_dir():
        return
    shutil.rmtree(world.folder / "records/hetzner", ignore_errors=True)
    project, faults, world.faults = hetzner.open_project(world), world.faults, Faults()
    for thing in sorted(Table(old).values(), key=_turn):
        _make(project, thing)
    world.faults = faults
    old.rename(old.with_name("cloud.format-1"))


def _turn(thing: Json) -> tuple[bool, bool, int]:
    """Servers come late, since a selector may match more of them than it could when it was added.

    Only what names a server comes after them.
    """
    inputs = thing["inputs"]
    names_server = "serverId" in inputs or any("server" in target for target in inputs.get("applyTos", ()))
    return names_server, thing["kind"] == "Server", list(schemas()).index(thing["kind"])


def _make(project: SandboxProject, thing: Json) -> None:
    resource, outputs = resource_of(thing["kind"], ProjectClient(project.handle)), thing["outputs"]
    address = thing.get("address") or outputs.get("ipAddress") or outputs.get("ipv4")
    # The outputs hold the private addresses that Hetzner chose. Format 1 took any name for an image.
    inputs = thing["inputs"] | {key: outputs[key] for key in ("networks", "ip") if key in outputs}
    keys = [id for id in inputs.get("sshKeys", ()) if id in project["ssh_keys"].records]
    inputs |= {"image": "ubuntu-24.04", "sshKeys": keys} if resource.path == "servers" else {}
    project.world.reserved = {resource.path[:-1]: thing["id"], "address": address}
    resource.finish(resource.start(inputs)[0], inputs)
    project.world.reserved = {}
    if resource.path == "servers":
        server = project["servers"].get(thing["id"])
        server |= {"status": outputs["status"], "primary_disk_size": outputs["primaryDiskSize"]}
        image = server["image"] | {"name": thing["inputs"]["image"]}
        project["servers"].records.save(server, image=image, _boot=thing["boot"])

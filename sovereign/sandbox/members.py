"""The machines of one cluster, and which of them are members of its etcd."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.state import Json, SandboxState


@dataclass(eq=False)
class Members:
    world: SandboxState
    record: Json
    root: Callable[[Json], Path]
    note: Callable[..., None]
    cloud: ProjectClient
    restarts: int = 0
    demands: list[Json] = field(default_factory=list)
    """Each is a pool and a count for the autoscaler, which adds its `answer` or its `refusal`."""

    def machines(self) -> list[Json]:
        return [each for each in list(self.world.machines.values()) if each["cluster"] == self.record["id"]]

    def serving(self) -> list[Json]:
        """The running members, as long as they are a majority."""
        members = self.record["members"]
        running = [machine for machine in self.machines() if machine["id"] in members and machine["on"]]
        return running if 2 * len(running) > len(members) else []

    def store(self, **changes: object) -> None:
        with self.world.lock:
            if self.record["id"] in self.world.clusters:
                self.world.clusters.save(self.record, **changes)

    def snapshot(self) -> str:
        """Takes one of etcd, and returns its name."""
        raise NotImplementedError

    def purge(self) -> None:
        """Compacts and defragments etcd."""
        raise NotImplementedError

    async def restart_api(self) -> None:
        """Starts the API server again, with the key that the record has now."""
        raise NotImplementedError

    def set_member(self, id: str, member: bool) -> None:
        with self.world.lock:
            if member != (id in self.record["members"]) and self.record["id"] in self.world.clusters:
                self.world.clusters.save(self.record, members=sorted({*self.record["members"]} ^ {id}))
                self.world.changed()

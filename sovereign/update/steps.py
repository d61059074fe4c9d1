"""What an update can do. The executor matches on these types, so mypy finds a step that nothing takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sovereign.errors import Problem
from sovereign.render.node_job import EncryptionStage


@dataclass(frozen=True)
class _Step:
    story: str = field(default="", kw_only=True)
    """What the preview says of this step and those that belong to it. Every change to what runs has one."""


@dataclass(frozen=True)
class OnServers(_Step):
    names: Sequence[str]


class Keep(OnServers):
    """Declare servers as they are."""


class Build(OnServers):
    """Declare servers that need a new machine."""


class Resize(OnServers):
    """Declare servers with their new size, and wait until they have booted again."""


class Admit(_Step):
    """This run builds no more workers, so the firewall between nodes can be written."""


@dataclass(frozen=True)
class Record(_Step):
    """Declare the founding record, with what is true now or else unchanged."""

    unchanged: bool = False


@dataclass(frozen=True)
class Apply(_Step):
    stages: Sequence[str]


class SendKubeconfig(_Step):
    """Send the kubeconfig to the service that ordered the Sovereign."""


class Announce(OnServers):
    """It has only a story, for what a later step does."""


@dataclass(frozen=True)
class Warn(_Step):
    problem: Problem


@dataclass(frozen=True)
class Halt(_Step):
    """Fail with the problem. A preview only warns of it."""

    problem: Problem


class Contact(_Step):
    """Wait for the cluster's API, and plan again."""


class Barrier(_Step):
    """Go on only when every region has come this far."""


class WaitBoot(_Step):
    """Wait until the first server's boot script has finished."""


@dataclass(frozen=True)
class WaitAddons(_Step):
    stages: Sequence[str]


class WaitReady(OnServers):
    """Wait for nodes that are starting."""


@dataclass(frozen=True)
class WaitHealthy(OnServers):
    """Wait briefly for nodes that should be Ready already, since they stand in for those in `before`."""

    before: Sequence[str]


class WaitReplicas(OnServers):
    """Wait until Longhorn has all its replicas, so that these nodes can be spared."""


class Cordon(OnServers):
    """Also marks the Nodes as in maintenance, which tells a later run who switched them off."""


class Drain(OnServers):
    """Evict the pods of cordoned nodes, side by side."""


class Uncordon(OnServers):
    """Put nodes back in service."""


class PowerOff(OnServers):
    """Shut servers down."""


class PowerOn(OnServers):
    """Switch servers on."""


class Rejoin(OnServers):
    """Restart servers that have had time to join, and still have no Node."""


class Forget(OnServers):
    """Delete Nodes, and with them their etcd members. Their servers are off or gone."""


class Adopt(OnServers):
    """Give a Node that came back from a snapshot to the server that restored it."""


@dataclass(frozen=True)
class Sync(_Step):
    """Bring each Node's labels and taints in line with its pool."""

    skipped: Sequence[str] = ()


class Configure(OnServers):
    """Run the settings Job on these nodes, side by side."""


@dataclass(frozen=True)
class Encrypt(OnServers):
    """Take control-plane servers through a stage of the encryption of Secrets. `leader` makes the key."""

    stage: EncryptionStage
    leader: str


class Upgrade(OnServers):
    """Take nodes to the pinned k3s release, one after the other."""


class CancelUpgrade(OnServers):
    """Call off an upgrade to a release that is no longer the pin."""


class StopAutoscaler(_Step):
    """Pulumi uninstalls it only at the end of the run, and until then it would replace what we delete."""


class ResumeAutoscaler(_Step):
    """Start an autoscaler that an earlier run has stopped."""


class DeleteAutoscaled(OnServers):
    """Delete servers that the autoscaler made, and their Nodes."""


class DeleteLatecomers(_Step):
    """Drain and delete the servers of dropped node groups that it has made since this run began."""


ServerStep = Keep | Build | Resize
_Wait = WaitBoot | WaitAddons | WaitReady | WaitHealthy | WaitReplicas
_Maintenance = Cordon | Drain | Uncordon | PowerOff | PowerOn | Rejoin | Forget | Adopt
_NodeChange = Sync | Configure | Encrypt | Upgrade | CancelUpgrade
_Autoscaling = StopAutoscaler | ResumeAutoscaler | DeleteAutoscaled | DeleteLatecomers
# `live.actions` takes these, and a preview skips them.
LiveStep = _Wait | _Maintenance | _NodeChange | _Autoscaling
# The executor takes the others itself, in a preview too.
Step = (
    LiveStep
    | ServerStep
    | Admit
    | Record
    | Apply
    | SendKubeconfig
    | Announce
    | Warn
    | Halt
    | Contact
    | Barrier
)

# No node may reboot from the first of these steps until the run ends.
Disruptive = (
    WaitHealthy | WaitReplicas | Cordon | PowerOff | Rejoin | Build | Resize | Configure | Encrypt | Upgrade
)


def servers_in(steps: Iterable[Step], *kinds: type[OnServers]) -> set[str]:
    """The servers on which the steps of these kinds act."""
    return {name for step in steps if isinstance(step, kinds) for name in step.names}

"""What an update can do."""

from dataclasses import dataclass
from enum import StrEnum, auto

from sovereign.errors import Problem
from sovereign.render.encryption_job import Stage


class Action(StrEnum):
    """A step's `names` are servers, unless its action says otherwise."""

    # `components.executor` has a method for each of these. A preview takes them too, without their waits.
    KEEP = auto()
    """Declare servers as they are."""
    BUILD = auto()
    """Declare servers that need a new machine."""
    RESIZE = auto()
    """Declare servers with their new size, and wait until they have booted again."""
    ADMIT = auto()
    """This run builds no more workers, so the firewall between nodes can be written."""
    RECORD = auto()
    """Declare the founding record, with what is true now."""
    KEEP_RECORD = auto()
    APPLY = auto()
    """Declare the objects of the stages in `names`."""
    SETTINGS = auto()
    """Run the settings Job on these nodes, side by side."""
    ENCRYPT = auto()
    """Take a control-plane server through a stage of the encryption of Secrets."""
    WARN = auto()
    ANNOUNCE = auto()
    """It has only a story, for what a later step does."""
    UPGRADE = auto()
    POSTBACK = auto()
    WAIT_HEALTHY = auto()
    """Wait briefly for nodes that should be Ready already, since they stand in for those of the next step."""
    CONTACT = auto()
    """Wait for the cluster's API, and plan again."""
    BARRIER = auto()
    """Go on only when every region has come this far."""
    HALT = auto()
    """Fail with the step's problem. A preview only warns of it."""

    # A preview skips these. `live.actions` has a method for each.
    WAIT_BOOT = auto()
    WAIT_ADDONS = auto()
    """Wait for the add-ons of the stages in `names`."""
    WAIT_READY = auto()
    """Wait for nodes that are starting."""
    WAIT_REPLICAS = auto()
    """Wait until Longhorn has all its replicas, so that these nodes can be spared."""
    CORDON = auto()
    """Also marks the Nodes as in maintenance, which tells a later run who switched them off."""
    DRAIN = auto()
    UNCORDON = auto()
    POWER_OFF = auto()
    POWER_ON = auto()
    REJOIN = auto()
    """Restart servers that have had time to join, and still have no Node."""
    FORGET = auto()
    """Delete Nodes, and with them their etcd members. Their servers are off or gone."""
    ADOPT = auto()
    """Give a Node that came back from a snapshot to the server that restored it."""
    SYNC = auto()
    """Bring each Node's labels and taints in line with its pool, except for those in `names`."""
    CANCEL_UPGRADE = auto()
    STOP_AUTOSCALER = auto()
    """Pulumi uninstalls it only at the end of the run, and until then it would replace what we delete."""
    RESUME_AUTOSCALER = auto()
    DELETE_AUTOSCALED = auto()
    """Delete servers that the autoscaler made, and their Nodes."""
    DELETE_LATECOMERS = auto()
    """Drain and delete the servers of dropped node groups that it has made since this run began."""


# No node may reboot from the first of these steps until the run ends.
DISRUPTIVE = frozenset(
    {
        *(Action.WAIT_HEALTHY, Action.WAIT_REPLICAS, Action.CORDON, Action.POWER_OFF, Action.REJOIN),
        *(Action.BUILD, Action.RESIZE, Action.SETTINGS, Action.ENCRYPT, Action.UPGRADE),
    }
)


@dataclass(frozen=True)
class Step:
    action: Action
    names: tuple[str, ...] = ()
    story: str = ""
    """What the preview says of this step and those that belong to it, if they disturb something that runs."""
    problem: Problem | None = None
    encryption: tuple[Stage, str] | None = None
    """The stage, and the server that makes the key."""

"""The labels that a step leaves on a server. The next run reads them as part of the observed state."""

from sovereign.plan import ServerPlan, defaults, labels
from sovereign.review import Rollout
from sovereign.update.steps import Build, Keep, Resize, ServerStep


def size_of(rollout: Rollout, server: ServerPlan, step: ServerStep) -> str:
    return rollout.existing[server.name].size if isinstance(step, Keep) else server.size


def of_server(rollout: Rollout, server: ServerPlan, step: ServerStep) -> dict[str, str]:
    own, was = labels.of_server(server), rollout.existing.get(server.name)
    if server.role == "control-plane":
        own |= {labels.FIRST_STORAGE: rollout.first_storage, **_choices(rollout, server, step)}
    if isinstance(step, Build) or not was:
        return own | ({labels.RESTORE: labels.restore(rollout.region)} if rollout.restoring else {})
    own |= {
        key: was.labels[key] for key in (labels.REBUILT, labels.RESTORE, labels.RESIZE) if key in was.labels
    }
    # While the API is silent, this label is the only sign that a failed resize switched the server off.
    if isinstance(step, Resize) or (was.resize_failed and not rollout.observed.silence):
        # After a failed resize the state has the old label, so only a new count makes the provider write one.
        count = was.labels.get(labels.RESIZE, "").partition(".")[0]
        own[labels.RESIZE] = f"{int(count) + 1 if count.isdecimal() else 1}.{size_of(rollout, server, step)}"
    return own


def _choices(rollout: Rollout, server: ServerPlan, step: ServerStep) -> dict[str, str]:
    """They count only until the founding record exists. From then on they are left as they are."""
    # A version that the file names may be mistyped, so it is not kept before the cluster has answered.
    now = defaults.recorded(defaults.pinned(rollout.region.choices))
    if not rollout.record:
        return now
    was = {} if isinstance(step, Build) else rollout.existing[server.name].labels
    return {key: was[key] for key in now if key in was}

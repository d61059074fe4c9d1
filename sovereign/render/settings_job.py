"""The Job that brings one running node's settings up to date."""

from collections.abc import Mapping
from dataclasses import dataclass

from sovereign.plan import RegionPlan, ServerPlan
from sovereign.render import host, node_job, topics
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.node_job import NodeJob


@dataclass(frozen=True)
class SettingsJob(NodeJob):
    due: list[str]
    """The topics that it delivers."""
    digests: Mapping[str, str]
    """The Node's labels once it has succeeded."""


def of(
    region: RegionPlan, inputs: ResolvedInputs, server: ServerPlan, due: list[str], has: Mapping[str, str]
) -> SettingsJob:
    """`has` holds the Node's labels."""
    config, pool = region.sovereign, server.pool
    wanted = topics.digests(region, inputs, pool)
    # k3s puts the labels in its config file on the Node at each start, and the image has not changed.
    digests = {key: value for key, value in (wanted | {topics.IMAGE: has.get(topics.IMAGE)}).items() if value}
    shared = host.files(region, inputs, pool, server, digests)
    own = host.node_files(region, inputs, pool, as_built=False)
    work = {
        "files": [node_job.entry(file) for file in (*shared, *own)],
        "node_files": [file.path for file in own],
        "as_built": [file.path for file in region.node_files(pool) if file.as_built],
        "keys": list(config.ssh_public_keys) if topics.SSH in due else None,
        "may_restart": topics.restarts_k3s(due),
        "hidden": _secrets(region, inputs, server),
    }
    return SettingsJob(**vars(node_job.of(region, server, work, "Secret")), due=due, digests=digests)


def _secrets(region: RegionPlan, inputs: ResolvedInputs, server: ServerPlan) -> list[str]:
    """What k3s might print, and the Job must not. A worker never learns the server token."""
    passwords = [inputs.reveal(login.password) for login in region.sovereign.registries.logins.values()]
    tokens = [inputs.agent_token, *[inputs.server_token] * (server.role == "control-plane")]
    return list(filter(None, (*tokens, *passwords)))

"""A node's settings, by topic. Each Node has a label per topic, with a digest of what it was given.

The labels and what goes into each digest are a stored format. A node whose digests match is left alone.
So a change to the files that we write reaches running nodes only if it raises their topic's revision.
"""

import hmac
import json
from typing import NamedTuple

from sovereign.plan import PoolPlan, RegionPlan, labels, metadata
from sovereign.render import k3s
from sovereign.render.inputs import ResolvedInputs


class Topic(NamedTuple):
    words: str
    revision: int
    restarts_k3s: bool = False
    """Whether k3s reads the topic's files only when it starts."""


K3S, REGISTRIES, HOST, IMAGE, SSH, NAMESERVERS, PACKAGES, API, METADATA = (
    f"{labels.OURS}boot-{name}"
    for name in ("k3s", "registries", "host", "image", "ssh", "nameservers", "packages", "api", "metadata")
)
# Every topic but the image reaches running nodes.
IN_PLACE = {
    K3S: Topic("k3s, OIDC or snapshot settings", 1, restarts_k3s=True),
    REGISTRIES: Topic("registry mirrors", 0, restarts_k3s=True),
    HOST: Topic("hardening or node files", 1),
    SSH: Topic("SSH keys", 0),
    NAMESERVERS: Topic("nameservers", 0, restarts_k3s=True),
    PACKAGES: Topic("packages", 1),
    API: Topic("the API's address", 0, restarts_k3s=True),
    METADATA: Topic("the block on the metadata service", 0),
}


def digests(region: RegionPlan, inputs: ResolvedInputs, pool: PoolPlan) -> dict[str, str]:
    """A topic that is not set and was never revised has no label."""
    config = region.sovereign
    files = [(f.path, inputs.reveal(f.content), f.mode) for f in region.node_files(pool) if not f.as_built]
    api = k3s.api_address(region, inputs.api_balancer_ip) if pool.role == "control-plane" else None
    topics: dict[str, object] = {
        K3S: k3s.chosen(region, pool),
        REGISTRIES: k3s.registries(region, inputs),
        HOST: [config.fail2ban, config.security_upgrades, files],
        IMAGE: region.image_of(pool),
        SSH: sorted({key.split()[1] for key in config.ssh_public_keys}),
        **({NAMESERVERS: config.nameservers} if config.nameservers else {}),
        PACKAGES: region.packages_of(pool),
        **({API: api} if api else {}),
        METADATA: metadata.host_readers(config),
    }
    revised = {label: topic.revision for label, topic in IN_PLACE.items() if topic.revision}
    topics |= {label: [revision, topics.get(label)] for label, revision in revised.items()}
    # The digests are keyed, because passwords go into them and labels are no secret.
    key = inputs.agent_token.encode()
    return {
        label: hmac.digest(key, json.dumps(topic, sort_keys=True).encode(), "sha256").hex()[:8]
        for label, topic in topics.items()
    }


def describe(due: list[str]) -> str:
    return "; ".join(IN_PLACE[label].words for label in due)


def restarts_k3s(due: list[str]) -> bool:
    return any(IN_PLACE[label].restarts_k3s for label in due)

"""Whether each node has the settings of the stack file, and the packages that it should have."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sovereign.commands.doctor.evidence import Digests, Evidence
from sovereign.commands.doctor.report import Section, Verdict
from sovereign.config import Secret, stackfile
from sovereign.config.tree import leaves, transform
from sovereign.errors import NAMESPACE, Source, SovereignError
from sovereign.live import pulumi_cli, state
from sovereign.observed import queries
from sovereign.observed.cluster import Node
from sovereign.observed.objects import annotation, name
from sovereign.observed.region import ObservedRegion
from sovereign.observed.resources import Server
from sovereign.plan import Plan, RegionPlan, labels, loading
from sovereign.render import topics
from sovereign.render.inputs import stand_in
from sovereign.review.rollout import Rollout

PACKAGES_FAILED = f"{labels.OURS}packages-failed"


def read_digests(stack: state.StackState) -> Mapping[str, Digests | str]:
    """For each region, the digests that `pulumi up` would deliver now, or the reason why they are unknown.

    They come from the stack's config and not from its last update, so an edit counts before it is applied.
    """
    try:
        plan = loading.following(_with_secrets(stack.plan), stack.records)
    except SovereignError as error:
        return dict.fromkeys(stack.regions, f"The stack's config could not be read. {error}")
    return {
        region.name: digests(region, found.agent_token, found.api_address or "")
        for region in plan.built
        if (found := stack.regions.get(region.name)) and found.agent_token
    }


def digests(region: RegionPlan, agent_token: str, api_address: str = "") -> Digests:
    inputs = replace(
        stand_in(region), agent_token=agent_token, api_balancer_ip=api_address or "new", reveal=_reveal
    )
    return {pool.name: topics.digests(region, inputs, pool) for pool in region.pools}


def _reveal(secret: object) -> str:
    assert isinstance(secret, Secret), "No generated value goes into a node's settings."
    return str(secret.open())


def _with_secrets(plan: Plan) -> Plan:
    given = _decrypted(plan.source)
    if not plan.sovereign_source:
        return loading.of_settings(given)
    whole = loading.of_settings(_decrypted(plan.sovereign_source))
    return loading.of(whole.config, given.source, loading.part_of_settings(given))


def _decrypted(source: Source) -> stackfile.Settings:
    assert source.file
    secure = {place for place, leaf in leaves(stackfile.read(source.file).data) if isinstance(leaf, Secret)}
    data: dict[str, Any] = {
        key.partition(":")[2]: json.loads(entry["value"]) if "objectValue" in entry else entry.get("value")
        for key, entry in pulumi_cli.config(source.stack).items()
        if key.startswith(f"{NAMESPACE}:")
    }
    return stackfile.Settings(
        source, transform(data, lambda at, leaf: Secret.of(leaf) if at in secure else leaf)
    )


def delivered(seen: Evidence) -> Iterator[Verdict]:
    live = seen.nodes
    if isinstance(seen.digests, str):
        yield Verdict("unknown", seen.digests)
        return
    # Each Node stands for its server, so that this check also works while Hetzner cannot be asked.
    servers = tuple(map(_server_of, live.values()))
    observed = ObservedRegion(servers, cluster=seen.cluster_with())
    rollout = Rollout(seen.region, observed, digests=seen.digests)
    lacking: dict[str, list[str]] = {}
    for each in rollout.serving:
        if due := rollout.settings_due(each):
            lacking.setdefault(topics.describe(due), []).append(each)
    first = " for the Sovereign's stack, and then for this one" if seen.region.config.stack else ""
    for words, names in lacking.items():
        text = f"The stack file's settings ({words}) have not reached {', '.join(names)}."
        down = [each for each in names if not live[each].ready]
        wait = f" A node gets them only while it is Ready, so bring back {', '.join(down)}." if down else ""
        yield Verdict("failure", f"{text} Run `pulumi up`{first}.{wait}")
    if stale := rollout.with_old_image(rollout.planned):
        text = f"These still run the old image: {', '.join(stale)}. Run `sovereign replace --outdated`."
        yield Verdict("warning", text, Section.REBUILDING)
    if stale := rollout.with_old_image(rollout.autoscaled):
        text = f"These autoscaled nodes run the old image until they are replaced: {', '.join(stale)}."
        yield Verdict("warning", text, Section.SCALING)
    if not rollout.existing:
        yield Verdict("unknown", "No planned node has joined.")


def _server_of(found: Node) -> Server:
    server = Server("server", found.server_id or "", found.name, {}, "", 0, "")
    if group := found.labels.get(labels.NODE_GROUP):
        return replace(server, labels={labels.NODE_GROUP: group}, manager="autoscaler")
    return server


def packages(seen: Evidence) -> Iterator[Verdict]:
    for item in seen[queries.NODES]:
        if (error := annotation(item, PACKAGES_FAILED)) is not None:
            cause = error.strip() or "the package manager gave no reason."
            yield Verdict("failure", f"{name(item)} could not install its packages: {cause}")

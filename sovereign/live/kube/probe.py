"""Reads a running cluster into the observed model, for an update and for `doctor` alike."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from http import HTTPStatus

from lightkube.utils.quantity import parse_quantity

from sovereign import sentinel
from sovereign.live.kube import charts, load, nodes
from sovereign.live.kube.client import REQUEST_SECONDS, ApiError, KubeClient
from sovereign.live.kube.encryption import PURGED
from sovereign.live.waiting import NotYet
from sovereign.observed import queries
from sovereign.observed.cluster import GitSource, ObservedCluster, Volume
from sovereign.observed.objects import annotation, is_balanced, is_ours, name
from sovereign.observed.queries import Answers, Query
from sovereign.observed.resources import HetznerVolume
from sovereign.plan.secrets import FLUX, SYSTEM
from sovereign.render import addons
from sovereign.render.addons import controller
from sovereign.render.kube import Object


async def observe(client: KubeClient) -> ObservedCluster:
    """Raises NotYet unless it could read all that an update depends on."""
    await client.context()
    answers: dict[Query, list[Object] | str] = {}
    for query, answer in (await _ask(client, queries.for_update())).items():
        # Halfway through their encryption a server cannot read Secrets, and the run must go on to finish it.
        excused = HTTPStatus.INTERNAL_SERVER_ERROR if query in queries.HELM_RECORDS else None
        if isinstance(answer, ApiError) and answer.status != excused:
            raise answer
        answers[query] = _or_reason(answer)
    if not answers[queries.SYSTEM_NAMESPACE]:
        raise NotYet(f"it has no namespace {SYSTEM} yet")
    # A list of all pods is long, and is not needed once every node has its reservations.
    if load.unreserved(_found(answers, queries.NODES)):
        answers[queries.PODS] = await client.ask(queries.PODS)
    return cluster_of(answers)


async def survey(client: KubeClient, wanted: Iterable[Query]) -> ObservedCluster:
    """Reads as much as it can. Look into `answers` before you trust a field."""
    answers = await _ask(client, wanted)
    return cluster_of({query: _if_readable(query, _or_reason(answer)) for query, answer in answers.items()})


def _if_readable(query: Query, answer: list[Object] | str) -> list[Object] | str:
    """Each answer is tried alone, so that one odd object spoils only the checks that need its kind."""
    try:
        cluster_of({each: [] for each in queries.HELM_RECORDS} | {query: answer})
    except (LookupError, ValueError, TypeError, OSError) as error:
        return f"A {query.kind} is not in a form that this release can read: {error!r}"
    return answer


async def _ask(client: KubeClient, wanted: Iterable[Query]) -> dict[Query, list[Object] | ApiError]:
    async def one(query: Query) -> list[Object] | ApiError:
        try:
            return await asyncio.wait_for(client.ask(query), REQUEST_SECONDS)
        except ApiError as error:
            return error
        except TimeoutError:
            return ApiError(f"Waited {REQUEST_SECONDS} s for the list of the kind {query.kind}.")

    unique = list(dict.fromkeys(wanted))
    return dict(zip(unique, await asyncio.gather(*map(one, unique)), strict=True))


def _or_reason(answer: list[Object] | ApiError) -> list[Object] | str:
    return str(answer) if isinstance(answer, ApiError) else answer


def _found(answers: Answers, query: Query) -> list[Object]:
    return answer if isinstance(answer := answers.get(query), list) else []


def cluster_of(answers: Answers) -> ObservedCluster:
    system, bodies = _found(answers, queries.SYSTEM_NAMESPACE), _found(answers, queries.NODES)
    loads = load.of_nodes(bodies, _found(answers, queries.PODS))
    installed = frozenset(
        addon
        for addon, marker in addons.markers().items()
        if any(map(is_ours, _found(answers, queries.for_object(marker))))
    )
    services = _found(answers, queries.SERVICES) if controller.ADDON.name in installed else []
    ours = _flux_specs(
        each
        for each in _found(answers, queries.KUSTOMIZATIONS)
        if is_ours(each) and "deletionTimestamp" not in each["metadata"]
    )
    followed, persistent = (
        _flux_specs(_found(answers, queries.REPOSITORIES)),
        _found(answers, queries.VOLUMES),
    )
    daemonsets = _found(answers, queries.DAEMONSETS)
    return ObservedCluster(
        uid=system[0]["metadata"]["uid"] if system else "",
        nodes={each.name: replace(each, load=loads.get(each.name)) for each in map(nodes.node, bodies)},
        volumes=volumes(persistent, _found(answers, queries.REPLICAS)),
        addons=installed,
        pruning=frozenset(each for each, spec in ours.items() if spec["prune"]),
        balanced=tuple(name(each) for each in services if is_balanced(each)),
        claims=tuple(map(name, _found(answers, queries.CLAIMS))),
        sources={
            each: GitSource.of(repository, spec)
            for each, spec in ours.items()
            if (repository := followed.get(spec.get("sourceRef", {}).get("name")))
        },
        charts=charts.versions(answers),
        purged=any(annotation(each, PURGED) for each in system),
        other_kured=any(sentinel.is_kured(each) and not sentinel.is_ours(each) for each in daemonsets),
        hetzner_volumes=tuple(filter(None, map(_hetzner_volume, persistent))),
        answers=answers,
    )


def _flux_specs(items: Iterable[Object]) -> dict[str, Object]:
    return {each["metadata"]["name"]: each["spec"] for each in items if each["metadata"]["namespace"] == FLUX}


def _claim(volume: Object) -> str:
    return name({"metadata": volume["spec"].get("claimRef") or volume["metadata"]})


def _hetzner_volume(volume: Object) -> HetznerVolume | None:
    if (csi := volume["spec"].get("csi", {})).get("driver") != "csi.hetzner.cloud":
        return None
    gigabytes = round(float(parse_quantity(volume["spec"]["capacity"]["storage"]) or 0) / 2**30)
    return HetznerVolume("Volume", csi["volumeHandle"], name(volume), {}, gigabytes, claim=_claim(volume))


def volumes(persistent: list[Object], longhorn_replicas: list[Object]) -> tuple[Volume, ...]:
    replicas: dict[str, set[str]] = defaultdict(set)
    for spec in (replica["spec"] for replica in longhorn_replicas):
        if spec.get("nodeID") and spec.get("healthyAt") and not spec.get("failedAt"):
            replicas[spec["volumeName"]].add(spec["nodeID"])
    found = []
    for volume in persistent:
        spec = volume["spec"]
        holders = replicas.pop(spec.get("csi", {}).get("volumeHandle", ""), None) or _pinned_to(spec)
        found.append(Volume(_claim(volume), spec.get("storageClassName", ""), frozenset(holders)))
    return (*found, *(Volume(each, "longhorn", frozenset(holders)) for each, holders in replicas.items()))


def _pinned_to(spec: Object) -> set[str]:
    if "local" not in spec and "hostPath" not in spec:
        return set()
    terms = spec.get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", ())
    rules = (
        rule for term in terms for rule in (*term.get("matchExpressions", ()), *term.get("matchFields", ()))
    )
    keys = ("kubernetes.io/hostname", "metadata.name")
    return {node for rule in rules if rule["key"] in keys for node in rule.get("values", ())}

"""The proof by use: a volume, a page through each kind of load balancer, and a call across the mesh."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from sovereign.commands.doctor import controller
from sovereign.commands.doctor import smoke_objects as objects
from sovereign.commands.doctor.evidence import Evidence, UnreadError
from sovereign.commands.doctor.report import CheckResult, Section, Verdict
from sovereign.errors import SovereignError
from sovereign.live import web
from sovereign.live.kube.client import KubeClient, connect, path
from sovereign.live.waiting import NotYet, until
from sovereign.observed import queries
from sovereign.plan import RegionPlan
from sovereign.render.kube import Object

STEP_SECONDS = 240.0
CLEANUP_SECONDS = 120.0
HTTP_PORT = 80
STEPS = ("volume", "ingress", "mesh", "service")


@dataclass(frozen=True)
class _Site:
    region: RegionPlan
    cluster: KubeClient
    namespace: str
    load_balancer_ip: str | None


async def run(regions: Sequence[Evidence], tell: Callable[[str], None]) -> list[CheckResult]:
    namespace = f"sovereign-smoke-{secrets.token_hex(4)}"
    obstacles = {seen.region.name: _obstacle(seen) for seen in regions}
    findings = [
        _finding(seen.region, step, Verdict("not run", obstacle))
        for seen in regions
        if (obstacle := obstacles[seen.region.name])
        for step in STEPS
        if step != "mesh" or seen.region.peers
        if step != "service" or seen.region.cloud_controller
    ]
    async with AsyncExitStack() as stack:
        sites = []
        for seen in regions:
            if seen.state and not obstacles[seen.region.name]:
                cluster = await stack.enter_async_context(connect(seen.state.kubeconfig))
                sites.append(_Site(seen.region, cluster, namespace, seen.state.load_balancer_ip))
        if not sites:
            return findings
        tell(f"Smoke test in the namespace {namespace} of {', '.join(site.region.name for site in sites)}")
        # Never cancelled, or a namespace could appear just after the look that finds it gone.
        setups = [
            asyncio.ensure_future(_apply(site, objects.common(namespace, site.region))) for site in sites
        ]
        try:
            async with asyncio.TaskGroup() as group:
                tests = [
                    group.create_task(_test(site, asyncio.shield(setup), sites))
                    for site, setup in zip(sites, setups, strict=True)
                ]
        finally:
            await asyncio.gather(*setups, return_exceptions=True)
            # Only when every region is through, since each serves the others' calls.
            tell(f"Deleting the namespace {namespace}")
            cleaned = await asyncio.gather(*(_step(site, "cleanup", _clean(site, tell)) for site in sites))
    return [*findings, *(finding for test in tests for finding in test.result()), *cleaned]


def _obstacle(seen: Evidence) -> str | None:
    try:
        return None if seen[queries.SCHEDULER] else "No pod can run: the cluster has no kube-scheduler Lease."
    except UnreadError as error:
        return str(error)


def _finding(region: RegionPlan, step: str, verdict: Verdict) -> CheckResult:
    return CheckResult(region.name, f"smoke-{step}", verdict.status, verdict.message, Section.SMOKE)


async def _step(site: _Site, step: str, work: Awaitable[Verdict]) -> CheckResult:
    try:
        return _finding(site.region, step, await work)
    except SovereignError as error:
        return _finding(site.region, step, Verdict("failure", str(error)))


async def _test(site: _Site, setup: Awaitable[None], sites: Sequence[_Site]) -> list[CheckResult]:
    try:
        await setup
    except SovereignError as error:
        return [_finding(site.region, "setup", Verdict("failure", str(error)))]
    steps = {"volume": _volume(site), "ingress": _ingress(site)}
    if site.region.peers:
        steps["mesh"] = _mesh(site, [other.region for other in sites if other is not site])
    if site.region.cloud_controller:
        steps["service"] = _service(site)
    return list(await asyncio.gather(*(_step(site, step, work) for step, work in steps.items())))


async def _apply(site: _Site, bodies: Sequence[Object]) -> None:
    # Not retried, so that an admission policy's refusal is reported at once.
    for body in bodies:
        await site.cluster.apply(body)


async def _finished(site: _Site, pod: str) -> None:
    status = (await site.cluster.get(path("v1", "pods", site.namespace, pod)) or {}).get("status", {})
    if status.get("phase") == "Succeeded":
        return
    causes = [
        each["message"] for each in status.get("conditions", []) if each.get("reason") == "Unschedulable"
    ]
    causes += [
        f"{container['name']} is {state} {detail.get('reason', '')}".rstrip()
        for container in status.get("containerStatuses", [])
        for state, detail in container["state"].items()
        if detail.get("exitCode") != 0
    ]
    cause = "; ".join(causes) or "it has not started"
    if status.get("phase") == "Failed":
        raise SovereignError(f"The pod {pod} failed: {cause}.")
    raise NotYet(cause)


async def _volume(site: _Site) -> Verdict:
    await _apply(site, objects.volume(site.namespace))
    await until("a pod to write to a new volume", STEP_SECONDS, partial(_finished, site, "volume"))
    return Verdict("ok", "A pod wrote to a new volume of the default class.")


async def _ingress(site: _Site) -> Verdict:
    if not (site.region.load_balancer and site.load_balancer_ip):
        return Verdict("not run", "The region has no load balancer.")
    ours = site.region.sovereign.ingress == "cilium"
    if ours:
        await _apply(site, [objects.ingress(site.namespace, site.region)])
    url, host = f"http://{site.load_balancer_ip}:{HTTP_PORT}/", objects.host(site.namespace, site.region)

    async def fetch() -> Verdict:
        answer = await web.get(url, host)
        if not ours:
            return Verdict(
                "ok", f"The listener that Flux installed answered {url} with HTTP {answer.status_code}."
            )
        _expect_page(site, answer)
        return Verdict("ok", f"{url} served a pod's page.")

    return await until(f"a page from {url}", STEP_SECONDS, fetch)


async def _service(site: _Site) -> Verdict:
    await _apply(site, [objects.balancer(site.namespace, site.region)])

    async def address() -> str:
        service = await site.cluster.get(path("v1", "services", site.namespace, objects.BALANCED))
        if not service:
            raise SovereignError(f"The Service {objects.BALANCED} was deleted during the test.")
        # This machine may have no IPv6.
        if found := [each for each in controller.addresses(service) if ":" not in each]:
            return found[0]
        events = await site.cluster.items(
            path("v1", "events", site.namespace), fieldSelector=queries.SERVICE_EVENTS.fields
        )
        raise NotYet(controller.last_warning(service, events) or "the cloud controller has reported no error")

    ip = await until(
        "a Service to get a load balancer", STEP_SECONDS, address, f"See {Section.SERVICES.link}"
    )
    url = f"http://{ip}:{HTTP_PORT}/"

    async def fetch() -> None:
        _expect_page(site, await web.get(url, ip))

    await until(f"a page from {url}", STEP_SECONDS, fetch)
    return Verdict("ok", f"A Service got a load balancer, and {url} served a pod's page.")


def _expect_page(site: _Site, answer: web.Response) -> None:
    if objects.page(site.namespace, site.region) not in answer.text:
        raise NotYet(f"the answer, HTTP {answer.status_code}, is not the test's page")


async def _mesh(site: _Site, peers: Sequence[RegionPlan]) -> Verdict:
    if not peers:
        return Verdict("not run", "This stack has no other region in which pods can run.")
    await _apply(site, objects.mesh(site.namespace, peers))
    called = ", ".join(f"{peer.name} ({objects.service(peer)})" for peer in peers)
    await until(f"a pod to reach {called}", STEP_SECONDS, partial(_finished, site, "mesh"))
    reached = f"A pod reached a global service in {', '.join(peer.name for peer in peers)}"
    if others := sorted({peer.mesh_name for peer in site.region.peers} - {peer.mesh_name for peer in peers}):
        return Verdict("warning", f"{reached}; not tried: {', '.join(others)}.")
    return Verdict("ok", f"{reached}.")


async def _clean(site: _Site, tell: Callable[[str], None]) -> Verdict:
    namespace = path("v1", "namespaces", name=site.namespace)

    async def gone() -> None:
        if found := await site.cluster.get(namespace):
            if "deletionTimestamp" not in found["metadata"]:
                await site.cluster.delete(namespace)
            raise NotYet("it is still there")

    fix = f"In {site.region.name}, run: kubectl delete namespace {site.namespace}"
    if site.region.cloud_controller:
        # The Service's finalizer keeps the namespace until the controller has deleted the load balancer.
        fix = f"Its Service may still have a load balancer, which Hetzner bills. {fix}"
    try:
        await until(f"the namespace {site.namespace} to go", CLEANUP_SECONDS, gone, fix)
    except SovereignError as error:
        # After Ctrl-C there is no report to say it.
        tell(str(error))
        raise
    return Verdict("ok", f"The namespace {site.namespace} is gone.")

"""Whether the API answers through its load balancer."""

import asyncio
from collections.abc import Iterator
from ipaddress import IPv4Address
from urllib.parse import urlsplit

import yaml

from sovereign.commands.doctor.report import Verdict
from sovereign.commands.doctor.seen import Evidence, UnreadError
from sovereign.live.kube.client import ApiError, connect
from sovereign.observed.stack import RegionState
from sovereign.plan import RegionPlan


async def fault(region: RegionPlan, state: RegionState) -> str | None:
    if not region.api_balancer:
        return None
    try:
        # Until the setting is applied, the state has no address, or still has the API's DNS name.
        address = IPv4Address(state.api_address or "")
    except ValueError:
        return "The stack has not built it. Run `pulumi up`."
    seconds = region.sovereign.timeouts.probe
    async with connect(_through(address, state.kubeconfig)) as cluster:
        try:
            await asyncio.wait_for(cluster.context(), seconds)
        except (ApiError, TimeoutError) as error:
            return str(error).partition(": ")[2] or f"{address} did not answer within {seconds} s."
    return None


def _through(address: IPv4Address, kubeconfig: str) -> str:
    """Keeps one context, so that no server can answer in the load balancer's place."""
    config = yaml.safe_load(kubeconfig)
    for cluster in (each["cluster"] for each in config["clusters"]):
        url = urlsplit(cluster["server"])
        cluster["server"] = f"{url.scheme}://{address}:{url.port}"
    return yaml.safe_dump(config | {"contexts": config["contexts"][:1]})


def answers(seen: Evidence) -> Iterator[Verdict]:
    if not seen.state or (seen.unreachable and seen.api_balancer_fault):
        raise UnreadError("No control-plane server answers, so the load balancer cannot either.")
    if seen.api_balancer_fault:
        yield Verdict("failure", seen.api_balancer_fault)
    else:
        yield Verdict("ok", f"The API answers at {seen.state.api_address}.")

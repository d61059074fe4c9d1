"""Fetches a page as a visitor would."""

import httpx2

from sovereign.live.waiting import NotYet

Response = httpx2.Response


async def get(url: str, host: str) -> Response:
    try:
        # A proxy would route by the Host header, past the load balancer.
        async with httpx2.AsyncClient(trust_env=False, timeout=5) as client:
            return await client.get(url, headers={"Host": host})
    except httpx2.RequestError as error:
        raise NotYet(str(error) or "no answer") from None

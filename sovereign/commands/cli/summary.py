"""What `sovereign plan` says: once as data, and from that as text."""

from collections.abc import Iterator
from dataclasses import replace

from sovereign.commands.cli import summary_reach as reach
from sovereign.commands.cli import table
from sovereign.commands.cli.summary_reach import Facts
from sovereign.config import Secret
from sovereign.errors import ConfigError
from sovereign.plan import Plan, PoolPlan, RegionPlan, catalog, cost, placement, variables
from sovereign.plan.defaults import NEW_CLUSTERS
from sovereign.render import size
from sovereign.render.addons import flux
from sovereign.render.inputs import stand_in


def of(plan: Plan) -> Facts:
    """Refuses user-data that Hetzner would."""
    sizes, problems = size.measure(plan)
    if problems:
        raise ConfigError(problems, plan.source)
    largest = max(sizes, key=sizes.__getitem__, default=None)
    estimate = cost.estimate(plan)
    return {
        "fqdn": plan.config.fqdn,
        "nodeAddress": plan.node_address,
        "regions": [_region(plan, region) for region in (plan.built if plan.part else plan.regions)],
        "gateways": reach.gateways(plan),
        "dns": reach.records(plan),
        "cost": {
            "eurosPerMonth": estimate.euros,
            "minEurosPerMonth": estimate.least,
            "pricesOf": catalog.PRICES_DATE,
            "lacking": estimate.lacking,
        },
        "accountNeeds": dict(
            zip(("servers", "primaryIps", "loadBalancers"), cost.account_needs(plan), strict=True)
        ),
        "userData": largest and {"server": largest, "bytes": sizes[largest], "limit": size.MAX_BYTES},
        "notes": list(_notes(plan)),
        "warnings": [warning.format(plan.source) for warning in plan.warnings],
    }


def _region(plan: Plan, region: RegionPlan) -> Facts:
    facts = {
        "name": region.name,
        "location": region.location,
        "zone": region.zone,
        "slot": region.slot,
        "meshName": region.mesh_name,
        "meshId": region.mesh_id,
        "podCidr": str(region.pod_cidr),
        "serviceCidr": str(region.service_cidr),
        "stack": region.config.stack,
    }
    if region not in plan.built:
        return facts | {"substitute": {}, "servers": []}
    unknown = replace(
        stand_in(region),
        load_balancer_ip="<load balancer's address>",
        public_ips={server.name: f"<address of {server.name}>" for server in region.control_plane},
    )
    kits = variables.kustomizations(plan.config)
    return facts | {
        "k3sVersion": region.k3s_version,
        "ciliumVersion": region.choices.cilium,
        "storage": region.storage,
        "encryptPodTraffic": region.choices.encrypt_pod_traffic,
        "proxyProtocol": region.choices.proxy_protocol,
        "reboots": region.reboots and dict(zip(("days", "from", "to"), region.reboots, strict=True)),
        "loadBalancer": region.load_balancer and region.load_balancer.type,
        "substitute": flux.substitute(region, unknown, kits[0]) if kits else {},
        "secretVariables": [name for name, value in region.variables.items() if isinstance(value, Secret)],
        "servers": [
            {
                "name": server.name,
                "role": server.role,
                "size": server.size,
                "pool": server.pool.name,
                "location": server.location,
                "publicAddress": server.pool.public_address,
                "fallbackSizes": server.pool.sizes[1:],
            }
            for server in region.servers
        ],
        "autoscaledPools": [_autoscaled(region, pool) for pool in region.autoscaled],
        "cloudController": region.cloud_controller,
        "flux": bool(kits),
        "api": reach.api(region),
        "locations": placement.locations(region),
        "locationLoss": reach.location_loss(plan, region),
    }


def _autoscaled(region: RegionPlan, pool: PoolPlan) -> Facts:
    assert pool.autoscale
    groups = [
        {"name": g.name, "size": g.pool.size, "location": g.pool.locations[0], "min": g.min, "max": g.max}
        for g in region.groups
        if g.pool.name == pool.name
    ]
    return {
        "name": pool.name,
        "min": pool.autoscale.min,
        "max": pool.autoscale.max,
        "size": pool.size,
        "fallbackSizes": pool.sizes[1:],
        "locations": list(dict.fromkeys(group["location"] for group in groups)),
        "publicAddress": pool.public_address,
        "nodeGroups": groups,
    }


def _notes(plan: Plan) -> Iterator[str]:
    yield NEW_CLUSTERS
    if plan.meshed and plan.node_address == "private":
        yield (
            f"The mesh is private, so it will stay in its zone, {plan.zones[0]}: "
            "the mode cannot change later.\n"
            "  To add other zones one day, set sovereign:nodeAddress to public before the first `up`."
        )
    for region in plan.regions if not plan.part else ():
        if stack := region.config.stack:
            yield f"The stack {stack} builds {region.name}. Run it after this one, and see its own plan."


def as_text(facts: Facts) -> str:
    regions = facts["regions"]
    built = [region for region in regions if region["servers"]]
    keys = ("name", "location", "slot", "meshName", "meshId", "podCidr", "serviceCidr")
    identities = table.plain(
        ("REGION", "LOCATION", "SLOT", "MESH NAME", "MESH ID", "PODS", "SERVICES"),
        *([str(region[key]) or "-" for key in keys] for region in regions),
    )
    lines = list(_cost(facts["cost"], built))
    needs = cost.AccountNeeds(*facts["accountNeeds"].values())
    lines.append(f"Your Hetzner account must allow {needs}. Its limits are in the console, under Limits.")
    if most := facts["userData"]:
        lines.append(f"Largest user-data: {most['bytes']:,} of {most['limit']:,} bytes ({most['server']}).")
    lines += [*facts["notes"], *(f"warning: {warning}" for warning in facts["warnings"])]
    shared = ["\n".join(map(reach.gateway_line, facts["gateways"])), reach.records_text(facts["dns"])]
    blocks = [facts["fqdn"], identities, *map(_cluster, built), *shared, "\n".join(lines)]
    return "\n\n".join(filter(None, blocks))


def _cost(price: Facts, built: list[Facts]) -> Iterator[str]:
    euros = " to ".join(dict.fromkeys(f"{price[key]:,.2f}" for key in ("minEurosPerMonth", "eurosPerMonth")))
    extra = "Volumes, buckets and traffic are extra."
    prices = f"a month net, at the EU prices of {price['pricesOf']}"
    if lacking := ", ".join(price["lacking"]):
        yield f"The cost is not known, since we have no price for {lacking}."
        yield f"  The rest is about EUR {euros} {prices}. {extra}"
    else:
        yield f"About EUR {euros} {prices}. {extra}"
    if any(region["autoscaledPools"] for region in built):
        yield "  That is from every autoscaled pool at its min to every one at its max, in its dearest size."
    if any(region["cloudController"] for region in built):
        yield f"  The load balancers of Services are extra too, from EUR {catalog.PRICES['lb11']:.2f} each."


def _cluster(region: Facts) -> str:
    pools: dict[str, list[Facts]] = {}
    for server in region["servers"]:
        pools.setdefault(server["pool"], []).append(server)
    rows = [_pool(servers, region["location"]) for servers in pools.values()]
    rows += [_autoscaled_row(pool, region["location"]) for pool in region["autoscaledPools"]]
    values = region["substitute"] | dict.fromkeys(region["secretVariables"], "[secret]")
    rows += [
        (f"  {name}", value if value.isprintable() and value else repr(value))
        for name, value in values.items()
    ]
    balancer = f"load balancer {region['loadBalancer']}" if region["loadBalancer"] else "no load balancer"
    heading = f"{region['name']}: k3s {region['k3sVersion']}, {region['storage']}, {balancer}"
    heading += "" if region["flux"] else ", no Flux"
    loss, autoscaled = region["locationLoss"], bool(region["autoscaledPools"])
    said = [
        reach.api_line(region["api"]),
        *reach.location_lines(region["locations"], loss, autoscaled=autoscaled),
    ]
    if window := region["reboots"]:
        days = "each day" if len(window["days"]) == 7 else f"on {', '.join(window['days'])}"
        said.append(f"Nodes may reboot for updates {days}, from {window['from']} to {window['to']} UTC.")
    if region["cloudController"]:
        said.append("Hetzner's cloud controller gives each Service of type LoadBalancer a load balancer.")
    return "\n".join([heading, table.plain(*rows), *(f"  {line}" for line in said)])


def _pool(servers: list[Facts], home: str) -> tuple[str, str]:
    first = servers[0]
    text = " to ".join(dict.fromkeys((first["name"], servers[-1]["name"])))
    locations = list(dict.fromkeys(server["location"] for server in servers))
    return f"  {len(servers)} x {reach.sizes(first)}", text + _where(first, locations, home)


def _autoscaled_row(pool: Facts, home: str) -> tuple[str, str]:
    text = f"{pool['name']}, autoscaled{_where(pool, pool['locations'], home)}"
    return f"  {pool['min']} to {pool['max']} x {reach.sizes(pool)}", text


def _where(facts: Facts, locations: list[str], home: str) -> str:
    text = "" if locations == [home] else f" in {', '.join(locations)}"
    return text if facts["publicAddress"] else f"{text}, with no public address"

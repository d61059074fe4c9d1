"""Derives the plan. This never fails: `loading` runs the checks on the result."""

from collections.abc import Mapping
from dataclasses import replace
from ipaddress import IPv4Network

from sovereign.config import RegionConfig, SovereignConfig
from sovereign.config.regions import PoolConfig
from sovereign.errors import KeyPath, Source
from sovereign.plan import (
    addresses,
    autoscaling,
    catalog,
    defaults,
    firewall,
    gateway,
    labels,
    mesh,
    names,
    reboots,
    variables,
)
from sovereign.plan.model import (
    LoadBalancerPlan,
    Peer,
    Plan,
    PoolPlan,
    RegionPlan,
    ServerPlan,
    ServicePlan,
)

CONTROL_PLANE_TAINT = "node-role.kubernetes.io/control-plane=true:NoSchedule"
INGRESS_PORTS = {80: 30080, 443: 30443}
# The labels in which each running cluster has recorded its choices, by the name of its region.
Records = Mapping[str, Mapping[str, str]]


def build(config: SovereignConfig, source: Source, part: str | None, records: Records) -> Plan:
    regions = [
        _region(config, region, index, part, records.get(region.key))
        for index, region in enumerate(config.regions)
    ]
    if any(region.meshed for region in regions):
        peers = [
            Peer(r.mesh_name, r.mesh_port, r.control_plane) for r in sorted(regions, key=lambda r: r.slot)
        ]
        regions = [replace(r, peers=tuple(p for p in peers if p.mesh_name != r.mesh_name)) for r in regions]
    whole = Plan(config, source, names.prefix(config), mesh.node_address(config), tuple(regions), part)
    return replace(whole, gateways=tuple(gateway.derive(whole)))


def _region(
    config: SovereignConfig, region: RegionConfig, index: int, part: str | None, record: defaults.Record
) -> RegionPlan:
    slot, node_address = region.slot_at(index), mesh.node_address(config)
    mesh_name, mesh_id = mesh.mesh_name(config, region, slot), mesh.mesh_id(config, region, slot)
    choices = defaults.choose(
        config, region, record, always_encrypted=mesh_id > 0 or node_address == "public"
    )
    path: KeyPath = ("regions", index)
    cluster_path = () if region.key == part else path
    prefix = names.region_prefix(config, region.key, slot)
    subnet = addresses.control_subnet(slot)
    pools = _pools(region, cluster_path, schedulable=choices.schedulable)
    servers = _servers(prefix, subnet, pools)
    room = sum(pool.autoscale.max for pool, _ in pools if pool.autoscale)
    return RegionPlan(
        sovereign=config,
        config=region,
        path=path,
        cluster_path=cluster_path,
        name=region.key,
        location=region.location,
        zone=catalog.ZONES[region.location],
        slot=slot,
        prefix=prefix,
        mesh_name=mesh_name,
        mesh_id=mesh_id,
        mesh_port=mesh.api_port(choices.cilium, slot, meshed=mesh_id > 0),
        node_address=node_address,
        control_subnet=subnet,
        worker_subnet=addresses.worker_subnet(slot),
        balancer_subnet=addresses.balancer_subnet(slot),
        pod_cidr=region.pod_cidr or addresses.pod_cidr(slot),
        service_cidr=region.service_cidr or addresses.service_cidr(slot),
        choices=choices,
        reboots=reboots.window(config, region, index),
        pools=tuple(pool for pool, _ in pools),
        servers=servers,
        load_balancer=_load_balancer(
            config, prefix, str(subnet[254]), len(servers) + room, choices.proxy_protocol
        ),
        variables=variables.of_region(config, region, mesh_name, mesh_id),
        groups=tuple(group for pool, _ in pools for group in autoscaling.groups(prefix, pool)),
        api_name=names.api(config, region.key, slot) if config.api_endpoint == "dns" else None,
        api_balancer=_api_balancer(config, prefix, str(subnet[253])),
    )


def _servers(prefix: str, subnet: IPv4Network, pools: list[tuple[PoolPlan, int]]) -> tuple[ServerPlan, ...]:
    return tuple(
        ServerPlan(
            name=f"{prefix}-{pool.name}{number}",
            pool=pool,
            number=number,
            placement_group=names.placement_group(prefix, pool.name, number),
            private_ip=str(subnet[1 + number]) if pool.role == "control-plane" else None,
            size=pool.size,
        )
        for pool, count in pools
        for number in range(1, count + 1)
    )


def worker_pool(region: RegionConfig, name: str, pool: PoolConfig, path: KeyPath) -> PoolPlan:
    size = pool.size or catalog.default_size(region.location, control_plane=False)
    node_labels = labels.of_node(region, "worker", name) | pool.labels
    return PoolPlan(
        name=name,
        role="worker",
        size=size,
        labels=node_labels,
        taints=pool.taints,
        path=path,
        max_unavailable=pool.max_unavailable,
        fallback_sizes=pool.fallback_sizes,
        locations=pool.locations or (region.location,),
        public_address=pool.public_address,
        autoscale=pool.autoscale,
        k3s=pool.k3s,
        image=pool.image,
        packages=pool.packages,
    )


def _pools(region: RegionConfig, path: KeyPath, *, schedulable: bool) -> list[tuple[PoolPlan, int]]:
    given = [(name, pool, (*path, "pools", name)) for name, pool in sorted(region.pools.items())]
    if region.workers:
        given.insert(0, (names.WORKER_POOL, region.workers, (*path, "workers")))
    workers = [
        (worker_pool(region, name, pool, where), 0 if pool.autoscale else pool.count)
        for name, pool, where in given
    ]
    control = PoolPlan(
        name=names.CONTROL_POOL,
        role="control-plane",
        size=region.control_plane.size or catalog.default_size(region.location, control_plane=True),
        labels=labels.of_node(region, "control-plane", names.CONTROL_POOL),
        taints=() if schedulable else (CONTROL_PLANE_TAINT,),
        path=(*path, "controlPlane"),
        fallback_sizes=region.control_plane.fallback_sizes,
        locations=region.control_plane.locations or (region.location,),
    )
    pools = [(control, region.control_plane.count), *workers]
    disks = labels.LONGHORN_DISK if any(pool.autoscale for pool, _ in workers) else {}
    return [
        (pool if pool.autoscale else replace(pool, labels={**disks, **pool.labels}), count)
        for pool, count in pools
    ]


def _api_balancer(config: SovereignConfig, prefix: str, address: str) -> LoadBalancerPlan | None:
    if config.api_endpoint != "loadBalancer":
        return None
    service = ServicePlan(firewall.API_PORT, firewall.API_PORT, proxy_protocol=False)
    return LoadBalancerPlan(f"{prefix}-lb-api", "lb11", address, (service,), "control-plane")


def _load_balancer(
    config: SovereignConfig, prefix: str, address: str, nodes: int, proxy: bool
) -> LoadBalancerPlan | None:
    if config.ingress == "none":
        return None
    given = config.load_balancer
    services = {port: ServicePlan(port, node, proxy) for port, node in INGRESS_PORTS.items()}
    for service in given.services:
        default = proxy and service.port in INGRESS_PORTS
        proxied = default if service.proxy_protocol is None else service.proxy_protocol
        services[service.port] = ServicePlan(service.port, service.node_port, proxied)
    smallest = catalog.smallest_balancer(nodes, len(services))
    return LoadBalancerPlan(f"{prefix}-lb", given.type or smallest, address, tuple(services.values()))

"""Each server's cloud-config: one per control-plane server, and one per worker pool."""

import base64
import gzip
import hmac
from collections.abc import Iterator, Sequence

from sovereign import pins
from sovereign.plan import PoolPlan, RegionPlan, ServerPlan, addresses
from sovereign.render import host, k3s, topics
from sovereign.render.host import ETC, UNITS
from sovereign.render.inputs import ResolvedInputs, has_local_path
from sovereign.render.kube import StagedManifest
from sovereign.render.text import template, to_yaml

File = tuple[str, str, str]


def of_region(
    region: RegionPlan, inputs: ResolvedInputs, manifests: Sequence[StagedManifest]
) -> dict[str, str]:
    """Cloud-config by the name of each server and each node group. A pool's servers share one string."""
    pools = {pool.name: for_pool(region, inputs, pool) for pool in region.pools[1:] if not pool.autoscale}
    return {
        server.name: pools.get(server.pool.name) or _for_control_plane(region, inputs, server, manifests)
        for server in region.servers
    } | {group.name: for_pool(region, inputs, group.pool) for group in region.groups}


def pack(cloud_config: str) -> str:
    """Compresses and encodes a cloud-config. cloud-init on Hetzner undoes both."""
    return base64.b64encode(gzip.compress(cloud_config.encode(), mtime=0)).decode()


def packed(cloud_configs: dict[str, str]) -> dict[str, str]:
    once = {text: pack(text) for text in set(cloud_configs.values())}
    return {name: once[text] for name, text in cloud_configs.items()}


def for_pool(region: RegionPlan, inputs: ResolvedInputs, pool: PoolPlan) -> str:
    # The whole network, since a server that an autoscaler makes from this text may land in any subnet.
    boot: dict[str, object] = {"PRIVATE_RANGE": str(addresses.NETWORK)}
    if not pool.public_address:
        boot["ROUTER"] = str(addresses.NETWORK[1])
    return _cloud_config(region, inputs, pool, None, boot, [])


def _for_control_plane(
    region: RegionPlan, inputs: ResolvedInputs, server: ServerPlan, manifests: Sequence[StagedManifest]
) -> str:
    config, history = region.sovereign, inputs.history
    founds = server.number == 1 and not history.founded
    restores = server.number == 1 and history.restoring
    # A restored cluster remembers each node's password, so a rebuilt server must arrive at the same one.
    password = hmac.digest(inputs.server_token.encode(), server.name.encode(), "sha256").hex()[:32]
    files = [("/etc/rancher/node/password", f"{password}\n", "0600")]
    boot: dict[str, object] = {"PRIVATE_RANGE": f"{server.private_ip}/32"}
    if founds or restores:
        for name, pair in (("server", inputs.server_ca), ("client", inputs.client_ca)):
            files += [
                (f"{ETC}/ca/{name}-ca.{end}", pem, "0600")
                for end, pem in zip(("crt", "key"), pair, strict=True)
            ]
    if founds:
        files += _cluster_files(manifests)
        boot |= {
            "MAY_FOUND": "true",
            "STORAGE_CLASS": region.storage,
            "KIT_OWNS_CILIUM": str(config.cilium.helm_release is not None).lower(),
            "KIT_OWNS_FLUX": str(config.flux.helm_release is not None).lower(),
            "MANIFESTS": "\n".join(
                f"{m.url} {m.sha256 or pins.MANIFEST_CHECKSUMS.get(m.url, '')}".strip()
                for m in config.boot_manifests
            ),
        }
    if restores and region.config.restore:
        files.append((f"{ETC}/restore.env", _restore_settings(region, inputs), "0600"))
        boot["RESTORE_SNAPSHOT"] = region.config.restore.snapshot
    if has_local_path(region, inputs.history) and region.storage != "local-path":
        files.append((f"{k3s.MANIFESTS}/{k3s.SKIP_FILE}", "", "0600"))
    return _cloud_config(region, inputs, server.pool, server, boot, files)


def _cluster_files(manifests: Sequence[StagedManifest]) -> Iterator[File]:
    yield from _script("cluster")
    for number, manifest in enumerate(manifest for manifest in manifests if manifest.boot):
        name = f"{number:02}-{manifest.body['kind']}-{manifest.body['metadata']['name']}"
        yield f"{ETC}/stages/{manifest.stage}/{name}.yaml", to_yaml(manifest.body), "0600"


def _script(name: str) -> Iterator[File]:
    yield f"{ETC}/{name}.sh", host.script(name), "0700"
    yield f"{UNITS}/sovereign-{name}.service", template("boot.service", script=name), "0644"


def _restore_settings(region: RegionPlan, inputs: ResolvedInputs) -> str:
    store, snapshots = region.sovereign.object_storage, region.sovereign.etcd_snapshots
    assert store and snapshots
    scheme, _, endpoint = store.url.partition("://")
    settings = {
        "AWS_ACCESS_KEY_ID": inputs.reveal(store.access_key),
        "AWS_SECRET_ACCESS_KEY": inputs.reveal(store.secret_key),
        "S3_ENDPOINT": endpoint,
        "S3_INSECURE": str(scheme == "http").lower(),
        "S3_REGION": store.signing_region,
        "S3_BUCKET": snapshots.bucket,
        "S3_FOLDER": region.snapshot_folder,
    }
    return template("boot.env", settings=settings)


def _cloud_config(
    region: RegionPlan,
    inputs: ResolvedInputs,
    pool: PoolPlan,
    server: ServerPlan | None,
    boot: dict[str, object],
    own_files: list[File],
) -> str:
    config, version = region.sovereign, inputs.history.k3s_version or region.k3s_version
    checksums = pins.K3S_CHECKSUMS.get(version, {})
    settings = {
        "ROLE": host.role_of(pool),
        "K3S_UNIT": host.unit_of(pool),
        "K3S_VERSION": version,
        # Of a release that this package does not pin, the node takes the checksum from the download place.
        "K3S_SHA256": checksums.get("k3s", ""),
        "K3S_ARM64_SHA256": checksums.get("k3s-arm64", ""),
        "NODE_ADDRESS": region.node_address,
        "JOIN_ADDRESSES": host.peers(region, server),
        "MAY_FOUND": "false",
        "RESTORE_SNAPSHOT": "",
        "ADDRESS_SECONDS": config.timeouts.private_address,
        "STAGE_SECONDS": config.timeouts.stage,
        **boot,
    }
    shared = host.files(region, inputs, pool, server, topics.digests(region, inputs, pool))
    files = [
        *((file.path, file.content, file.mode) for file in shared if file.content is not None),
        (f"{ETC}/boot.env", template("boot.env", settings=settings), "0600"),
        (f"{ETC}/server-ca.crt", inputs.server_ca.certificate, "0600"),
        *_script("node"),
        *own_files,
        *(
            (file.path, file.content, file.mode)
            for file in host.node_files(region, inputs, pool, as_built=True)
        ),
    ]
    return template(
        "cloud-config.yaml",
        files=[{"path": path, "content": content, "permissions": mode} for path, content, mode in files],
        # systemd-resolved started before cloud-init wrote its settings.
        calls=[host.RESTART_RESOLVED] if host.sets_resolvers(region, pool) else [],
        # The autoscaler gives a server only one key.
        keys=list(config.ssh_public_keys) if pool.autoscale else [],
        units=[
            *([] if pool.public_address else [host.ROUTE_UNIT]),
            host.METADATA_UNIT,
            "sovereign-node",
            host.PACKAGES_UNIT,
            *(["sovereign-cluster"] if settings["MAY_FOUND"] == "true" else []),
        ],
    )

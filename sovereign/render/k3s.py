"""k3s's own files: its settings, its registries and its kubeconfig."""

import base64
import hashlib
from collections.abc import Mapping
from typing import Any

import yaml

from sovereign.plan import PoolPlan, RegionPlan, labels, secrets
from sovereign.plan.firewall import API_PORT
from sovereign.plan.k3s_flags import SECRETS_ENCRYPTION, listed
from sovereign.plan.model import Version
from sovereign.render.inputs import KeyPair, ResolvedInputs, has_local_path
from sovereign.render.kube import Object, present
from sovereign.render.text import to_yaml

CONFIG = "/etc/rancher/k3s/config.yaml"
MANIFESTS = "/var/lib/rancher/k3s/server/manifests"
SKIP_FILE = "local-storage.yaml.skip"
RESOLVERS = "/etc/sovereign/resolv.conf"
# From this minor release on, every patch reads the bucket's retention from the Secret.
_FIRST_WITH_S3_RETENTION = 35


def settings(
    region: RegionPlan, inputs: ResolvedInputs, pool: PoolPlan, digests: Mapping[str, str]
) -> Object:
    """The content of config.yaml. `digests` are further labels for the Node."""
    server = pool.role == "control-plane"
    trust = f"K10{hashlib.sha256(inputs.server_ca.certificate.encode()).hexdigest()}"
    own = {key: value for key, value in pool.labels.items() if labels.kubelet_may_set(key)}
    ours: Object = {
        "token": f"{trust}::server:{inputs.server_token}"
        if server
        else f"{trust}::node:{inputs.agent_token}",
        "node-label": [f"{k}={v}" for k, v in {**own, **digests}.items()],
        "node-taint": list(pool.taints),
        # Hetzner gives the host four resolvers, IPv6 first. The kubelet would keep three, and pods lack IPv6.
        "resolv-conf": RESOLVERS,
    }
    if server:
        ours |= {
            "agent-token": inputs.agent_token,
            "cluster-cidr": str(region.pod_cidr),
            "service-cidr": str(region.service_cidr),
            "flannel-backend": "none",
            "disable-network-policy": True,
            "disable-kube-proxy": True,
            SECRETS_ENCRYPTION: region.choices.encrypted_from_birth or None,
            "disable": [
                "traefik",
                "servicelb",
                *([] if has_local_path(region, inputs.history) else ["local-storage"]),
            ],
            "tls-san": [
                region.sovereign.fqdn,
                *filter(None, [api_address(region, inputs.api_balancer_ip)]),
                *(
                    address
                    for s in region.control_plane
                    for address in (inputs.public_ips[s.name], s.private_ip)
                ),
            ],
        }
    return present(_joined(ours, chosen(region, pool)))


def api_address(region: RegionPlan, balancer_ip: str) -> str | None:
    """The one address of the API, if it has one."""
    return balancer_ip if region.api_balancer else region.api_name


def _joined(*layers: Mapping[str, Any]) -> Object:
    joined: Object = {}
    for layer in layers:
        for flag, value in layer.items():
            if flag in joined and (isinstance(joined[flag], list) or flag.endswith("-arg")):
                value = list(dict.fromkeys([*listed(joined[flag]), *listed(value)]))
            joined[flag] = value
    return joined


def _without_arguments_of(pool: PoolPlan, flags: Object) -> Object:
    """A pool's `max-pods=30` takes the place of the Sovereign's `max-pods=110`."""

    def name(argument: str) -> str:
        return argument.lstrip("-").partition("=")[0]

    kept = dict(flags)
    for flag in (flag for flag in flags.keys() & pool.k3s.keys() if flag.endswith("-arg")):
        # With a + or a - after its name, an argument adds to the others.
        own = {name(each) for each in listed(pool.k3s[flag]) if not name(each).endswith(("+", "-"))}
        kept[flag] = [each for each in listed(flags[flag]) if name(each) not in own]
    return kept


def chosen(region: RegionPlan, pool: PoolPlan) -> Object:
    """The settings that the operator chose."""
    config = region.sovereign
    if pool.role == "worker":
        return _joined(_without_arguments_of(pool, _joined(config.k3s.all, config.k3s.agent)), pool.k3s)
    derived: Object = {}
    if config.oidc:
        claims = vars(config.oidc).items()
        derived["kube-apiserver-arg"] = [f"oidc-{name.replace('_', '-')}={value}" for name, value in claims]
    if snapshots := config.etcd_snapshots:
        derived |= {
            "etcd-s3": True,
            "etcd-s3-config-secret": secrets.SNAPSHOTS,
            "etcd-snapshot-schedule-cron": snapshots.schedule,
        }
        if Version.of(region.choices.k3s_before).minor < _FIRST_WITH_S3_RETENTION:
            derived["etcd-snapshot-retention"] = region.snapshots_kept
    given = _joined(derived, config.k3s.all, config.k3s.server)
    # Only a new cluster can take this one as a plain flag. Any other needs the steps of `update.encryption`.
    return {flag: value for flag, value in given.items() if flag != SECRETS_ENCRYPTION}


def registries(region: RegionPlan, inputs: ResolvedInputs) -> Object:
    given = region.sovereign.registries
    mirrors = {
        name: present({"endpoint": list(mirror.endpoints), "rewrite": mirror.rewrite})
        for name, mirror in given.mirrors.items()
    }
    logins = {
        host: {"auth": {"username": login.username, "password": inputs.reveal(login.password)}}
        for host, login in given.logins.items()
    }
    return present({"mirrors": mirrors, "configs": logins})


def kubeconfig(addresses: Mapping[str, str], server_ca: str, admin: KeyPair) -> str:
    """A context per control-plane server, the first one current."""
    ca, certificate, key = (base64.b64encode(pem.encode()).decode() for pem in (server_ca, *admin))
    first = next(iter(addresses))
    user = f"{first.removesuffix('-cp1')}-admin"
    return to_yaml(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": first,
            "clusters": [
                {
                    "name": name,
                    "cluster": {"server": f"https://{ip}:{API_PORT}", "certificate-authority-data": ca},
                }
                for name, ip in addresses.items()
            ],
            "contexts": [{"name": name, "context": {"cluster": name, "user": user}} for name in addresses],
            "users": [
                {"name": user, "user": {"client-certificate-data": certificate, "client-key-data": key}}
            ],
        }
    )


def through(address: str | None, servers: str) -> str:
    """Gives the kubeconfig `servers` a current context for the API's one address, if there is one."""
    if not address:
        return servers
    config = yaml.safe_load(servers)
    (cluster, *_), (context, *_) = config["clusters"], config["contexts"]
    name = cluster["name"].removesuffix("-cp1")
    endpoint = cluster["cluster"] | {"server": f"https://{address}:{API_PORT}"}
    config["clusters"].append({"name": name, "cluster": endpoint})
    config["contexts"].append({"name": name, "context": context["context"] | {"cluster": name}})
    return to_yaml(config | {"current-context": name})

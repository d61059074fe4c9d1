"""One region's resources. The executor declares those that depend on the state of its cluster."""

import atexit
from collections.abc import Iterable, Mapping

import pulumi

from sovereign.components import balancer, keys
from sovereign.components.foundation import FoundationOutputs
from sovereign.components.hetzner import Access
from sovereign.components.network import network_of, subnet
from sovereign.components.rendering import PendingInputs
from sovereign.components.runtime import child
from sovereign.components.servers import RegionServers
from sovereign.components.sweeper import Sweeper, SweeperProvider
from sovereign.config import Secret
from sovereign.config.secret import secrets_in
from sovereign.live import temp_files
from sovereign.observed.stack import REGION_TYPE
from sovereign.plan import labels, secrets
from sovereign.render import k3s
from sovereign.render.inputs import KeyPair
from sovereign.review import Rollout


class Region(pulumi.ComponentResource):
    kubeconfig: pulumi.Output[str]
    """It exists before any server does, with a context for each control-plane server."""
    working_kubeconfig: pulumi.Output[str] | None = None
    """For the one control-plane server through which this run applies objects, once that is chosen."""
    load_balancer_ip: pulumi.Output[str] | None
    operator_kubeconfig: pulumi.Output[str]
    """`kubeconfig`, with the API's one address as its current context if there is one."""

    def __init__(
        self,
        name: str,
        rollout: Rollout,
        shared: FoundationOutputs,
        region_labels: Mapping[str, str],
        access: Access,
        dropped_services: Mapping[str, Mapping[int, str]],
        owner: pulumi.Resource,
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__(REGION_TYPE, name, None, opts)
        self.rollout, self.plan, self.shared, self.owner = rollout, rollout.region, shared, owner
        self.hetzner = access.client
        plan, config = rollout.region, rollout.region.sovereign
        self._lasting = lasting = child(self, protect=config.is_protected)
        self.server_ca = keys.authority(f"{plan.prefix}-server-ca", "k3s-server-ca", lasting)
        self.server_ca.certificate.apply(_remove_kubeconfigs_at_exit)
        self.client_ca = client_ca = keys.authority(f"{plan.prefix}-client-ca", "k3s-client-ca", lasting)
        self.admin = keys.admin(f"{plan.prefix}-admin", client_ca, child(self))
        public_ips = {server.name: shared.public_ips[server.name] for server in plan.control_plane}
        self.kubeconfig = self.kubeconfig_for(public_ips)

        self.servers = RegionServers(rollout, shared, region_labels, self)
        self.parts: list[pulumi.CustomResource] = [*self.servers.groups.values()]
        self._prepare_for_controllers(region_labels[labels.OWNER], access)
        api_balancer_ip = self._declare_balancers(region_labels, dropped_services)
        api_address = api_balancer_ip.apply(lambda ip: k3s.api_address(plan, ip))
        both = pulumi.Output.all(api_address, self.kubeconfig)
        self.operator_kubeconfig = both.apply(lambda values: k3s.through(*values))
        self.pending_inputs = self._inputs(region_labels, api_balancer_ip, access)
        hidden = self.pending_inputs.secrets
        store = config.object_storage
        # Unlike the stack's outputs, these are saved when the update fails. `live.state` reads them.
        self.register_outputs(
            {
                "name": plan.name,
                "slot": plan.slot,
                "kubeconfig": self.kubeconfig,
                "public_ips": public_ips,
                "load_balancer_ip": self.load_balancer_ip,
                "api_address": api_address,
                "s3_keys": [hidden[store.access_key], hidden[store.secret_key]] if store else None,
            }
        )

    def _declare_balancers(
        self, own: Mapping[str, str], dropped_services: Mapping[str, Mapping[int, str]]
    ) -> pulumi.Output[str]:
        """Returns the address of the API's load balancer. It is empty if there is none."""
        plan, made = self.plan, {}
        for each in plan.balancers:
            dropped = dropped_services.get(each.name, {})
            made[each.role], parts = balancer.declare(
                plan, each, self.shared.control_subnet_id, own, dropped, self
            )
            self.parts += parts
            self.servers.guarded += parts
        self.balancer = made.get(None)
        self.load_balancer_ip = self.balancer.ipv4 if self.balancer else None
        return made["control-plane"].ipv4 if plan.api_balancer else pulumi.Output.from_input("")

    def _inputs(
        self, region_labels: Mapping[str, str], api_balancer_ip: pulumi.Output[str], access: Access
    ) -> PendingInputs:
        plan, config, shared = self.plan, self.plan.sovereign, self.shared
        hidden: dict[Secret | secrets.Random, pulumi.Input[str]] = {
            s: keys.opened(s) for s in secrets_in(config)
        }
        hidden |= {value: shared.generated[value.name] for value in secrets.generated(plan, "shared")}
        hidden |= {
            value: keys.generate(plan.prefix, value, child(self))
            for value in secrets.generated(plan, "region")
        }
        return PendingInputs(
            texts={
                "load_balancer_ip": self.load_balancer_ip or "",
                "api_balancer_ip": api_balancer_ip,
                "owner": region_labels[labels.OWNER],
                "part_of": region_labels[labels.PART_OF],
                "server_token": keys.token(f"{plan.prefix}-server-token", self._lasting),
                "agent_token": keys.token(f"{plan.prefix}-agent-token", self._lasting),
                "hcloud_token": access.for_clusters or "",
                "ssh_key_name": shared.ssh_key_name,
            },
            pairs={
                "server_ca": (self.server_ca.certificate, self.server_ca.key),
                "client_ca": (self.client_ca.certificate, self.client_ca.key),
                "mesh_ca": (shared.mesh_ca_certificate, shared.mesh_ca_key),
            },
            public_ips=shared.public_ips,
            secrets=hidden,
        )

    def kubeconfig_for(self, names: Iterable[str]) -> pulumi.Output[str]:
        """The admin's kubeconfig, with a context for each of these control-plane servers."""
        addresses = {name: self.shared.public_ips[name] for name in names}
        parts = pulumi.Output.all(
            addresses, self.server_ca.certificate, self.admin.certificate, self.admin.key
        )
        return parts.apply(lambda values: k3s.kubeconfig(values[0], values[1], KeyPair(*values[2:])))

    def _prepare_for_controllers(self, owner: str, access: Access) -> None:
        """Declares what is needed once the cluster itself makes resources in the cloud."""
        plan, shared = self.plan, self.shared
        if not plan.cloud_controller and plan.storage != "hcloud-volumes":
            return
        network = network_of(shared.worker_subnet_id)
        needs = [shared.worker_subnet_id, shared.firewall_id]
        if plan.cloud_controller:
            needs.append(
                subnet(f"{plan.prefix}-balancers", network, plan.zone, plan.balancer_subnet, self).id
            )
        sweeper = Sweeper(
            SweeperProvider(),
            plan.prefix,
            pulumi.ResourceOptions(parent=self),
            token=access.token,
            endpoint=access.endpoint,
            owner=owner,
            region=plan.name,
            network=network,
            balancer_subnet=str(plan.balancer_subnet),
            needs=needs,
        )
        self.servers.outlived_by.append(sweeper)


def _remove_kubeconfigs_at_exit(server_ca: str) -> None:
    """The provider needs its copy for as long as the program runs, to render Helm charts."""
    if server_ca:
        atexit.register(temp_files.remove_kubeconfigs, server_ca)

"""The provider's resources that the API keeps inside another: subnets, routes, services and so on."""

from collections.abc import Iterator
from contextlib import suppress

from tenacity import retry, retry_if_exception_message, stop_after_attempt

from sovereign.sandbox.hetzner.client import camel, renamed, snake
from sovereign.sandbox.hetzner.kinds.networks import bare
from sovereign.sandbox.providers.hcloud.kinds import Kind, attachment, target, target_inputs
from sovereign.sandbox.state import Json, RefusedError

# A network takes one change at a time, so the provider tries longer for its parts than its client does.
_outlast_conflicts = retry(
    retry=retry_if_exception_message(match=r".*\(conflict\)"), stop=stop_after_attempt(5), reraise=True
)


class Part(Kind):
    """An entry in the list `field` of its owner. The two `verbs` add it and remove it."""

    named = False
    owner, field, verbs = "loadBalancerId", "", ""

    def id(self, state: Json) -> str:
        raise NotImplementedError

    def show(self, owner: Json, entry: Json) -> Json:
        return {self.owner: owner["id"], **renamed(entry, camel)}

    def body(self, inputs: Json) -> Json:
        return dict(renamed({key: value for key, value in inputs.items() if key != self.owner}, snake))

    def key(self, state: Json) -> Json:
        """The request that removes it."""
        raise NotImplementedError

    def start(self, inputs: Json) -> tuple[str, Json]:
        route = f"/{self.path}/{inputs[self.owner]}/actions/{self.verbs.split()[0]}"
        return self.id(inputs), self.api.send("POST", route, self.body(inputs))

    def read(self, id: str, state: Json) -> Json:
        return dict(self._inside(self.api.find(self.path, state[self.owner]))).get(self.id(state), {})

    def each(self) -> Iterator[tuple[str, Json]]:
        return (part for owner in self.api.all(self.path) for part in self._inside(owner))

    def update(self, id: str, changed: list[str], inputs: Json) -> None:
        if changed:
            self.delete(id, inputs)
            self.api.wait(self.start(inputs)[1])

    def delete(self, id: str, state: Json) -> None:
        if self.read(id, state):
            self.act(state[self.owner], self.verbs.split()[1], **self.key(state))

    def _inside(self, owner: Json) -> Iterator[tuple[str, Json]]:
        states = (self.show(owner, entry) for entry in owner.get(self.field, ()))
        return ((self.id(state), state) for state in states)


class NetworkSubnet(Part):
    path, owner, field, verbs = "networks", "networkId", "subnets", "add_subnet delete_subnet"
    replaced_by, ints, computed = "networkId ipRange networkZone type", "networkId", "gateway"

    def id(self, state: Json) -> str:
        return f"{state['networkId']}-{state['ipRange']}"

    def key(self, state: Json) -> Json:
        return {"ip_range": state["ipRange"]}

    @_outlast_conflicts
    def start(self, inputs: Json) -> tuple[str, Json]:
        return super().start(inputs)

    @_outlast_conflicts
    def delete(self, id: str, state: Json) -> None:
        super().delete(id, state)


class NetworkRoute(NetworkSubnet):
    field, verbs, computed = "routes", "add_route delete_route", ""
    replaced_by = "networkId destination gateway"

    def id(self, state: Json) -> str:
        return f"{state['networkId']}-{state['destination']}"

    def key(self, state: Json) -> Json:
        return {"destination": state["destination"], "gateway": state["gateway"]}


class LoadBalancerNetwork(Part):
    path, field, verbs = "load_balancers", "private_net", "attach_to_network detach_from_network"
    replaced_by, ints = "loadBalancerId networkId subnetId ip", "loadBalancerId networkId"
    texts, one_of = "subnetId", "networkId subnetId"

    def id(self, state: Json) -> str:
        return f"{state[self.owner]}-{attachment(state)['network']}"

    def show(self, owner: Json, entry: Json) -> Json:
        return {self.owner: owner["id"], "networkId": entry["network"], "ip": entry["ip"]}

    def body(self, inputs: Json) -> Json:
        return attachment(inputs)

    def key(self, state: Json) -> Json:
        return {"network": attachment(state)["network"]}


class LoadBalancerService(Part):
    path, field, verbs = "load_balancers", "services", "add_service delete_service"
    replaced_by, ints = "loadBalancerId protocol listenPort", "listenPort destinationPort"
    texts = "loadBalancerId"

    def id(self, state: Json) -> str:
        return f"{state[self.owner]}__{state['listenPort']}"

    def show(self, owner: Json, entry: Json) -> Json:
        return super().show(owner, entry) | {self.owner: str(owner["id"])}

    def key(self, state: Json) -> Json:
        return {"listen_port": state["listenPort"]}

    def read(self, id: str, state: Json) -> Json:
        """The real provider takes any error here, even a refused token, to mean that the service is gone."""
        balancer, _, port = id.partition("__")
        with suppress(RefusedError):
            return super().read(id, {self.owner: balancer, "listenPort": port})
        return {}

    def update(self, id: str, changed: list[str], inputs: Json) -> None:
        self.api.get(self.path, inputs[self.owner])
        self.act(inputs[self.owner], "update_service", **self.body(inputs))


class LoadBalancerTarget(Part):
    path, field, verbs = "load_balancers", "targets", "add_target remove_target"
    replaced_by, ints = "loadBalancerId serverId labelSelector ip", "loadBalancerId serverId"
    one_of = "serverId labelSelector ip"

    def id(self, state: Json) -> str:
        (value,) = target_inputs(self.key(state), "serverId").values()
        return f"{state[self.owner]}__{state['type']}__{value}"

    def show(self, owner: Json, entry: Json) -> Json:
        fields = {"type": entry["type"], "usePrivateIp": entry["use_private_ip"]}
        return {self.owner: owner["id"]} | fields | target_inputs(entry, "serverId")

    def body(self, inputs: Json) -> Json:
        return self.key(inputs) | {"use_private_ip": bool(inputs.get("usePrivateIp"))}

    def key(self, state: Json) -> Json:
        return bare(target(state, "serverId"))

    def start(self, inputs: Json) -> tuple[str, Json]:
        self.api.get(self.path, inputs[self.owner])
        return super().start(inputs)

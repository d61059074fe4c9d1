"""The provider's DNS zones and record sets."""

from collections.abc import Iterator

from sovereign.sandbox.providers.hcloud.kinds import Kind
from sovereign.sandbox.state import Json, require


class Zone(Kind):
    path, plain, replaced_by = "zones", "mode ttl registrar", "name mode"

    def more(self, item: Json) -> Json:
        servers = {"assigneds": item["authoritative_nameservers"]["assigned"]}
        return {"authoritativeNameservers": servers, "primaryNameservers": []}


class ZoneRrset(Kind):
    """Its id is NAME/TYPE, which is unique only within its zone."""

    plain, replaced_by, ints, texts = "type ttl records", "zone name type", "ttl", "zone records.value"
    computed, named = "changeProtection", False

    def outputs(self, item: Json) -> Json:
        records = [{key: value for key, value in each.items() if value} for each in item["records"]]
        return super().outputs(item) | {"ttl": item["ttl"], "records": records}

    def start(self, inputs: Json) -> tuple[str, Json]:
        require(not inputs.get("changeProtection"), "the sandbox cannot protect a record set")
        response = self.api.send("POST", f"/zones/{inputs['zone']}/rrsets", self.body(inputs))
        return response["rrset"]["id"], response

    def read(self, id: str, state: Json) -> Json:
        # An import has no state yet, and its id starts with the zone.
        zone = state.get("zone") or id.partition("/")[0]
        item = self.api.find(f"zones/{zone}/rrsets", "/".join(id.split("/")[-2:]))
        return item and self.outputs(item) | {"zone": zone}

    def each(self) -> Iterator[tuple[str, Json]]:
        for zone in self.api.all("zones", mode=["primary"]):
            for item in self.api.all(f"zones/{zone['name']}/rrsets"):
                yield item["id"], self.outputs(item) | {"zone": zone["name"]}

    def update(self, id: str, changed: list[str], inputs: Json) -> None:
        require("changeProtection" not in changed, "the sandbox cannot protect a record set")
        path, id = f"zones/{inputs['zone']}/rrsets", f"{inputs['name']}/{inputs['type']}"
        for key, verb in (("ttl", "change_ttl"), ("records", "set_records")):
            if key in changed:
                self.api.act(path, id, verb, **{key: inputs.get(key)})
        labels = {"labels": inputs.get("labels", {})} if "labels" in changed else {}
        self.api.send("PUT", f"/{path}/{id}", labels)

    def delete(self, id: str, state: Json) -> None:
        self.api.wait(self.api.send("DELETE", "/zones/{zone}/rrsets/{name}/{type}".format_map(state)))

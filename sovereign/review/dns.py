"""Refuses to write a record set that is someone else's, or that no resolver would see."""

from collections.abc import Iterator

from sovereign.errors import Edit, Problem
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import RecordSet, Zone
from sovereign.plan import Plan, dns, labels


def refusals(plan: Plan, deployed: ObservedProject) -> Iterator[Problem]:
    if not plan.config.dns:
        return
    zone, path = plan.config.dns.zone, ("dns", "zone")
    zones = {found.name: found for found in deployed.of_type(Zone)}
    if zone not in zones:
        cause = f"the Hetzner project has no zone {zone}."
        parents = [name for name in zones if f".{plan.config.fqdn}".endswith(f".{name}")]
        if parents:
            yield Problem(path, cause, "Use the one that it has", (Edit(path, parents[0]),))
        else:
            yield Problem(
                path, cause, "Add the zone under DNS in the Hetzner console, or remove sovereign:dns"
            )
    elif zones[zone].mode != "primary":
        cause = f"{zone} is a secondary zone, whose records come from another name server."
        yield Problem(path, cause, "Write the output `dns_records` there, and remove this", (Edit(("dns",)),))
    elif taken := list(_in_the_way(plan, deployed, zone)):
        listed = ", ".join(sorted({f"{found.name} {found.type}" for found in taken}))
        cause = f"{zone} has record sets that this stack did not make: {listed}."
        yield Problem(path, cause, _fix(plan, deployed, taken))


def _fix(plan: Plan, deployed: ObservedProject, taken: list[RecordSet]) -> str:
    """A stack deletes a record set by its name. If we made it again, its old owner would delete ours."""
    siblings = {found.labels[labels.OWNER] for found in deployed.regional}
    if not any(found.labels.get(labels.OWNER) in siblings for found in taken):
        return "They are never overwritten. Delete them in the Hetzner console first"
    if plan.part:
        return "Another stack of this Sovereign wrote them. Run `pulumi up` on that one first"
    return (
        "A region's own stack wrote them, as the primary. Give the new primary a higher slot. "
        "Or take out sovereign:dns, run `pulumi up` on every stack, and put it back"
    )


def _in_the_way(plan: Plan, deployed: ObservedProject, zone: str) -> Iterator[RecordSet]:
    foreign = [each for each in deployed.of_type(RecordSet) if not deployed.owns(each)]
    for wanted in dns.written(plan):
        name = wanted.relative(zone)
        for found in foreign:
            # A name with a CNAME can have no other record. Below an NS record, another server answers.
            same = found.name == name and found.type in (wanted.type, "CNAME")
            delegated = found.type == "NS" and found.name != "@" and f".{name}".endswith(f".{found.name}")
            if same or delegated:
                yield found

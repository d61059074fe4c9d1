"""What was changed or deleted behind Pulumi's back."""

from collections.abc import Iterator

from sovereign.commands.doctor.evidence import Evidence, UnreadError
from sovereign.commands.doctor.report import Verdict
from sovereign.plan.resources import KINDS
from sovereign.review import drift


def applies(seen: Evidence) -> bool:
    """Nothing can differ from a state that does not hold the region."""
    return bool(seen.state and seen.deployment)


def of_objects(seen: Evidence) -> Iterator[Verdict]:
    seen.cluster_with()
    if isinstance(seen.changed_objects, str):
        raise UnreadError(seen.changed_objects)
    for each in seen.changed_objects:
        yield Verdict("failure", f"Outside Pulumi, {each}. `pulumi up` puts it back.")


def of_resources(seen: Evidence) -> Iterator[Verdict]:
    if isinstance(project := seen.project_with(*KINDS, "Zone"), str):
        yield Verdict("not run", f"The resources were not checked. {project}")
        return
    # What belongs to no region of this stack is reported with its first.
    others = {region.name for region in seen.plan.built} - {seen.region.name}
    is_first = seen.plan.built[0].name == seen.region.name
    for each in drift.differences(seen.deployment, project):
        if each.region == seen.region.name or (is_first and each.region not in others):
            fix = (
                "`pulumi up` puts it back"
                if each.repair
                else "`pulumi up` prints the command that repairs that"
            )
            yield Verdict("failure", f"Outside Pulumi, {each}. {fix}.")
    servers = seen.at_hetzner.by_node if seen.at_hetzner else {}
    for planned in seen.region.servers:
        if (server := servers.get(planned.name)) and server.size not in planned.pool.sizes:
            text = f"{planned.name} has the size {server.size}, and the stack file has {planned.pool.size}."
            yield Verdict("failure", f"{text} `pulumi up` resizes it.")

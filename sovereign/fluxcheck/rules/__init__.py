"""The rules. Each takes the contents of one cluster and yields what it finds."""

from collections.abc import Iterator

from sovereign.fluxcheck.contents import ClusterContents, Hit
from sovereign.fluxcheck.rules import (
    applying,
    balancers,
    controllers,
    dependency,
    first_install,
    forms,
    network,
    owners,
    secret_values,
    storage,
    validity,
    variables,
    versions,
)

_RULES = (
    dependency.builds,
    dependency.depends_on,
    dependency.cycles,
    dependency.sources,
    dependency.source_secrets,
    dependency.cilium_release,
    dependency.dead_overlay,
    variables.unset,
    variables.never_substituted,
    variables.malformed,
    variables.unused,
    variables.null_or_retyped,
    forms.unlike_a_shell,
    secret_values.secret_values,
    storage.claims,
    storage.rivals,
    storage.longhorn_nodes,
    storage.longhorn_taints,
    network.backends,
    network.contested_routes,
    network.service_addresses,
    applying.unbounded_jobs,
    applying.oversized,
    applying.forced,
    versions.pin_mismatch,
    controllers.second_controller,
    first_install.unmet_needs,
    first_install.values_keys,
    first_install.decryption,
    validity.invalid_objects,
    owners.two_owners,
    balancers.unserved_services,
    balancers.idle_node_ports,
)


def hits(cluster: ClusterContents) -> Iterator[Hit]:
    """Run every rule, and leave out each hit whose cause another rule explains better."""
    found = [hit for rule in _RULES for hit in rule(cluster)]
    errors = [hit for hit in found if hit.severity == "error"]
    strays = {hit.doc for hit in errors if hit.rule == owners.RULE}
    explained = {(hit.doc, hit.field) for hit in errors if hit.rule != validity.RULE}
    for hit in found:
        if hit.doc in strays and hit.rule in ("unset-variable", first_install.RULE):
            continue
        if hit.rule != validity.RULE or (hit.doc, hit.field) not in explained:
            yield hit

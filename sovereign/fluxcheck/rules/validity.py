"""The rule invalid-object: the API server refuses an object of Flux's or Kubernetes' own kinds."""

import difflib
from collections.abc import Iterator

from sovereign import pins
from sovereign.fluxcheck import schemas, tables
from sovereign.fluxcheck.contents import VERSION_LABEL, ClusterContents, Doc, Hit
from sovereign.fluxcheck.manifests import text
from sovereign.fluxcheck.model import Severity
from sovereign.fluxcheck.placeholders import is_unknown
from sovereign.fluxcheck.schemas import Api
from sovereign.fluxcheck.validation import Violation, violations

RULE = "invalid-object"

_METADATA = {"$ref": "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"}


def invalid_objects(cluster: ClusterContents) -> Iterator[Hit]:
    pinned = cluster.inputs.pins
    releases = schemas.kubernetes_releases()
    release = schemas.minor(pinned.k3s) if pinned else ""
    kubernetes = schemas.kubernetes(release if release in releases else releases[-1])
    flux = _flux_release(cluster)
    operator = cluster.every("fluxcd.controlplane.io", "FluxInstance") or any(
        each.chart in ("flux-operator", "flux-instance") for each in cluster.releases
    )
    for doc in cluster.docs:
        if not doc.applied or not schemas.is_built_in(doc.group):
            continue
        if schemas.is_flux(doc.group):
            hits = _validate(doc, schemas.flux(), kubernetes, flux, flux == schemas.FLUX_MINOR)
            # The Flux Operator adds its own kinds to those that an Alert or a Receiver may name.
            widened = operator and doc.kind in ("Alert", "Receiver")
            yield from (hit for hit in hits if not (widened and hit.field[-1] == "kind"))
        elif (doc.group, doc.kind) not in cluster.definitions:
            yield from _validate(doc, kubernetes, kubernetes, release, release in releases)


def _flux_release(cluster: ClusterContents) -> str:
    """Return the cluster's release of Flux, or nothing if it is not known."""
    if cluster.inputs.pins:
        return schemas.minor(pins.FLUX_OF_CHART.get(cluster.inputs.pins.flux_chart, ""))
    controller = cluster.get("apps", "Deployment", "flux-system", "kustomize-controller")
    return schemas.minor(text(controller.body, *VERSION_LABEL)) if controller else ""


def _validate(doc: Doc, api: Api, kubernetes: Api, release: str, exact: bool) -> Iterator[Hit]:
    """`exact` says whether the schemas are those of the cluster's own `release`."""
    doubt = "" if exact else f", but the cluster's release is {release or 'not known'}"
    stated = text(doc.body, "apiVersion")
    schema = api.kinds.get((doc.group, doc.kind), {}).get(stated.rpartition("/")[2])
    if schema is None:
        if not is_unknown(stated, doc.kind) and "${" not in stated + doc.kind:
            severity: Severity = "error" if exact else "unknown" if release else "warning"
            message = f"{api.name} does not serve {doc.kind} in {stated}{doubt}"
            yield Hit(RULE, severity, doc, message, _served(doc, api), ("apiVersion",))
        return
    # Flux takes `sops` out when it decrypts, and the server ignores `status`.
    body = {key: value for key, value in doc.body.items() if key not in ("metadata", "sops", "status")}
    found = [*violations(body, schema, api.definitions)]
    found += violations(doc.body.get("metadata"), _METADATA, kubernetes.definitions, ("metadata",))
    # A variable from a source that could not be read may replace a default.
    guessed = {slot.field for slot, _ in doc.slots} if doc.unit and doc.unit.scope.unread else set()
    for each in found:
        if each.field in guessed or each.field == ("metadata",):
            continue
        # A field keeps its type in all releases.
        sure = exact or each.cause == "type"
        severity = "error" if sure and not (api is kubernetes and _may_pass(doc, each)) else "warning"
        message = f"{each.message} in a {doc.kind} of {api.name}{'' if sure else doubt}"
        if (
            api is kubernetes
            and each.cause == "undeclared"
            and doc.kind not in tables.names("kinds_sent_as_written")
        ):
            severity, message = "warning", f"{message}{', so Flux drops it' if sure else ''}"
        yield Hit(RULE, severity, doc, message, each.fix, each.field)


def _may_pass(doc: Doc, violation: Violation) -> bool:
    # A manifest may hold only some fields of an object that the cluster comes with.
    partial = doc.namespace in ("kube-system", "flux-system") or doc.shared
    return violation.cause == "missing" and (
        partial or violation.field[-1] not in tables.names("enforced_fields")
    )


def _served(doc: Doc, api: Api) -> str:
    groups = [doc.group] if (doc.group, doc.kind) in api.kinds else [g for g, k in api.kinds if k == doc.kind]
    versions = [f"{group}/{each}".lstrip("/") for group in groups for each in api.kinds[group, doc.kind]]
    if versions:
        return f"Use apiVersion: {' or '.join(versions)}."
    near = difflib.get_close_matches(doc.kind, [kind for _, kind in api.kinds], 1, 0.85)
    return f"Did you mean {near[0]}?" if near else "Correct the kind, or remove the object."

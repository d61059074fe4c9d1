"""Whether Flux is at work, and with the variables of the plan."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Verdict
from sovereign.config import Secret
from sovereign.config.gitops import KustomizationConfig
from sovereign.config.values import Address
from sovereign.observed import queries
from sovereign.observed.objects import name
from sovereign.plan.secrets import FLUX
from sovereign.plan.variables import kustomizations, of_kustomization
from sovereign.render.addons.flux import address
from sovereign.render.inputs import stand_in
from sovereign.render.kube import Object
from sovereign.sentinel import condition

CONTROLLERS = ("source-controller", "kustomize-controller", "helm-controller")


def controllers(seen: Evidence) -> list[Object]:
    return [item for item in seen[queries.FLUX_CONTROLLERS] if item["metadata"]["name"] in CONTROLLERS]


def readiness(seen: Evidence) -> Iterator[Verdict]:
    live = {f"{query.kind} {name(item)}": item for query in queries.FLUX_OBJECTS for item in seen[query]}
    config = seen.region.sovereign
    assert config.gitops
    planned = [f"GitRepository {FLUX}/{config.gitops.name}"]
    planned += [f"Kustomization {FLUX}/{each.name}" for each in kustomizations(config)]
    for missing in (title for title in planned if title not in live):
        yield Verdict("failure", f"{missing} does not exist; `pulumi up` makes it.")
    if not (deployments := controllers(seen)):
        # With nobody to keep it current, even a status that says Ready means nothing.
        yield Verdict("warning", f"{FLUX} has no Flux controller, so nothing reconciles Flux's objects.")
        return
    for deployment in deployments:
        if not deployment.get("status", {}).get("availableReplicas"):
            yield Verdict("failure", f"{name(deployment)} has no available pod.")
    reasons = {title: condition(item, "Ready").get("reason") for title, item in live.items()}
    waiting = [title for title in live if reasons[title] == "DependencyNotReady"]
    for title, item in live.items():
        if title not in waiting:
            yield from _state(title, item)
    if waiting:
        yield Verdict("failure", f"Waiting for a dependency that is not Ready: {', '.join(waiting)}.")


def _state(title: str, item: Object) -> Iterator[Verdict]:
    ready = condition(item, "Ready")
    detail = f"{ready.get('reason')}: {' '.join(ready.get('message', '').split())[:300]}"
    if item["spec"].get("type") == "oci":  # Flux never gives such a HelmRepository a status.
        return
    if item["spec"].get("suspend"):
        yield Verdict("warning", f"{title} is suspended.")
    elif ready.get("status") == "False":
        yield Verdict("failure", f"{title} is not Ready ({detail})")
    elif ready.get("status") == "Unknown":
        yield Verdict("warning", f"{title} is not Ready yet ({detail})")
    elif not ready or item["status"].get("observedGeneration") != item["metadata"]["generation"]:
        yield Verdict("warning", f"{title} has not been reconciled since it was last changed.")


def variables(seen: Evidence) -> Iterator[Verdict]:
    live = {name(item): item for item in seen[queries.KUSTOMIZATIONS]}
    for planned in kustomizations(seen.region.sovereign):
        if item := live.get(f"{FLUX}/{planned.name}"):
            yield from _differences(seen, planned, item["spec"].get("postBuild", {}))
        else:
            yield Verdict("unknown", f"Kustomization {planned.name} does not exist.")


def _differences(seen: Evidence, planned: KustomizationConfig, post_build: Object) -> Iterator[Verdict]:
    inline: dict[str, str] = post_build.get("substitute", {})
    sources = {
        source["name"] for source in post_build.get("substituteFrom", []) if source["kind"] == "Secret"
    }
    secrets = seen[queries.hidden_variables(planned.name)]
    hidden = {key for each in secrets if each["metadata"]["name"] in sources for key in each.get("data", {})}
    wanted = of_kustomization(seen.region, planned)
    for key in sorted({*inline, *hidden, *wanted}):
        value, title = wanted.get(key), f"{planned.name}: {key}"
        if value is None:
            yield Verdict("failure", f"{title} is set, but not in the plan.")
        elif isinstance(value, Secret):
            # The stack file has only its ciphertext. An inline value would win over the Secret's.
            if key in inline or key not in hidden:
                yield Verdict(
                    "failure", f"{title} is a secret in the plan, but does not come from its Secret."
                )
        elif key not in inline:
            yield Verdict("failure", f"{title} is in the plan, but not set.")
        elif (text := _text(seen, value)) is None:
            yield Verdict("unknown", f"{title} is an address that the stack's state lacks.")
        elif inline[key] != text:
            yield Verdict("failure", f"{title} is {inline[key]!r}, and {text!r} in the plan.")


def _text(seen: Evidence, value: str | Address) -> str | None:
    if isinstance(value, str):
        return value
    assert seen.state
    # An address needs nothing of the material but these two.
    unknown = "?"
    material = replace(
        stand_in(seen.region),
        load_balancer_ip=seen.state.load_balancer_ip or unknown,
        public_ips=defaultdict(lambda: unknown, seen.state.public_ips),
    )
    text = address(seen.region, material, value)
    return None if text == unknown else text

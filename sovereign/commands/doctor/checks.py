"""Judges what was seen. A check yields what is amiss; one that yields nothing has passed."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from sovereign.commands.doctor import (
    addons,
    ageing,
    controller,
    flux,
    network,
    peers,
    safety,
    scaling,
    settings,
)
from sovereign.commands.doctor import drift as by_hand
from sovereign.commands.doctor.evidence import Evidence, UnreadError
from sovereign.commands.doctor.nodes import nodes
from sovereign.commands.doctor.report import CheckResult, Section, Verdict
from sovereign.errors import Source
from sovereign.observed import queries
from sovereign.observed.objects import annotation, created, default_flags, name
from sovereign.plan import mesh
from sovereign.review.cluster import drift

SELECTED_NODE = "volume.kubernetes.io/selected-node"


def api(seen: Evidence) -> Iterator[Verdict]:
    if not seen.state:
        yield Verdict(
            "failure", "The stack has not built this region; run `pulumi up`.", Section.NEVER_ANSWERED
        )
    elif seen.unreachable:
        yield Verdict(
            "failure", f"{seen.unreachable}\nIf it has never answered, see {Section.NEVER_ANSWERED.link}"
        )


def api_balancer(seen: Evidence) -> Iterator[Verdict]:
    if not seen.state or (seen.unreachable and seen.api_balancer_fault):
        raise UnreadError("No control-plane server answers, so the load balancer cannot either.")
    if seen.api_balancer_fault:
        yield Verdict("failure", seen.api_balancer_fault)
    else:
        yield Verdict("ok", f"The API answers at {seen.state.api_address}.")


def boot(seen: Evidence) -> Iterator[Verdict]:
    record: dict[str, str] = next((item.get("data", {}) for item in seen[queries.BOOT]), {})
    stage = record.get("stage")
    if not record:
        yield Verdict(
            "warning", "There is no record of the boot: it has not begun, or the record was deleted."
        )
    elif record.get("error"):
        section = Section.STORAGE_CLASS if stage == "storage" else None
        yield Verdict("failure", f"Stage {stage} failed: {record['error'].strip()}", section)
    elif record.get("state") != "done":
        yield Verdict("failure", f"Stage {stage} has not finished.")


def versions(seen: Evidence) -> Iterator[Verdict]:
    if not (live := seen.nodes):
        yield Verdict("unknown", "There is no node.")
    for problem in drift(seen.region, live):
        yield Verdict("failure", problem.format(Source(stack=seen.stack)))


def storage_class(seen: Evidence) -> Iterator[Verdict]:
    classes = default_flags(seen[queries.CLASSES])
    defaults, wanted = [each for each, default in classes.items() if default], seen.region.storage
    if wanted not in classes:
        yield Verdict("failure", f"The StorageClass {wanted} does not exist.")
    elif defaults != [wanted]:
        yield Verdict(
            "failure",
            f"{wanted} should be the only default; the default is {' and '.join(defaults) or 'none'}.",
        )


def claims(seen: Evidence) -> Iterator[Verdict]:
    modes = {name(item): item.get("volumeBindingMode") for item in seen[queries.CLASSES]}
    for claim in seen[queries.CLAIMS]:
        if claim["status"].get("phase") != "Pending":
            continue
        wanted, age = claim["spec"].get("storageClassName"), seen.now - created(claim)
        text = f"{name(claim)} has been Pending for {ageing.span(age)}"
        if wanted not in modes:
            cause = f"there is no class {wanted}" if wanted else "it has no class"
            yield Verdict("failure", f"{text}: {cause}.")
        elif modes[wanted] == "WaitForFirstConsumer" and not annotation(claim, SELECTED_NODE):
            yield Verdict("warning", f"{text}: no pod that uses it has been scheduled.")
        else:
            yield Verdict(
                "warning" if age < controller.PROVISIONING else "failure", f"{text}, in the class {wanted}."
            )


def cilium(seen: Evidence) -> Iterator[Verdict]:
    wanted = (seen.region.mesh_name or mesh.UNNAMED, str(seen.region.mesh_id))
    if not seen[queries.CILIUM]:
        yield Verdict("failure", "There is no ConfigMap cilium-config, so Cilium is not installed.")
    for item in seen[queries.CILIUM]:
        data = item.get("data", {})
        live = (data.get("cluster-name", mesh.UNNAMED), data.get("cluster-id", "0"))
        # Outside a mesh, a kit that owns Cilium is free to name it.
        free = seen.region.sovereign.cilium.helm_release and not seen.region.meshed
        text = f"Cilium is {live[0]}, id {live[1]}"
        if live == wanted:
            yield Verdict("ok", f"{text}.")
        else:
            yield Verdict(
                "warning" if free else "failure", f"{text}; the plan has {wanted[0]}, id {wanted[1]}."
            )


def mesh_api(seen: Evidence) -> Iterator[Verdict]:
    if not seen[queries.MESH_API]:
        whose = "Flux's HelmRelease" if seen.region.sovereign.cilium.helm_release else "`pulumi up`"
        # Only Flux can bring a kit's, and the check of Flux says that it is absent.
        waiting = seen.region.sovereign.cilium.helm_release and not flux.controllers(seen)
        yield Verdict(
            "warning" if waiting else "failure", f"There is no clustermesh-apiserver; {whose} installs it."
        )
    for item in seen[queries.MESH_API]:
        if not item.get("status", {}).get("availableReplicas"):
            yield Verdict("failure", f"{name(item)} has no available pod.")


class Check(NamedTuple):
    name: str
    section: Section
    judge: Callable[[Evidence], Iterator[Verdict]]
    passed: str = ""
    applies: Callable[[Evidence], object] = lambda _: True


CHECKS = (
    Check("api", Section.UNREACHABLE, api, "It answers."),
    Check("api-balancer", Section.API_BALANCER, api_balancer, applies=lambda s: s.region.api_balancer),
    Check(
        "gateway",
        Section.GATEWAY,
        network.gateway,
        "It is on, and the default route leads to it.",
        lambda s: s.region.needs_gateway,
    ),
    Check(
        "dns",
        Section.RECORDS,
        network.records,
        "The zone has the planned records.",
        lambda s: s.region.sovereign.dns,
    ),
    Check(
        "resources", Section.DRIFT, by_hand.of_resources, "None was changed outside Pulumi.", by_hand.applies
    ),
    Check("objects", Section.DRIFT, by_hand.of_objects, "None was changed outside Pulumi.", by_hand.applies),
    Check("boot", Section.BOOT, boot, "Every stage is done."),
    Check("nodes", Section.NODES, nodes),
    Check(
        "provider-ids",
        Section.PROVIDER_ID,
        controller.provider_ids,
        "No Node in use names a server that is gone.",
        lambda s: s.region.cloud_controller,
    ),
    Check("autoscaling", Section.SCALING, scaling.pools, applies=lambda s: s.region.autoscaled),
    Check("settings", Section.SETTINGS, settings.delivered, "Every node has the settings of the stack file."),
    Check("packages", Section.PACKAGES, settings.packages, "No node reports a failed installation."),
    Check(
        "reboots", Section.REBOOTS, safety.reboots, "No node waits for a reboot.", lambda s: s.region.reboots
    ),
    Check("encryption", Section.ENCRYPTION, safety.secrets, "Secrets are encrypted in etcd."),
    Check("defaults", Section.DEFAULTS, safety.older_defaults, "It lacks no default of a new cluster."),
    Check("versions", Section.VERSIONS, versions, "Every node runs the pin."),
    Check("addons", Section.CHARTS, addons.readiness, "Every add-on is installed and running."),
    Check("storage-class", Section.STORAGE_CLASS, storage_class, "The planned class is the only default."),
    Check("claims", Section.CLAIMS, claims, "None is Pending."),
    Check("services", Section.SERVICES, controller.services, "None waits for a load balancer."),
    Check("cilium", Section.CILIUM, cilium),
    Check("mesh-api", Section.MESH, mesh_api, "It has an available pod.", lambda s: s.region.meshed),
    Check("mesh-peers", Section.PEERS, peers.connected, applies=lambda s: s.region.meshed and s.region.peers),
    Check(
        "flux",
        Section.FLUX,
        flux.readiness,
        "Its sources, Kustomizations and HelmReleases are Ready.",
        lambda s: s.region.sovereign.gitops,
    ),
    Check(
        "variables",
        Section.VARIABLES,
        flux.variables,
        "The variables are as planned. Secret values are not compared.",
        lambda s: s.region.sovereign.gitops,
    ),
    Check("access", Section.CREDENTIALS, safety.holders, "Nobody has a kubeconfig from `kubeconfig --for`."),
    Check("certificates", Section.CERTIFICATES, ageing.certificates),
    Check(
        "leftovers",
        Section.LEFTOVERS,
        controller.leftovers,
        "The cluster has made nothing that outlives `destroy`.",
    ),
    Check(
        "snapshots", Section.SNAPSHOTS, ageing.snapshots, applies=lambda s: s.region.sovereign.etcd_snapshots
    ),
)


def judge(seen: Evidence) -> list[CheckResult]:
    return [
        CheckResult(seen.region.name, check.name, status, message, section or check.section)
        for check in CHECKS
        if check.applies(seen)
        for status, message, section in list(_verdicts(check, seen)) or [Verdict("ok", check.passed)]
    ]


def _verdicts(check: Check, seen: Evidence) -> Iterator[Verdict]:
    try:
        yield from check.judge(seen)
    except UnreadError as error:
        yield Verdict("unknown", str(error), Section.UNREACHABLE)

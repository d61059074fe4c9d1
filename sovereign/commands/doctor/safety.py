"""Who has access, and whether a cluster has its reboots, its encryption and today's defaults."""

from collections.abc import Iterator
from datetime import timedelta

from sovereign import sentinel
from sovereign.commands.doctor.ageing import span
from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Verdict
from sovereign.errors import Edit, KeyPath, Problem, Source
from sovereign.live.kube.access import Grant
from sovereign.observed import queries
from sovereign.observed.objects import name
from sovereign.plan import defaults
from sovereign.review import encryption

LONGEST_WAIT = timedelta(days=7)


def reboots(seen: Evidence) -> Iterator[Verdict]:
    for item in seen[queries.NODES]:
        note = sentinel.annotation(item, sentinel.WAITING)
        if not note or note["boot"] != seen.nodes[name(item)].boot_id:
            continue
        waited = seen.now - sentinel.moment(note["since"])
        tried = "its last drain failed" if "tried" in note else "kured has not begun it in its window"
        if waited >= LONGEST_WAIT:
            text = f"{name(item)} has needed a reboot for {span(waited)}, but {note['blocked'] or tried}."
            yield Verdict("failure", text)
        else:
            yield Verdict("ok", f"{name(item)} has needed a reboot for {span(waited)}.")


def secrets(seen: Evidence) -> Iterator[Verdict]:
    region, live = seen.region, seen.nodes
    if region.choices.encrypted_from_birth or encryption.is_finished(live):
        return
    if not encryption.is_wanted(region):
        yield Verdict("ok", "The stack file turns k3s's encryption of Secrets off.")
    elif not encryption.can_migrate(region.k3s_version):
        yield Verdict("warning", encryption.too_old(region).format(Source(stack=seen.stack)))
    elif any(encryption.reported(live).values()):
        yield Verdict("failure", "The encryption of Secrets has begun and is not finished. Run `pulumi up`.")
    else:
        yield Verdict("warning", "Secrets are in clear text in etcd and in its snapshots. Run `pulumi up`.")


def older_defaults(seen: Evidence) -> Iterator[Verdict]:
    """A setting that the stack file names is the operator's choice, and is not reported."""
    region, config = seen.region, seen.region.sovereign
    seen.cluster_with()
    behind: list[tuple[KeyPath, str]] = []
    if not region.choices.encrypt_pod_traffic and defaults.named_pod_encryption(config) is None:
        behind.append((("encryptPodTraffic",), "pods' traffic between nodes is not encrypted."))
    if (
        config.ingress == "cilium"
        and not region.choices.proxy_protocol
        and config.load_balancer.proxy_protocol is None
    ):
        cause = "the ingress sees the load balancer's address for every client."
        behind.append((("loadBalancer", "proxyProtocol"), cause))
    for path, cause in behind:
        fix = "A new cluster has this on. The switch drops connections, so choose a quiet hour"
        # In a region's own stack, the setting belongs in the Sovereign's.
        stack = None if region.config.stack else seen.stack
        yield Verdict("warning", Problem(path, cause, fix, (Edit(path, True),)).format(Source(stack=stack)))


def holders(seen: Evidence) -> Iterator[Verdict]:
    for grant in filter(None, map(Grant.of, seen[queries.ACCOUNTS])):
        if grant.expires > seen.now:
            yield Verdict("ok", f"{grant.name} has {grant.terms}.")

"""What goes bad with time: certificates and snapshots."""

import base64
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

import yaml
from cryptography import x509

from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Verdict
from sovereign.config import schedule
from sovereign.observed import queries
from sovereign.observed.objects import created, name

NOTICE = timedelta(days=30)
_OUR_SECRETS = ("k3s-serving", "clustermesh-", "hubble-")


def span(time: timedelta) -> str:
    minutes = max(0, time // timedelta(minutes=1))
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{time.days} days"


def certificates(seen: Evidence) -> Iterator[Verdict]:
    ends = []
    # The kubeconfig's come first and need no API, since one that has expired is why there is no answer.
    for title, encoded in _encoded(seen):
        try:
            chain = x509.load_pem_x509_certificates(base64.b64decode(encoded))
        except ValueError:
            yield Verdict("warning", f"{title} is not a readable certificate.")
            continue
        end = min(certificate.not_valid_after_utc for certificate in chain)
        ends.append((end, title))
        if end <= seen.now:
            yield Verdict("failure", f"{title} expired on {end:%Y-%m-%d}.")
        elif end - seen.now < NOTICE:
            yield Verdict("warning", f"{title} expires in {span(end - seen.now)}, on {end:%Y-%m-%d}.")
    if ends and (first := min(ends))[0] - seen.now >= NOTICE:
        yield Verdict("ok", f"{first[1]} expires first, on {first[0]:%Y-%m-%d}.")


def _encoded(seen: Evidence) -> Iterator[tuple[str, str]]:
    if seen.state:
        config = yaml.safe_load(seen.state.kubeconfig)
        yield "The admin certificate", config["users"][0]["user"]["client-certificate-data"]
        yield "The cluster's CA", config["clusters"][0]["cluster"]["certificate-authority-data"]
    for secret in seen[queries.CERTIFICATES]:
        for key, value in secret.get("data", {}).items():
            if secret["metadata"]["name"].startswith(_OUR_SECRETS) and key.endswith(".crt"):
                yield f"{key} of Secret {name(secret)}", value


def snapshots(seen: Evidence) -> Iterator[Verdict]:
    """Needs no cluster once there is a snapshot: a dead region's newest is what a restore starts from."""
    config = seen.region.sovereign.etcd_snapshots
    assert config
    if isinstance(seen.snapshots, str):
        yield Verdict("failure" if seen.state else "unknown", seen.snapshots)
        return
    try:
        # The latest run may still be uploading.
        _, due = islice(schedule.runs_before(config.schedule, seen.now), 2)
    except ValueError:
        yield Verdict("failure", f"sovereign:etcdSnapshots.schedule, {config.schedule!r}, never fires.")
        return
    if seen.snapshots:
        newest = seen.snapshots[-1]
        text = f"The newest, {newest.name}, is {span(seen.now - newest.time)} old"
        if newest.time >= due:
            yield Verdict("ok", f"{text}.")
        else:
            yield Verdict("failure", f"{text}; one was due at {due:%Y-%m-%d %H:%M} UTC.")
        return
    folder = f"{config.bucket}/{seen.region.snapshot_folder}"
    # Snapshots can be turned on long after the nodes were built. Their Secret dates from that update.
    if not (keys := seen[queries.SNAPSHOT_KEYS]):
        yield Verdict("failure", f"{folder} has no snapshot, and k3s has no keys for it. Run `pulumi up`.")
    elif created(keys[0]) < due:
        yield Verdict("failure", f"{folder} has no snapshot; one was due at {due:%Y-%m-%d %H:%M} UTC.")
    else:
        yield Verdict("warning", f"{folder} has no snapshot yet; the schedule is {config.schedule!r}.")

"""What Hetzner's API answers."""

import json

from sovereign.plan import labels
from tests.live.loopback import Answer


def server(id, name, region="fsn1", **changes):
    return {
        "id": id,
        "name": name,
        "labels": {labels.OWNER: "ours", labels.REGION: region, labels.SERVER: name},
        "status": "running",
        "server_type": {"name": "cpx22"},
        "location": {"name": region},
        "primary_disk_size": 80,
        "public_net": {"ipv4": None},
        "private_net": [{"network": 1}],
        "protection": {"delete": False},
    } | changes


REFUSAL = Answer(401, json.dumps({"error": {"code": "unauthorized", "message": "unable to authenticate"}}))


def balancer(id, name, ipv4, ipv6, **changes):
    public = {"ipv4": {"ip": ipv4}, "ipv6": {"ip": ipv6}}
    return {
        "id": id,
        "name": name,
        "public_net": public,
        "private_net": [],
        "services": [],
        "targets": [],
    } | changes

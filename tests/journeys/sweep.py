"""Kills `pulumi up` after each request that changes something at Hetzner, and follows the runbook.

`make kill-sweep` runs every case. Name edits to run fewer: `python -m tests.journeys.sweep resize`.
"""

import itertools
import sys
import tempfile

from sovereign.plan import labels
from tests.journeys.harness import nodes, project
from tests.journeys.support import kill_when, outputs, recover


def settings(workers=1, size="cpx32", servers="cpx22", **others):
    region = {"controlPlane": {"size": servers}, "workers": {"count": workers, "size": size}}
    return {"regions": [{"location": "fsn1", **region}], "k3s": None, "firewall": None} | others


SETTINGS = settings(k3s={"all": {"kubelet-arg": ["max-pods=50"]}}, firewall=[{"port": "53"}])
# Each has the stack file before and after.
EDITS = {
    "resize": (settings(), settings(size="cpx42")),
    "resize-control-plane": (settings(), settings(servers="cpx32")),
    "removal": (settings(workers=2), settings()),
    "addition": (settings(), settings(workers=2)),
    "settings": (settings(), SETTINGS),
}


def found(stack):
    return stack.create(fqdn="t.example.org", namePrefix="t")


def state(stack):
    """What must be the same however the stack has come to its stack file."""
    servers = stack.sandbox.servers()
    return {
        "resources": sorted(each["kind"] for each in stack.sandbox.resources()),
        "servers": {
            name: (each["serverType"], each["status"], each["networks"] != [], servers[name]["joined"])
            for name, each in outputs(stack, "Server").items()
        },
        "ports": sorted(str(r.get("port")) for f in outputs(stack, "Firewall").values() for r in f["rules"]),
        "nodes": {
            name: (
                node["spec"].get("unschedulable"),
                node["spec"]["providerID"] == f"hcloud://{servers[name]['id']}",
                {key: value for key, value in node["metadata"]["labels"].items() if "/boot-" in key},
            )
            for name, node in nodes(stack.sandbox, "t-cp1").items()
        },
        # A server keeps this label after a resize. One that names another size marks a resize as unfinished.
        "unfinished": [
            name
            for name, each in outputs(stack, "Server").items()
            if not each["labels"].get(labels.RESIZE, each["serverType"]).endswith(each["serverType"])
        ],
        "jobs": stack.sandbox.kubectl("t-cp1", "get", "jobs", "-A", "-oname"),
    }


def reach(stack, wanted):
    stack.set(**wanted)
    stack.up()
    return state(stack)


def kill_after(stack, edit, number):
    """Returns the request, or None if the update makes fewer. Hetzner has carried it out."""
    stack.set(**edit)
    sandbox, start = stack.sandbox, len(stack.sandbox.requests())
    with sandbox.inject(unanswered_change=number):
        if not kill_when(stack, f"change {number}", lambda: not sandbox.faults().unanswered_change):
            return None
    request = [each for each in sandbox.requests()[start:] if each["method"] != "GET"][number - 1]
    return f"{request['method']} {request['url']}"


def resume(stack, wanted, expected):
    """Follows the runbook. Returns whether that needed `sovereign recover`."""
    stack.set(**wanted)
    corrected = recover(stack)
    stack.up()
    assert (now := state(stack)) == expected, f"{now}\nis not\n{expected}"
    stack.pulumi("preview", "--expect-no-changes")
    return corrected


def sweep(stack, name):
    before, after = EDITS[name]
    # A server cannot get a smaller disk than it was built with.
    _, new, old = (reach(stack, each) for each in (before, after, before))
    for number in itertools.count(1):
        for choice, wanted, expected in (("reverted", before, old), ("kept", after, new)):
            if not (request := kill_after(stack, after, number)):
                return
            print(f"{name} {number}: {request}, {choice}", end=": ", flush=True)
            print("ok, with recover" if resume(stack, wanted, expected) else "ok", flush=True)
        reach(stack, before)


def main(names):
    with tempfile.TemporaryDirectory() as folder, project(folder) as stack:
        found(stack)
        for name in names or EDITS:
            sweep(stack, name)


if __name__ == "__main__":
    main(sys.argv[1:])

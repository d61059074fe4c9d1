"""A `pulumi` for PATH that plays a script, and the states that it exports."""

import json
import os
import sys

from sovereign.observed.stack import REGION_TYPE, SERVER_TYPE
from sovereign.plan import labels

P = "catalyst-t-example-org"
PROGRAM = """\
import json, os, pathlib, signal, sys, time

home, words = pathlib.Path(__file__).parent, sys.argv[1:]
script = json.loads((home / "script.json").read_text())
with (home / "calls").open("a") as calls:
    print(json.dumps([words, os.environ.get("SOVEREIGN_REPLACE")]), file=calls)
if script["slow"] in words:
    received = []
    signal.signal(signal.SIGINT, lambda *_: received.append(1))
    (home / "started").touch()
    deadline = time.monotonic() + 30
    while not received and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.6)
    (home / "signals").write_text(str(len(received)))
if words[:2] == ["stack", "export"]:
    print(json.dumps({"deployment": script["state"]}))
elif words[0] == "preview":
    print(json.dumps({"steps": script["preview"]}))
elif words[0] == "up":
    code, script["state"] = script["ups"].pop(0)
    (home / "script.json").write_text(json.dumps(script))
    sys.exit(code)
"""


def urn(name):
    return f"urn:pulumi:prod::fleet::sovereign:index:Sovereign${REGION_TYPE}${SERVER_TYPE}::{name}"


def deployment(ids, address="private"):
    """`ids` is by the name without the prefix. None stands for a server that awaits its replacement."""
    resources = []
    for name, id in ids.items():
        region, _, short = name.rpartition("-")
        own = {
            labels.OWNER: "ours",
            labels.REGION: region or "fsn1",
            labels.POOL: short.rstrip("0123456789"),
            labels.ROLE: "control-plane" if short.startswith("cp") else "worker",
            labels.NODE_ADDRESS: address,
        }
        server = {"urn": urn(f"{P}-{name}"), "type": SERVER_TYPE, "inputs": {"labels": own}}
        resources.append(server | ({"id": str(id)} if id else {"id": "0", "pendingReplacement": True}))
    return {"resources": resources}


class FakePulumi:
    def __init__(self, folder, monkeypatch):
        self.home = folder / "bin"
        self.home.mkdir()
        (self.home / "pulumi").write_text(f"#!{sys.executable} -S\n{PROGRAM}")
        (self.home / "pulumi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{self.home}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.chdir(folder)

    def play(self, state, *ups, creates=(), slow=None):
        """Each of `ups` is an exit code and the state afterwards. The command `slow` waits for a Ctrl-C."""
        steps = [{"op": "create", "urn": urn(name)} for name in creates]
        script = {"state": state, "ups": ups, "preview": steps, "slow": slow}
        (self.home / "script.json").write_text(json.dumps(script))

    def calls(self, command):
        """The flags of each such call, and the nodes that it was told to rebuild."""
        calls = map(json.loads, (self.home / "calls").read_text().splitlines())
        return [(words[1:], asked) for words, asked in calls if words[0] == command]

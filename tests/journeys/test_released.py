"""What an earlier release stored must open whole, and an upgrade of this package must rebuild nothing.

The fixtures in `released/` are never rewritten. If a test here fails, mend the product. For a new release or
a new format, add a folder. All keys and secrets in the fixtures were made for these tests.

| Folder | What it holds |
|---|---|
| `mesh` | Two meshed regions with Longhorn, two SSH keys and a named Secret. One is HA and has a worker |
| `split` | The Sovereign's stack `split`, and the stack `split-hel1` of its second region |
| `openova` | Two regions from `sovereign import tfvars`, with a bucket and a kubeconfig postback |
| `library` | A program that declares a `Sovereign` itself |
| `unpinned` | A stack file that names no version, with a generated Secret |
| `elastic` | Private workers and an autoscaled pool |
| `longhorn` | Three control-plane servers, Longhorn and snapshots |
| `program` | A library program with a resource of its own in the cluster |

Commit 7f8a2f6 made the first four folders, and commit 035dd0d made the others through `freeze.py`. Each had
one `pulumi up` per stack, and then its sandbox was stopped. The folder is the Pulumi project, and its
`sandbox.tar.xz` is the sandbox's folder, which includes the Pulumi state. Each etcd was compacted and
restored from a snapshot. Logs, plugins, shims, sockets, process ids and caches were left out, as were
Pulumi's history and backups. So were two things that hold a local path: MinIO's `pool.bin`, and the
`sourcePosition` of each resource in the state.

Each sandbox was given a range below 127.16.0.0, which a new sandbox never picks. The certificates were dated
150 days back, for machines whose clock is behind. The admin certificates last a year, so the tests renew them
in their copy of the state. The CAs are valid until July 2051.

The three files directly in `released/` are older. They are a stack file, and the state and the sandbox's
cloud that one `pulumi up` of it left. They hold no clusters.
"""

import gzip
import json
import re
import shutil
from pathlib import Path

import pytest

from sovereign.live.kube.nodes import ENCRYPTION
from tests.journeys.frozen import RELEASED, frozen, renew_admin_certificates, stacks
from tests.journeys.harness import nodes, project
from tests.render.support import load

# The Nodes of each cluster, without the prefix. The first one is a control-plane server.
CLUSTERS = {
    "library": ("catalyst-edge-example-org", [["cp1", "w1"]]),
    "mesh": ("catalyst-mesh-example-org", [["cp1", "cp2", "cp3", "w1"], ["hel1-cp1"]]),
    "split": ("catalyst-split-example-org", [["cp1"], ["hel1-cp1", "hel1-w1"]]),
    "openova": ("catalyst-quay-example-org", [["cp1", "w1"], ["hel1-1-cp1"]]),
    "unpinned": ("catalyst-unpinned-example-org", [["cp1", "w1"]]),
    "elastic": ("catalyst-elastic-example-org", [["cp1", "w1"]]),
    "longhorn": ("catalyst-longhorn-example-org", [["cp1", "cp2", "cp3", "w1"]]),
    "program": ("catalyst-program-example-org", [["cp1", "w1"]]),
}
QUICK = "library"


def stored(stack):
    return json.loads(stack.pulumi("stack", "export", "--show-secrets").stdout)["deployment"]["resources"]


def type_of(step):
    return step["urn"].split("::")[2].rpartition("$")[2]


def changed_properties(step):
    paths = [*(step.get("detailedDiff") or ()), *step.get("diffReasons", ())]
    return {re.split(r"[.\[]", path)[0] for path in paths}


def is_harmless(step):
    if step["op"] in ("same", "read"):
        return True
    if type_of(step).startswith("hcloud:"):
        # The firewall between nodes has gained Hubble's port, and a range for the mesh API.
        may_change = "rules" if step["urn"].endswith("-nodes1-fw") else "labels"
        return step["op"] == "update" and changed_properties(step) == {may_change}
    return step["op"] in ("create", "update")


def assert_preview_rebuilds_nothing(stack):
    """Returns the preview's warnings."""
    preview = json.loads(stack.pulumi("preview", "--json", "--show-sames").stdout)
    steps = preview["steps"]
    assert [(s["op"], s["urn"], changed_properties(s)) for s in steps if not is_harmless(s)] == []
    # A resource with an alias has a new URN, and its old one is in `oldState`.
    planned = {step.get("oldState", step)["urn"] for step in steps}
    managed = (each for each in stored(stack) if each["custom"] and not each.get("external"))
    assert {each["urn"] for each in managed if not each["type"].startswith("pulumi:providers:")} <= planned
    return "\n".join(each["message"] for each in preview.get("diagnostics", ()))


def assert_clusters_answer(stack):
    prefix, clusters = CLUSTERS[stack.name]
    for cluster in clusters:
        names = [f"{prefix}-{name}" for name in cluster]
        ready = {
            name: next(each["status"] for each in node["status"]["conditions"] if each["type"] == "Ready")
            for name, node in nodes(stack.sandbox, names[0]).items()
        }
        assert set(ready.values()) == {"True"}
        assert [name for name in ready if "-burst-" not in name] == names


def cloud_ids(stack):
    return {(each["kind"], each["id"]) for each in stack.sandbox.resources()}


def identities(stack):
    """What a replacement would change: the id of a key, the value of a token and the UID of an object."""
    found = set()
    for each in stored(stack):
        if each["type"].startswith(("tls:", "random:", "kubernetes:")):
            outputs = each["outputs"]
            value = outputs.get("result") or outputs.get("base64")
            metadata = outputs.get("metadata", {})
            metadata = json.loads(metadata["plaintext"]) if "plaintext" in metadata else metadata
            found.add((each["id"], json.dumps(value), metadata.get("uid")))
    return found


def switches(stack):
    """Pod encryption and the PROXY protocol, in each cluster and on each load balancer."""
    prefix, clusters = CLUSTERS[stack.name]
    charts = (
        stack.sandbox.get(f"{prefix}-{names[0]}", "-nkube-system", "helmchart/cilium") for names in clusters
    )
    values = [load(chart["spec"]["valuesContent"]) for chart in charts]
    services = stack.sandbox.resources("LoadBalancerService")
    return (
        [
            (each.get("encryption"), each.get("ingressController", {}).get("enableProxyProtocol"))
            for each in values
        ],
        {each["id"]: each["inputs"].get("proxyprotocol") for each in services},
    )


def restarts_listed(story):
    lines = re.findall(
        r"^ *\d+\. (?:give (.*) new settings|.* Secrets on (\S+));? .*k3s restarts", story, re.MULTILINE
    )
    return sum(len((given or encrypting).split(", ")) for given, encrypting in lines)


def assert_safe_defaults(stack):
    prefix, clusters = CLUSTERS[stack.name]
    for server in (each for name, each in stack.sandbox.servers().items() if "gateway" not in name):
        root = Path(server["root"])
        assert all((root / f"etc/sovereign/{script}.sh").exists() for script in ("reserve", "metadata"))
        apt = "".join(file.read_text() for file in root.glob("etc/apt/apt.conf.d/*"))
        assert re.findall(r'Automatic-Reboot\S* "(.*)";', apt) == ["false"]
    for first in (f"{prefix}-{names[0]}" for names in clusters):
        assert stack.sandbox.get(first, "-nkube-system", "daemonset/sovereign-kured")
        mark = nodes(stack.sandbox, first)[first]["metadata"]["annotations"].get(ENCRYPTION, "")
        # OpenOva's k3s is too old to encrypt a running cluster.
        assert mark.startswith("reencrypt_finished") == (stack.name != "openova")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == QUICK else pytest.mark.full) for name in CLUSTERS]
)
def test_one_update_brings_a_released_project_the_safe_defaults_and_rebuilds_nothing(tmp_path, name):
    with frozen(tmp_path, name) as stack:
        assert_clusters_answer(stack)
        cloud, chosen = cloud_ids(stack), switches(stack)
        for each in stacks(stack):
            before, story = identities(each), assert_preview_rebuilds_nothing(each)
            with each.watching() as changes:
                each.up()
            assert restarts_listed(story) == sum(op.get("restarts", 0) for op in changes) > 0, story
            assert before <= identities(each)
            steps, warnings = each.preview()
            assert steps == [] and "this update will" not in warnings
        assert (cloud_ids(stack), switches(stack)) == (cloud, chosen)
        assert_clusters_answer(stack)
        assert_safe_defaults(stack)


def test_a_released_state_without_clusters_previews_with_nothing_to_rebuild(tmp_path, monkeypatch):
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "sandbox")
    records = tmp_path / "sandbox/records/cloud"
    records.mkdir(parents=True)
    for record in json.loads(gzip.decompress((RELEASED / "cloud.json.gz").read_bytes())):
        (records / f"{record['id'].replace('/', '%2F')}.json").write_text(json.dumps(record))
    with project(tmp_path, "released", boot=False, plugins=None) as stack:
        shutil.copyfile(RELEASED / stack.file.name, stack.file)
        stack.pulumi("stack", "init")
        state = gzip.decompress((RELEASED / "state.json.gz").read_bytes()).decode()
        stack.pulumi("stack", "import", input=state)
        renew_admin_certificates(stack)
        assert_preview_rebuilds_nothing(stack)

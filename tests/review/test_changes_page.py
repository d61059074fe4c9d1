"""docs/changes.md against the models, `review`, and what is rendered."""

import re
from dataclasses import replace

import pytest

from sovereign.config import RegionStackConfig, SovereignConfig
from sovereign.config.fields import settings, spell
from sovereign.plan import firewall, labels
from sovereign.render import k3s, topics, userdata
from sovereign.render.inputs import ClusterHistory, stand_in
from sovereign.render.objects import objects
from sovereign.review import cluster
from tests.review.stacks import BASE, INPUTS, OPENOVA
from tests.review.world import HA, NEXT, P, World, edited, plan_of, stack
from tests.support import KEY, ROOT

PAGE = (ROOT / "docs/changes.md").read_text()
LISTED = re.findall(r"^\| `(\S+)` \| ([a-z3 ]+) \|", PAGE, re.MULTILINE)
ROWS = dict(LISTED)

BEFORE = {"openova": OPENOVA, "versions": BASE | {"storage": "longhorn"}, "encryptPodTraffic": stack(HA)}
FILE = [{"path": "/etc/motd", "content": "hello"}]
# A new value for each row, or the changes by key. `regions[]` stands for the first region.
CHANGES = {
    "fqdn": "u.example.org",
    "namePrefix": "shop",
    "cloudController": True,
    "regions[].workers.autoscale": {"regions.0.workers": {"autoscale": {"max": 3}}, "k3sVersion": NEXT},
    "apiEndpoint": "dns",
    "dns": {"dns.zone": "example.org"},
    "gateway": {"gateway.size": "cx23"},
    "regions[].controlPlane.locations": ["fsn1", "nbg1", "hel1"],
    "regions[].controlPlane.fallbackSizes": ["cx33"],
    "regions[].workers.locations": ["nbg1"],
    "regions[].workers.fallbackSizes": ["cx33"],
    "regions[].workers.publicAddress": False,
    "regions[].pools.<name>.locations": {"regions.0.pools.db.locations": ["nbg1"]},
    "regions[].pools.<name>.fallbackSizes": {"regions.0.pools.db.fallbackSizes": ["cx33"]},
    "regions[].pools.<name>.publicAddress": {"regions.0.pools.db.publicAddress": True},
    "clusterMeshName": "other",
    "clusterMeshId": 9,
    "joinMesh": "restart-all-pods",
    "nodeAddress": {"nodeAddress": "public", "regions.0.pools": None},
    "regions": {"regions.2": {"location": "nbg1"}},
    "retire": ["gone"],
    "k3sVersion": NEXT,
    "storage": "longhorn",
    "image": "other",
    "sshPublicKeys": [KEY],
    "k3s": {"k3s.all.kubelet-arg": ["max-pods=50"]},
    "oidc": {"oidc": {"issuerUrl": "https://id.example.org", "clientId": "kubectl"}},
    "registries": {"registries.logins.host": {"username": "u", "password": "p"}},
    "fail2ban": False,
    "securityUpgrades": False,
    "nameservers": ["192.0.2.53"],
    "packages": ["htop"],
    "nodeFiles": FILE,
    "bootManifests": [{"url": "https://example.org/a.yaml"}],
    "etcdSnapshots": {"etcdSnapshots.schedule": "0 0 * * *"},
    "etcdSnapshots.bucket": "other",
    "objectStorage": {"objectStorage.secretKey": "new"},
    "sshAllowedCidrs": ["192.0.2.0/24"],
    "apiAllowedCidrs": ["192.0.2.0/24"],
    "firewall": [{"port": "53"}],
    "ingress": "nodePorts",
    "loadBalancer": {"loadBalancer.type": "lb21"},
    "cilium": {"cilium.values.debug.enabled": True},
    "flux": {"flux.version": "2.99.0"},
    "gitops": {"gitops.branch": "next"},
    "gitops.kustomizations": [{"name": "apps", "path": "./apps"}],
    "gitops.checkout": "../fleet",
    "gitops.retire": ["old"],
    "gitops.checkIgnore": ["some-rule"],
    "gitops.checkSubstituteFrom": ["ConfigMap/settings"],
    "marketplaceEnabled": True,
    "parentDomains": [{"name": "example.org"}],
    "secrets": [{"name": "app", "data": {"password": "new"}}],
    "kubeconfigPostback": {"kubeconfigPostback": {"url": "https://example.org/put", "token": "t"}},
    "profile": {"profile": "openova", "openova": INPUTS},
    "openova": {"openova.orgName": "Other"},
    "openova.harborRobotToken": "new",
    "openova.handoverJwtPublicKey": '{"kty": "RSA"}',
    "deletionProtection": True,
    "forceRemove": [f"{P}-w9"],
    "discardVolumesOn": [f"{P}-w9"],
    "discardPodsOn": [f"{P}-w9"],
    "regions[].workers.k3s": {"regions.0.workers.k3s.debug": True},
    "regions[].workers.image": "other",
    "regions[].workers.packages": ["htop"],
    "timeouts": {"timeouts.nodes": 5},
    "timeouts.drain": 5,
    "versions": {"versions.longhorn": "1.12.9"},
    "reboots": {"reboots.days": ["tue"]},
    "regions[].reboots": {"regions.0.reboots.days": ["tue"]},
    "encryptPodTraffic": False,
    "cilium.metadataAccess": {"cilium.metadataAccess": {"tools": ["probe"]}},
    "gitops.confirmChange": "c1234567",
    "regions[].controlPlane.schedulable": True,
    "owner": "other",
    "regions[].location": "nbg1",
    "regions[].name": "other",
    "regions[].slot": 5,
    "regions[].clusterMeshName": {"regions.1.clusterMeshName": "other"},
    "regions[].clusterMeshId": {"regions.1.clusterMeshId": 9},
    "regions[].podCidr": "10.200.0.0/16",
    "regions[].serviceCidr": "10.200.0.0/16",
    "regions[].stack": {"regions.1.stack": "other"},
    "regions[].controlPlane.count": 5,
    "regions[].controlPlane.size": "cpx32",
    "regions[].workers.count": 1,
    "regions[].workers.size": "cpx42",
    "regions[].workers.maxUnavailable": 2,
    "regions[].pools.<name>.maxUnavailable": {"regions.0.pools.db.maxUnavailable": 2},
    "regions[].workers.labels": {"regions.0.workers.labels.tier": "web"},
    "regions[].workers.taints": ["a=b:NoSchedule"],
    "regions[].pools": {"regions.0.pools": {"data": {"publicAddress": False}}},
    "regions[].pools.<name>.labels": {"regions.0.pools.db.labels.tier": "db"},
    "regions[].pools.<name>.taints": {"regions.0.pools.db.taints": ["a=b:NoSchedule"]},
    "regions[].nodeLabels": {"regions.0.nodeLabels.site": "a"},
    "regions[].nodeFiles": FILE,
    "regions[].k3sVersion": NEXT,
    "regions[].storage": "hcloud-volumes",
    "regions[].substitute": {"regions.0.substitute.TEAM": "core"},
    "regions[].restore": {"regions.0.restore.snapshot": "monday"},
}


def test_it_covers_exactly_the_settings_of_the_models():
    def covered(name):
        return any(
            name == row or name.startswith((f"{row}.", f"{row}[]")) for row in ROWS if row != "regions"
        )

    whole, part = (
        {spell(s.place) for s in settings(model)} for model in (SovereignConfig, RegionStackConfig)
    )
    places = whole | {name for name in part if f"regions[].{name}" not in whole}
    groups = {name for name in places for other in places if other.startswith((f"{name}.", f"{name}[]"))}
    assert [name for name in places - groups if not covered(name)] == []
    assert ROWS.keys() <= places and len(ROWS) == len(LISTED)
    # A region's own stack has its own tests of these two.
    assert ROWS.keys() - CHANGES.keys() == {"partOf", "region"}


def rendered(data):
    """Of the first region: its digests, what a server that joins is given, and what each run delivers."""
    region = plan_of(data).regions[0]
    history = ClusterHistory(founded=True, first_storage="local-path", k3s_version=NEXT)
    material = replace(stand_in(region), history=history, reveal=lambda s: getattr(s, "open", str)())
    config = region.sovereign
    # Labels and taints are set through the API as well.
    bare = [replace(pool, labels={}, taints=()) for pool in region.pools]
    return (
        [topics.digests(region, material, pool) for pool in region.pools],
        [userdata.for_pool(region, material, bare[1]), k3s.settings(region, material, bare[0], {})],
        [
            [entry.body for entry in objects(region, material)],
            *(
                [replace(pool, max_unavailable=1, fallback_sizes=()) for pool in region.pools],
                region.load_balancer,
                firewall.base_rules(config),
            ),
            *(config.deletion_protection, config.kubeconfig_postback, config.dns, plan_of(data).gateways),
        ],
    )


def effect(before, after):
    world = World(before)
    if world.refusals(after):
        return "refused"
    rollouts = world.review(after).rollouts
    if any(r.created or r.resized or r.leaving or cluster.behind(r.region, world.nodes) for r in rollouts):
        return "rolling"
    digests, user_data, delivered = (
        old != new for old, new in zip(*map(rendered, (before, after)), strict=True)
    )
    assert digests or not user_data, "it changes user-data, and no run would say so"
    if digests:
        pools = list(zip(*(rendered(data)[0] for data in (before, after)), strict=True))
        due = [key for old, new in pools for key in topics.IN_PLACE if old.get(key) != new.get(key)]
        return "restarts k3s" if topics.restarts_k3s(due) else "on each node" if due else "new servers only"
    if any("only to a new cluster" in problem.cause for problem in world.advisories(after)):
        return "new clusters only"
    return "in place" if delivered else "steers runs"


@pytest.mark.parametrize("row", CHANGES)
def test_each_row_says_what_happens(row):
    before, change = BEFORE.get(row.partition(".")[0], BASE), CHANGES[row]
    after = edited(before, change if isinstance(change, dict) else {row.replace("[]", ".0"): change})
    assert effect(before, after) == ROWS[row]


def test_it_names_each_k3s_flag_that_is_refused():
    assert [flag for flag in labels.SHARED_FLAGS if f"`{flag}" not in PAGE] == []

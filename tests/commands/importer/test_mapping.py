import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sovereign.commands.importer import mapping
from sovereign.config import Secret
from sovereign.config.tree import leaves
from sovereign.errors import InputError
from tests.commands.importer.samples import BASE, EVERYTHING, SSH_KEY, convert, entry, opened, planned
from tests.support import ROOT

MESH = {"cluster_mesh_name": "test-mesh", "cluster_mesh_id": 1}


def regions(*locations, **more):
    return BASE | {"region": locations[0], "regions": [entry(location) for location in locations]} | more


def faults(values):
    with pytest.raises(InputError) as refusal:
        convert(values)
    return [line.removeprefix("t.tfvars: ") for line in str(refusal.value).splitlines()]


def test_each_of_the_41_variables_is_mapped_or_listed_as_unused():
    assert len(EVERYTHING) == 41
    assert sorted(EVERYTHING) == sorted(mapping.VARIABLES)
    result = convert(EVERYTHING)
    assert set(result.unused) == {
        *("hcloud_project_id", "domain_mode", "pool_domain"),
        *("dynadot_key", "dynadot_secret", "dynadot_managed_domains"),
    }
    assert set(result.mapped) == EVERYTHING.keys() - result.unused.keys() | {"regions[1]", "regions[2]"}
    assert result.unknown == {}


def test_every_value_lands_in_its_setting():
    result = convert(EVERYTHING)
    assert result.token.open() == "hush-hcloud"
    control = {"size": "cpx22"}
    assert opened(result.settings) == {
        "fqdn": "test.example.com",
        "profile": "openova",
        "clusterMeshName": "test-nbg",
        "clusterMeshId": 7,
        "marketplaceEnabled": True,
        "parentDomains": [
            {"name": "example.com", "role": "primary"},
            {"name": "example.net", "role": "sme-pool"},
        ],
        "k3sVersion": "v1.31.4+k3s1",
        "cilium": {"version": "1.16.5"},
        "flux": {"version": "2.14.1"},
        "sshPublicKeys": [SSH_KEY],
        "sshAllowedCidrs": ["192.0.2.0/24"],
        "fail2ban": False,
        "securityUpgrades": False,
        "gitops": {"url": "https://git.example.com/kit", "branch": "1.10"},
        "objectStorage": {
            "region": "nbg1",
            "accessKey": BASE["object_storage_access_key"],
            "secretKey": BASE["object_storage_secret_key"],
        },
        "kubeconfigPostback": {
            "url": "https://console.example.com/sovereign/api/v1/deployments/0123456789012345/kubeconfig",
            "token": "hush-bearer",
        },
        "openova": {
            "orgName": "Test Org",
            "orgEmail": "ops@example.com",
            "subdomain": "test",
            "deploymentId": "0123456789012345",
            "bucket": "catalyst-test-example-com",
            "ghcrPullToken": 'hush-"ghcr"',
            "harborRobotToken": "hush-harbor",
            "powerdnsApiKey": "hush-powerdns",
            "pdmUser": "hush-user",
            "pdmPassword": EVERYTHING["pdm_basic_auth_pass"],
            "handoverJwtPublicKey": EVERYTHING["handover_jwt_public_key"],
        },
        "regions": [
            {"location": "nbg1", "slot": 0, "controlPlane": control | {"count": 3}}
            | {"workers": {"size": "cpx32", "count": 2}},
            {"location": "hel1", "name": "hel1-1", "slot": 2, "clusterMeshId": 9, "controlPlane": control}
            | {"workers": {"size": "cpx32", "count": 1}},
            {"location": "fsn1", "name": "fsn1-2", "slot": 1, "clusterMeshId": 8, "controlPlane": control}
            | {"workers": {"count": 0}},
        ],
    }


def test_no_secret_is_left_as_plain_text():
    result = convert(EVERYTHING)
    assert sum(isinstance(value, Secret) for _, value in leaves(result.settings)) == 9
    assert "hush" not in repr(result)


def test_what_is_left_out_takes_the_default_that_tofu_had():
    optional = ("control_plane_size", "worker_size", "worker_count", "k3s_version")
    made = planned({name: value for name, value in BASE.items() if name not in optional})
    assert [(s.name, s.size) for s in made.primary.servers] == [
        ("catalyst-test-example-com-cp1", "cpx22"),
        ("catalyst-test-example-com-w1", "cpx32"),
        ("catalyst-test-example-com-w2", "cpx32"),
    ]
    assert made.primary.k3s_version == "v1.31.4+k3s1"
    assert (made.config.gitops.url, made.config.gitops.branch) == (
        "https://github.com/openova-io/openova",
        "main",
    )
    assert made.primary.variables["PARENT_DOMAINS_YAML"] == '[{name: "test.example.com", role: "primary"}]'
    assert made.config.kubeconfig_postback is None


@pytest.mark.parametrize(
    ("entries", "secondaries"),
    [
        ([], []),
        (None, []),
        ([entry("nbg1")], []),
        ([entry("nbg1"), entry("fsn1"), entry("hel1")], ["fsn1-1", "hel1-2"]),
        ([entry("nbg1"), entry("fsn1"), entry("fsn1")], ["fsn1-1", "fsn1-2"]),
        ([entry("nbg1"), entry("fsn1"), entry("fra", provider="oci")], ["fsn1-1"]),
        ([entry("nbg1"), entry("fra", provider="oci"), entry("fsn1")], ["fsn1-2"]),
    ],
)
def test_region_keys_are_those_of_tofu(entries, secondaries):
    made = planned(BASE | {"regions": entries})
    assert [region.name for region in made.regions] == ["nbg1", *secondaries]
    assert [str(r.pod_cidr) for r in made.regions] == [
        f"10.{42 + n}.0.0/16" for n in range(len(made.regions))
    ]
    assert [r.servers[0].name for r in made.regions[1:]] == [f"{made.prefix}-{k}-cp1" for k in secondaries]


def test_each_region_has_its_own_key_location_and_label():
    made = planned(regions("hel1", "nbg1", "sin", **MESH))
    names = ("SOVEREIGN_REGION_KEY", "HCLOUD_LB_LOCATION", "QA_PRIMARY_REGION")
    assert [
        (*(region.variables[name] for name in names), {p.labels["openova.io/region"] for p in region.pools})
        for region in made.regions
    ] == [
        ("hel1", "hel1", "hz-hel-rtz-prod", {"hz-hel-rtz-prod"}),
        ("nbg1-1", "nbg1", "hz-hel-rtz-prod", {"hz-nbg-rtz-prod"}),
        ("sin-2", "sin", "hz-hel-rtz-prod", {"hz-sin-rtz-prod"}),
    ]


def test_subnets_and_mesh_ids_follow_the_keys_sorted_as_text():
    mesh = {"sovereign_fqdn": "omantel.omani.works", "cluster_mesh_name": "omantel-fsn", "cluster_mesh_id": 1}
    made = planned(regions("fsn1", "nbg1", "hel1", **mesh))
    assert [(r.name, str(r.control_subnet), r.mesh_name, r.mesh_id) for r in made.regions] == [
        ("fsn1", "10.0.1.0/24", "omantel-fsn", 1),
        ("nbg1-1", "10.0.11.0/24", "omantel-nbg", 3),
        ("hel1-2", "10.0.10.0/24", "omantel-hel", 2),
    ]


def test_the_tenth_key_sorts_before_the_second():
    slots = {region.name: region.slot for region in planned(regions("nbg1", *["fsn1"] * 10)).regions}
    assert (slots["fsn1-1"], slots["fsn1-10"], slots["fsn1-2"]) == (1, 2, 3)


def test_an_id_of_zero_leaves_every_region_unmeshed():
    made = planned(regions("nbg1", "fsn1", cluster_mesh_name="", cluster_mesh_id=0))
    assert [(region.mesh_name, region.mesh_id) for region in made.regions] == [("", 0), ("", 0)]


def test_an_entry_may_name_its_region_in_the_mesh():
    values = BASE | MESH | {"regions": [entry("nbg1"), entry("hel1", clusterMeshName="north")]}
    assert [region.mesh_name for region in planned(values).regions] == ["test-mesh", "north"]


@pytest.mark.parametrize(
    ("mesh", "names", "mended"),
    [
        (MESH, ["test-mesh", "test-fsn", "test-fsn-2"], ["test-fsn-2"]),
        ({"cluster_mesh_id": 4}, ["test-nbg", "test-fsn", "test-fsn-2"], ["test-nbg", "test-fsn-2"]),
    ],
)
def test_a_mesh_name_that_nobody_chose_is_mended_with_a_warning(mesh, names, mended):
    values = regions("nbg1", "fsn1", "fsn1", **mesh)
    assert [region.mesh_name for region in planned(values).regions] == names
    said = [w.rpartition(" It is named ")[2] for w in convert(values).warnings if " It is named " in w]
    assert said == [f"{name}." for name in mended]


def later(location, role, **more):
    sizes = {"control_plane_size": "cpx32", "worker_size": "cpx42", "worker_count": 1}
    return {"code": "a", "cloud_region": location, "availability_zone": "", "role": role, **sizes, **more}


def test_the_later_form_of_regions_gives_the_same_settings():
    primary = ("region", "control_plane_size", "worker_size", "worker_count")
    bare = {name: value for name, value in BASE.items() if name not in primary} | MESH
    sizes = {"controlPlaneSize": "cpx32", "workerSize": "cpx42", "workerCount": 1}
    old = bare | dict(zip(primary, ("hel1", *sizes.values()), strict=True))
    old["regions"] = [entry("hel1", **sizes), entry("fsn1", **sizes)]
    new = convert(bare | {"regions": [later("hel1", "primary"), later("fsn1", "secondary")]})
    assert opened(new.settings) == opened(convert(old).settings)
    assert {"regions[1].code", "regions[1].availability_zone"} <= new.unused.keys()


def test_a_first_entry_that_differs_from_the_primary_is_listed_and_loses():
    result = convert(BASE | {"regions": [entry("hel1", workerCount=9, clusterMeshName="other")]})
    primary = result.settings["regions"][0]
    assert (primary["location"], primary["workers"]["count"]) == ("nbg1", 2)
    assert {f"regions[0].{k}" for k in ("cloudRegion", "workerCount", "clusterMeshName")} <= set(
        result.unused
    )


def test_other_providers_and_unknown_keys_are_listed_without_their_values():
    entries = [entry("nbg1"), entry("fra", provider="oci"), entry("fsn1", zone="hush")]
    result = convert(BASE | {"regions": entries, "worker_cuont": 3, "huawei_key": "hush"})
    assert "oci" in result.unused["regions[1]"]
    assert result.unknown == {
        "regions[2].zone": "",
        "worker_cuont": "did you mean worker_count?",
        "huawei_key": "",
    }


def test_the_callers_parent_domains_reach_the_kit():
    domains = [{"name": "example.org", "role": "primary", "addedAt": "2026-05-01T00:00:00Z"}]
    values = BASE | {"parent_domains": domains, "parent_domains_yaml": ""}
    assert (
        planned(values).primary.variables["PARENT_DOMAINS_YAML"] == '[{name: "example.org", role: "primary"}]'
    )
    assert {"parent_domains[0].addedAt", "parent_domains_yaml"} <= convert(values).unused.keys()


def test_the_declared_parent_domains_win_over_the_undeclared():
    result = convert(EVERYTHING | {"parent_domains": [{"name": "example.org", "role": "primary"}]})
    assert result.settings["parentDomains"][0]["name"] == "example.com"
    assert result.unused["parent_domains"] == "parent_domains_yaml is set"


@pytest.mark.parametrize("empty", ["deployment_id", "kubeconfig_bearer_token", "catalyst_api_url"])
def test_the_postback_needs_all_three_of_its_variables(empty):
    result = convert(EVERYTHING | {empty: ""})
    assert "kubeconfigPostback" not in result.settings
    assert {"kubeconfig_bearer_token", "catalyst_api_url"} <= result.unused.keys()


def test_a_deployment_id_stays_one_part_of_the_postbacks_path():
    url = convert(EVERYTHING | {"deployment_id": "a b/c"}).settings["kubeconfigPostback"]["url"]
    assert url.endswith("/deployments/a%20b%2Fc/kubeconfig")


def test_an_ssh_repository_gets_a_fix_that_tfvars_can_hold():
    assert "gitops_repo_url as https://" in faults(BASE | {"gitops_repo_url": "ssh://git@example.org/a"})[1]


def test_it_warns_of_a_moving_kit_and_of_a_missing_token():
    warnings = " ".join(convert(BASE | {"hcloud_token": None}).warnings)
    assert all(word in warnings for word in ("gitops.commit", "sovereign check", "HCLOUD_TOKEN"))


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"sovereign_fqdn": None}, "sovereign_fqdn"),
        ({"region": None}, "region"),
        ({"region": "fra"}, "region"),
        ({"org_email": "nobody"}, "org_email"),
        ({"org_name": "two\nlines"}, "org_name"),
        ({"worker_count": "many"}, "worker_count"),
        ({"worker_count": -1}, "worker_count"),
        ({"ha_enabled": "maybe"}, "ha_enabled"),
        ({"marketplace_enabled": "maybe"}, "marketplace_enabled"),
        ({"ssh_public_key": "ssh-ed25519 AAAA"}, "ssh_public_key"),
        ({"ssh_allowed_cidrs": ["192.0.2.0/24", "home"]}, "ssh_allowed_cidrs[1]"),
        ({"object_storage_region": "ash"}, "object_storage_region"),
        ({"object_storage_secret_key": ""}, "object_storage_secret_key"),
        ({"ghcr_pull_token": ["hush"]}, "ghcr_pull_token"),
        ({"parent_domains_yaml": "[{"}, "parent_domains_yaml"),
        ({"parent_domains": [{"name": "example.org", "role": "sme-pool"}]}, "parent_domains"),
        ({"regions": "nbg1"}, "regions"),
        ({"regions": [entry("nbg1"), entry("fra", provider="oci"), entry("x1")]}, "regions[2].cloudRegion"),
        ({"regions": [entry("nbg1"), entry("fsn1", provider="hetzer")]}, "regions[1].provider"),
        ({"regions": [entry("nbg1"), later("fsn1", "primary")]}, "regions[1].role"),
        (regions("nbg1", "fsn1", **MESH) | {"cluster_mesh_id": 255}, "regions[1]"),
        (MESH | {"cluster_mesh_name": "Not_valid"}, "cluster_mesh_name"),
    ],
)
def test_a_fault_is_named_by_its_variable(change, place):
    cause, fix = faults(BASE | change)
    assert cause.startswith(f"{place}: ")
    assert fix.startswith("  ")
    assert "hush" not in cause + fix


def test_all_faults_come_at_once():
    lines = faults(BASE | {"org_email": "x", "worker_count": "x", "ha_enabled": "x"})
    assert sorted(line.partition(":")[0] for line in lines[::2]) == [
        "ha_enabled",
        "org_email",
        "worker_count",
    ]


_KEYS = st.sampled_from([*entry(""), "cloud_region", "clusterMeshName", "role", "name"])
_ANY = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 300) | st.sampled_from(["", "fsn1", "hetzner", "[", "a.b"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=4),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.sampled_from([*EVERYTHING, "parent_domains"]), _ANY, st.dictionaries(_KEYS, _ANY, max_size=1))
def test_any_value_is_refused_or_accounted_for(name, value, change):
    values = EVERYTHING | {"regions": [entry("nbg1"), entry("fsn1") | change], name: value}
    try:
        result = convert(values)
    except InputError as refusal:
        assert str(refusal).startswith("t.tfvars: ")
    else:
        assert values.keys() <= result.mapped.keys() | result.unused.keys()


def test_the_page_on_moving_from_tofu_names_every_variable():
    page = (ROOT / "docs/from-tofu.md").read_text(encoding="utf-8")
    names = (*mapping.VARIABLES, *planned(BASE).primary.variables)
    assert [name for name in names if f"`{name}`" not in page] == []

import json

import pytest

from sovereign import plan
from sovereign.config import RegionStackConfig, Secret, SovereignConfig
from sovereign.config.parse import parse
from sovereign.config.profiles import expand
from sovereign.config.tree import dump, transform
from sovereign.errors import ConfigError, Source
from sovereign.merging import merge
from sovereign.plan import firewall, secrets
from sovereign.render import topics, userdata
from tests.commands.importer.samples import BASE, EVERYTHING, convert, opened, planned
from tests.config.profiles import contract
from tests.config.profiles.contract import Rendered

MINIMAL = {
    "fqdn": "test.example.com",
    "profile": "openova",
    "regions": [{"location": "fsn1"}],
    "gitops": {"url": "https://git.example.com/kit"},
    "openova": {"orgName": "Test", "orgEmail": "ops@example.com", "bucket": "backups"},
    "objectStorage": {"region": "fsn1", "accessKey": "a", "secretKey": "s"},
}
ENDPOINT = "https://nbg1.your-objectstorage.com"


def config(**own):
    return SovereignConfig.model_validate(merge(MINIMAL, own))


def problems(given, *more):
    with pytest.raises(ConfigError) as refusal:
        plan.of(given, *more)
    return [problem.path for problem in refusal.value.problems]


@pytest.fixture(scope="module")
def regions():
    return [Rendered(region) for region in planned(EVERYTHING).regions]


def test_every_region_has_the_secrets_and_flux_objects_that_the_kit_expects(regions):
    for region in regions:
        contract.assert_secrets(region.secrets(), EVERYTHING, ENDPOINT)
        repository = region.of_kind("GitRepository")["openova"]
        contract.assert_flux(repository, region.of_kind("Kustomization"), EVERYTHING)


def test_a_secret_exists_even_when_it_has_no_value():
    region = Rendered(planned(BASE).primary)
    contract.assert_secrets(region.secrets(), BASE, ENDPOINT)
    assert "configs" not in region.parsed("/etc/rancher/k3s/registries.yaml")


def test_each_region_has_a_recovery_seed_of_32_bytes_of_its_own(regions):
    (seed,) = secrets.generated(regions[0].region, "region")
    assert (seed.name, seed.spec.generate, seed.spec.base64) == (
        "openbao/openbao-recovery-seed/recovery-seed",
        32,
        True,
    )


def test_the_later_variables_follow_from_the_stack_file(regions):
    hel = regions[1]
    variables, balancer = hel.variables(), hel.material.load_balancer_ip
    listed = json.loads(variables.pop("SOVEREIGN_REGIONS_JSON"))
    assert [(r["cloudRegion"], r["workerCount"]) for r in listed] == [("nbg1", 2), ("fsn1", 0), ("hel1", 1)]
    assert {name: value for name, value in variables.items() if name not in contract.KIT_VARIABLES} == {
        "SOVEREIGN_FQDN_DASHED": "test-example-com",
        "SOVEREIGN_FQDN_SLUG": "test-example-com",
        "PROVIDER": "hetzner",
        "SOVEREIGN_DEPLOYMENT_ID": "0123456789012345",
        "SOVEREIGN_OWNER_EMAIL": "ops@example.com",
        "ORG_EMAIL": "ops@example.com",
        "ORG_NAME": "Test Org",
        "SOVEREIGN_CONTROL_PLANE_IP": balancer,
        "SOVEREIGN_CONSOLE_LB_IP": balancer,
        "CILIUM_K8S_SERVICE_HOST": "10.0.11.2",
        "SOVEREIGN_REGION_KEY": "hel1-1",
        "HCLOUD_LB_LOCATION": "hel1",
        "SOVEREIGN_REGION_ROLE": "secondary",
        "SOVEREIGN_REGION_CANONICAL_LABEL": "hz-hel-rtz-prod",
        "SOVEREIGN_PRIMARY_REGION": "hz-nbg-rtz-prod",
        "QA_PRIMARY_REGION": "hz-nbg-rtz-prod",
        "SOVEREIGN_REPLICA_REGION": "hz-fsn-rtz-prod",
        "SOVEREIGN_CONFIGURED_REGIONS_YAML": '["nbg1","fsn1","hel1"]',
    }


def test_the_primary_is_the_lowest_slot_wherever_it_is_listed():
    made = plan.of(config(regions=[{"location": "fsn1", "slot": 1}, {"location": "hel1", "slot": 0}]))
    assert [region.variables["SOVEREIGN_REGION_ROLE"] for region in made.regions] == ["secondary", "primary"]


def test_the_api_server_trusts_the_sovereigns_realm(regions):
    assert sorted(regions[0].parsed("/etc/rancher/k3s/config.yaml")["kube-apiserver-arg"]) == [
        "oidc-client-id=kubectl",
        "oidc-groups-claim=groups",
        "oidc-groups-prefix=oidc:",
        "oidc-issuer-url=https://auth.test.example.com/realms/sovereign",
        "oidc-username-claim=preferred_username",
        "oidc-username-prefix=oidc:",
    ]


def test_web_and_dns_ports_are_open_and_balanced():
    made = plan.of(config())
    rules = {(rule.protocol, rule.port) for rule in firewall.base_rules(made.config)}
    assert rules == {("icmp", None), ("udp", "53"), *(("tcp", port) for port in ("53", "80", "443", "6443"))}
    services = {service.port: service.node_port for service in made.primary.load_balancer.services}
    assert services == {80: 30080, 443: 30443, 53: 30053}
    assert not Rendered(made.primary).cilium().get("ingressController")


def test_control_plane_servers_get_the_node_files_and_workers_do_not(regions):
    primary = regions[0]
    assert primary.parsed("/var/lib/catalyst/sovereign.json", 2) == {
        "sovereignFQDN": "test.example.com",
        "sovereignSubdomain": "test",
        "orgName": "Test Org",
        "orgEmail": "ops@example.com",
        "region": "nbg1",
        "haEnabled": True,
        "workerCount": 2,
        "k3sVersion": "v1.31.4+k3s1",
        "gitopsRepoUrl": "https://git.example.com/kit",
        "gitopsBranch": "1.10",
    }
    key = primary.files()["/var/lib/catalyst/handover-jwt-public.jwk"]
    assert (key["content"], key["permissions"]) == (EVERYTHING["handover_jwt_public_key"], "0600")
    assert not [path for path in primary.files(-1) if path.startswith("/var/lib/catalyst/")]


def test_adding_a_worker_leaves_no_server_behind_its_settings():
    def digests(**change):
        region = Rendered(planned(EVERYTHING | change).primary)
        return topics.digests(region.region, region.material, region.region.pools[0])

    assert digests() == digests(worker_count=3) != digests(handover_jwt_public_key="{}")


def test_user_data_stays_under_18_kib_and_holds_only_the_secrets_that_a_node_needs(regions):
    for region in regions:
        assert max(map(len, userdata.packed(region.user_data).values())) < 18 * 1024
        text = "".join(region.user_data.values())
        assert text.count("hush-") == text.count("hush-harbor") == len(region.user_data)


def test_the_expansion_is_ordinary_settings_that_survive_a_round_trip():
    once = expand(config())
    data = dump(once)
    assert opened(dump(expand(once))) == opened(data)
    assert opened(dump(parse(SovereignConfig, data).model)) == opened(data)


def test_it_expands_while_the_secrets_are_still_encrypted():
    sealed = transform(convert(EVERYTHING).settings, lambda _, v: Secret() if isinstance(v, Secret) else v)
    made = plan.of(SovereignConfig.model_validate(sealed))
    assert made.config.secrets[0].data[".dockerconfigjson"].open() is None
    assert made.config.registries.logins["harbor.openova.io"].password.open() is None


def test_it_expands_while_a_secret_is_a_pulumi_output():
    class Output:
        def __init__(self, value):
            self.value = value

        def apply(self, change):
            return Output(change(self.value))

    pull = expand(config(openova={"ghcrPullToken": Output("t")})).secrets[0].data[".dockerconfigjson"]
    assert json.loads(pull.open().value)["auths"]["ghcr.io"]["password"] == "t"


def test_the_operators_values_win_and_maps_merge():
    made = plan.of(
        config(
            k3sVersion="v1.32.1+k3s1",
            cilium={"version": "1.17.0", "values": {"operator": {"replicas": 2}}},
            gitops={"substitute": {"PROVIDER": "mine", "SOVEREIGN_REGION_ROLE": "mine"}},
            objectStorage={"buckets": {"more": None}},
            registries={"mirrors": {"docker.io": {"endpoints": ["https://mirror.example.com"]}}},
        )
    )
    values, mirrors = Rendered(made.primary).cilium(), made.config.registries.mirrors
    assert (made.primary.k3s_version, made.config.cilium.version) == ("v1.32.1+k3s1", "1.17.0")
    assert (values["operator"]["replicas"], values["envoyConfig"]) == (2, {"enabled": True})
    assert {made.primary.variables[name] for name in ("PROVIDER", "SOVEREIGN_REGION_ROLE")} == {"mine"}
    assert list(made.config.object_storage.buckets) == ["backups", "more"]
    assert (mirrors["docker.io"].rewrite, len(mirrors)) == ({}, 5)


def test_lists_add_up_and_the_operators_entry_replaces_its_namesake():
    path = "/var/lib/catalyst/sovereign.json"
    made = expand(
        config(
            secrets=[{"name": "pdm-basicauth", "data": {"a": "b"}}, {"name": "mine", "data": {}}],
            gitops={"kustomizations": [{"name": "sovereign-tls", "path": "./tls"}]},
            loadBalancer={"services": [{"port": 53, "nodePort": 53}, {"port": 25, "nodePort": 30025}]},
            firewall=[{"port": 53, "sources": ["192.0.2.0/24"]}],
            k3s={"all": {"kubelet-arg": "max-pods=250"}},
            nodeFiles=[{"path": path, "content": "mine"}],
            bootManifests=[{"url": "https://example.com/v2/experimental-install.yaml"}],
        )
    )
    assert (len(made.secrets), list(made.secrets[0].data)) == (9, ["a"])
    assert [k.path for k in made.gitops.kustomizations] == ["./tls", "./clusters/_template/infrastructure"]
    assert [(s.port, s.node_port) for s in made.load_balancer.services] == [(53, 53), (25, 30025)]
    dns = [(rule.protocol, len(rule.sources)) for rule in made.firewall if rule.port == "53"]
    assert dns == [("tcp", 1), ("udp", 2)]
    assert made.k3s.all == {"kubelet-arg": ["max-pods=250"]}
    files = (*made.node_files, *made.regions[0].node_files)
    assert [file.content.open() for file in files if file.path == path] == ["mine"]
    assert len(made.boot_manifests) == 1


def test_a_fault_in_the_operators_list_has_the_index_of_their_file():
    assert problems(config(firewall=[{"port": 22}])) == [("firewall", 0, "port")]


def test_the_load_balancer_can_be_left_out():
    assert plan.of(config(ingress="none")).primary.load_balancer is None


def test_missing_inputs_are_named_together():
    assert problems(config(openova=None, objectStorage=None)) == [("openova",), ("objectStorage",)]


def test_inputs_without_the_profile_are_refused():
    assert problems(config(profile=None)) == [("profile",)]


def test_a_region_with_a_stack_of_its_own_gets_the_profile_through_the_expanded_settings():
    parts = [{"location": location, "stack": location} for location in ("hel1", "nbg1")]
    whole = plan.of(config(regions=[{"location": "fsn1"}, *parts]))
    handed = parse(SovereignConfig, dump(whole.config)).model
    part = RegionStackConfig(part_of="prod", region="hel1", substitute={"TEAM": "dr"})
    (region,) = plan.of(handed, Source(stack="hel1"), part).built
    assert region.variables["SOVEREIGN_REGION_CANONICAL_LABEL"] == "hz-hel-rtz-prod"
    assert region.variables["TEAM"] == "dr"


def test_the_operator_still_may_not_give_such_a_region_variables():
    regions = [{"location": "fsn1"}, {"location": "hel1", "stack": "hel", "substitute": {"A": "b"}}]
    assert problems(config(regions=regions)) == [("regions", 1, "substitute")]

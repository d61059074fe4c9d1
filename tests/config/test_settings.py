import pytest

from sovereign import Secret, SovereignConfig, plan
from sovereign.errors import ConfigError, key
from tests.plan.support import (
    GIT,
    SECURE,
    SSH_KEY,
    fullest,
    load,
    paths,
    put,
    refusal,
    regions,
    settings,
    write,
)

REGION = ("regions", 0)


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        *[(("clusterMeshId",), value, "whole number") for value in (1.5, True, "one")],
        (("clusterMeshId",), -1, "0 or more"),
        (("clusterMeshId",), 256, "255 or less"),
        *[(("fqdn",), value, "domain name") for value in ("localhost", "a_b.org", "192.0.2.1", "żółw.pl")],
        *[(("k3sVersion",), value, "exact k3s") for value in ("latest", "stable", "v1.36", "v1.36.4")],
        (("cilium", "version"), "1.20.x", "exact chart version"),
        (("regions",), [], "is empty"),
        (("regions",), regions(*["fsn1"] * 26), "Keep it to 25"),
        ((*REGION, "location"), "fsn", "'fsn1'"),
        ((*REGION, "slot"), 25, "24 or less"),
        *[((*REGION, "controlPlane", "count"), count, "1, 3 or 5") for count in (0, 2, 4, 7)],
        ((*REGION, "pools", "my_nodes"), {}, "inner dashes"),
        ((*REGION, "pools"), {f"p{n}x": {} for n in range(51)}, "Keep it to 50"),
        ((*REGION, "workers", "labels", "tier"), "a b", "label value"),
        ((*REGION, "workers", "labels", "a/b/c"), "x", "label key"),
        ((*REGION, "podCidr"), "10.200.0.1/16", "Write 10.200.0.0/16"),
        ((*REGION, "podCidr"), "fd00::/64", "IPv4"),
        ((*REGION, "podCidr"), 10, "address range"),
        (("gitops", "url"), "git@github.com:example/fleet", "ssh://git@github.com/example/fleet"),
        (("gitops", "url"), "ssh://git@github.com:example/fleet", "Git address"),
        (("gitops", "path"), "../elsewhere", "inside the repository"),
        (("gitops", "substitute", "MY-TEAM"), "x", "Flux variable name"),
        (("gitops", "substitute", "PEM"), "two\nlines", "line break"),
        (("k3s", "server", "kubelet-arg"), {"max-pods": 200}, "one value or a list"),
        (("k3s", "server", "etcd-s3-secret-key"), SECURE, "cannot be secret"),
        (("cilium", "values", "key"), SECURE, "cannot be secret"),
        (("fqdn",), SECURE, "cannot be secret"),
    ],
)
def test_a_faulty_value_is_one_error_at_its_key(tmp_path, path, value, said):
    data = settings()
    put(data, path, value)
    error = refusal(write(tmp_path, data))
    assert [problem.path for problem in error.problems] == [path]
    assert said in str(error)


@pytest.mark.parametrize("junk", ["%\n%", [[]]], ids=["text", "list"])
def test_any_one_fault_has_no_echo_elsewhere(tmp_path, junk):
    refused = 0
    for path in paths(fullest()):
        data = fullest()
        put(data, path, junk)
        try:
            plan.load(write(tmp_path, data))
        except ConfigError as error:
            refused += 1
            assert [p.path[: len(path)] for p in error.problems] == [path], f"{key(path)}\n{error}"
    assert refused > 100


def test_any_one_misspelt_key_is_one_error(tmp_path):
    free = {"substitute", "labels", "pools", "data", "all", "server", "mirrors", "logins", "buckets", "users"}
    for path in paths(fullest()):
        if isinstance(path[-1], int) or free & set(path[-2:-1]) or path[-1] == "from":
            continue
        parent = data = fullest()
        for part in path[:-1]:
            parent = parent[part]
        parent[f"{path[-1]}x"] = parent.pop(path[-1])
        error = refusal(write(tmp_path, data))
        assert [problem.fix for problem in error.problems] == [f"Did you mean {path[-1]}? If not, remove it"]


@pytest.mark.parametrize(
    "given",
    [
        {"gitops": {"url": "https://me:hunter2@github.com/example/fleet"}},
        {"gitops": {"url": "https://me:hunter2/x@github.com/example/fleet"}},
        {"gitops": {**GIT, "tokn": "hunter2"}},
        {"gitops": {**GIT, "token:hunter2": None}},
        {"gitops": {**GIT, "token": ["hunter2"]}},
        {"gitops": {**GIT, "sopsAgeKey": "hunter2"}},
        {"gitops": {**GIT, "substitute": {"KEY": "hunter2\nhunter2"}}},
        {"storage": {"password": "hunter2"}},
        {"sshPublicKeys": ["-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2"]},
        {"registries": {"mirrors": {"docker.io": {"endpoints": ["https://me:hunter2@example.org"]}}}},
        {"kubeconfigPostback": {"url": "example.org/?token=hunter2", "token": "hunter2\n"}},
    ],
)
def test_no_error_shows_a_secret(tmp_path, given):
    assert "hunter2" not in str(refusal(write(tmp_path, settings(**given))))


def test_secrets_in_clear_text_draw_a_warning_each(tmp_path):
    data = settings(
        gitops={**GIT, "token": "hunter2", "sopsAgeKey": SECURE},
        secrets=[{"name": "db", "data": {"tls.key": "hunter2"}}],
        nodeFiles=[{"path": "/etc/motd", "content": "hello"}],
    )
    file = write(tmp_path, data)
    file.write_text(file.read_text() + "  hcloud:token: hunter2\n")
    loaded = plan.load(file)
    assert [warning.fix.split("`")[1] for warning in loaded.warnings] == [
        "pulumi config set --secret --stack prod hcloud:token",
        "pulumi config set --secret --stack prod --path 'sovereign:gitops.token'",
        """pulumi config set --secret --stack prod --path 'sovereign:secrets[0].data["tls.key"]'""",
    ]
    assert "hunter2" not in repr(loaded)


def test_an_ssh_key_counts_once_and_must_be_whole(tmp_path):
    assert len(load(tmp_path, sshPublicKeys=[f"{SSH_KEY} a", f"{SSH_KEY} b\n"]).config.ssh_public_keys) == 1
    for faulty in (SSH_KEY[:-4], "~/.ssh/id_ed25519.pub", f"{SSH_KEY} a\n{SSH_KEY} b"):
        (problem,) = refusal(write(tmp_path, settings(sshPublicKeys=[faulty]))).problems
        assert problem.path == ("sshPublicKeys", 0)


def test_only_an_endpoint_loses_its_final_slash(tmp_path):
    data = fullest()
    data["objectStorage"]["endpoint"] += "/"
    config = plan.load(write(tmp_path, data)).config
    assert config.object_storage.url == "https://s3.example.org"
    assert config.kubeconfig_postback.url == "https://example.org/kubeconfig/"


def test_a_program_may_use_python_names():
    gitops = {**GIT, "token": Secret("hunter2")}
    config = SovereignConfig(fqdn="a.org", gitops=gitops, regions=regions("fsn1"), marketplace_enabled=True)
    assert plan.of(config).primary.variables["MARKETPLACE_ENABLED"] == "true"

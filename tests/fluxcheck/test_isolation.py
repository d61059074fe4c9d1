"""Nothing is fetched, and nothing outside the private copy is written or read."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sovereign.fluxcheck import flux
from sovereign.fluxcheck.staging import StagedFiles, Unbuildable
from sovereign.fluxcheck.tree import Tree
from tests.fluxcheck.repos import check, config_map, ingress, kinds, kustomization, write


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.requests = []
        threading.Thread(target=listening.serve_forever, args=(0.01,)).start()
        yield listening
        listening.shutdown()


def snapshot(root):
    paths = [root, *root.rglob("*")]
    return {p: (p.lstat().st_mtime_ns, p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in paths}


def test_remote_references_are_unknown_and_the_rest_is_checked(tmp_path, server):
    url = f"http://127.0.0.1:{server.server_port}"
    plugin = {
        "apiVersion": "builtin",
        "kind": "PatchTransformer",
        "metadata": {"name": "p"},
        "path": f"{url}/e",
    }
    files = {
        "kit/kustomization.yaml": {
            "resources": [f"{url}/a.yaml", "../base", "a.yaml"],
            "patches": [{"path": f"{url}/b.yaml"}],
            "configMapGenerator": [{"name": "c", "files": [f"key={url}/c"]}],
        },
        "base/kustomization.yaml": {"namespace": "x", "Resources": [f"{url}/d.yaml"]},
        "kit/a.yaml": config_map(a="${A} ${B}"),
    }
    assert (
        kinds(check(tmp_path / "1", files, A="a"))
        == [("unset-variable", "error")] + [("build", "unknown")] * 4
    )
    files = {"kit/kustomization.yaml": {"transformers": ["plugin.yaml"]}, "kit/plugin.yaml": plugin}
    assert set(kinds(check(tmp_path / "2", files))) == {("build", "unknown")}
    assert server.requests == []


@pytest.mark.parametrize(
    "base",
    ["github.com/a/b//c?ref=v1", "git@example.com:a/b", "ssh://example.com/a", "git::https://example.com/a"],
)
def test_a_git_base_never_reaches_the_private_copy(tmp_path, base):
    stage = StagedFiles(Tree.of(write(tmp_path, {"kustomization.yaml": {"resources": [base]}})))
    stage.add_root("", [])
    assert stage.left_out == [("kustomization.yaml", base)]
    assert base.encode() not in stage.contents["kustomization.yaml"]


def test_flux_cannot_fetch_even_what_the_stage_misses(tmp_path, server):
    # Go sends only `localhost`, in lower case, past its proxy.
    url = f"http://LOCALHOST:{server.server_port}/a.yaml"
    write(tmp_path / "repo", {"kustomization.yaml": {"resources": [url]}})
    with pytest.raises(Unbuildable):
        flux.run(tmp_path, "", {})
    assert server.requests == []


def test_a_local_plugin_config_still_applies(tmp_path):
    plugin = {
        "apiVersion": "builtin",
        "kind": "PatchTransformer",
        "metadata": {"name": "p"},
        "path": "patch.yaml",
    }
    files = {
        "kit/kustomization.yaml": {"resources": ["a.yaml"], "transformers": ["plugins"]},
        "kit/plugins/kustomization.yaml": {"resources": ["p.yaml"]},
        "kit/plugins/p.yaml": plugin,
        "kit/a.yaml": config_map(a="${A}"),
        "kit/patch.yaml": config_map(b="${B}"),
    }
    assert [f.file for f in check(tmp_path, files, A="a").findings] == ["kit/patch.yaml"]


def test_a_read_only_repository_is_checked_and_stays_byte_for_byte_the_same(tmp_path):
    files = {
        "kit/a.yaml": [kustomization("one", "./web"), kustomization("two", "./web", targetNamespace="two")],
        "web/kustomization.yaml": "# Flux would drop this comment.\nresources: [a.yaml]\n",
        "web/a.yaml": ingress(host=""),
    }
    for path in write(tmp_path, files).rglob("*"):
        path.chmod(0o555 if path.is_dir() else 0o444)
    before = snapshot(tmp_path)
    assert kinds(check(tmp_path, {})) == [("broken-backend", "error")] * 2
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("way", ["../../outside", "absolute", "linked", "linked.yaml"])
def test_a_reference_out_of_the_repository_is_refused(tmp_path, way):
    outside = write(tmp_path / "outside", {"kustomization.yaml": "resources: [a.yaml]", "a.yaml": ingress()})
    reference = str(outside) if way == "absolute" else way
    repo = write(tmp_path / "repo", {"kit/kustomization.yaml": {"resources": [reference]}})
    (repo / "kit/linked").symlink_to(outside)
    (repo / "kit/linked.yaml").symlink_to(outside / "a.yaml")
    before = snapshot(tmp_path)
    report = check(repo, {})
    assert (kinds(report), report.objects) == ([("dependency", "error")], 0)
    assert snapshot(tmp_path) == before


def test_a_kustomizations_path_cannot_leave_the_repository(tmp_path):
    outside = write(tmp_path / "outside", {"a.yaml": ingress()})
    paths = ["../outside", str(outside), "./linked"]
    repo = write(tmp_path / "repo", [kustomization(f"k{index}", path) for index, path in enumerate(paths)])
    (repo / "linked").symlink_to(outside)
    before = snapshot(tmp_path)
    assert kinds(check(repo, {})) == [("dependency", "error")] * 3
    assert snapshot(tmp_path) == before


def test_links_inside_the_repository_are_followed_and_their_targets_left_alone(tmp_path):
    files = {
        "shared/list.yaml": {"resources": ["base"]},
        "deep/base/kustomization.yaml": {"resources": ["../a.yaml"]},
        "deep/a.yaml": ingress(),
        "kit/README": "",
    }
    write(tmp_path, files)
    (tmp_path / "kit/kustomization.yaml").symlink_to(tmp_path / "shared/list.yaml")
    (tmp_path / "kit/base").symlink_to("../deep/base")
    (tmp_path / "kit/loop").symlink_to("loop")
    before = snapshot(tmp_path)
    assert [(f.rule, f.file) for f in check(tmp_path, {}).findings] == [("broken-backend", "deep/a.yaml")]
    assert snapshot(tmp_path) == before

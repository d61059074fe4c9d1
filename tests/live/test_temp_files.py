import base64
import tempfile

from sovereign.live import temp_files


def test_only_the_providers_copies_for_this_cluster_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    files = {
        "kubeconfig123": "ours",
        "kubeconfig4": "ours",
        "kubeconfig5": "theirs",
        "kubeconfig1.yaml": "ours",
    }
    for name, ca in files.items():
        (tmp_path / name).write_bytes(b"certificate-authority-data: " + base64.b64encode(ca.encode()))
    (tmp_path / "kubeconfig6").mkdir()
    temp_files.remove_kubeconfigs("ours")
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "kubeconfig1.yaml",
        "kubeconfig5",
        "kubeconfig6",
    ]

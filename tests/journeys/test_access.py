"""Kubeconfigs for a team, against the sandbox's real API server."""

from pathlib import Path

import pytest

from sovereign.sandbox.client import wait_for
from tests.journeys.harness import project

pytestmark = pytest.mark.full


def test_a_kubeconfig_has_only_its_role_and_stops_working_once_revoked(tmp_path):
    with project(tmp_path) as stack:
        stack.create(fqdn="t.example.org", regions=[{"location": "fsn1"}]).up()

        def issue(name, role, out, *more):
            words = ("--for", name, "--role", role, "--expires", "8h", "--out", out, *more)
            return stack.sovereign("kubeconfig", *words, check=True).stdout.strip()

        def may(file, where="-A"):
            here = () if where == "-A" else (where,)
            tries = {
                "list pods": ("get", "pods", where),
                "read secrets": ("get", "secrets", where),
                "write": ("create", "configmap", "probe", "--dry-run=server", *here),
                "bind": ("create", "clusterrolebinding", "probe", "--clusterrole=view", "--dry-run=server"),
                "list nodes": ("get", "nodes,persistentvolumes"),
            }
            run = stack.sandbox.run
            return [
                what
                for what, words in tries.items()
                if not run("kubectl", f"--kubeconfig={file}", *words).returncode
            ]

        viewer, editor = issue("reader", "view", "a"), issue("ci", "edit", "b")
        assert may(viewer) == ["list pods", "list nodes"]
        assert may(editor) == ["list pods", "read secrets", "write", "list nodes"]
        assert "client-key-data" not in Path(viewer).read_text()
        report = stack.sovereign("doctor").stdout
        assert "reader has the role view until" in report and "ci has the role edit until" in report

        issue("reader", "view", "c")
        assert may(viewer) == ["list pods", "list nodes"]
        stack.sovereign("kubeconfig", "--revoke", "reader", check=True)
        assert may(viewer) == [] and "reader has" not in stack.sovereign("doctor").stdout
        assert stack.sovereign("kubeconfig", "--revoke", "reader").returncode == 2

        assert len(may(issue("ci", "admin", "d"))) == 5
        wait_for("the API to forget the older token", lambda: may(editor) == [])

        stack.sandbox.kubectl("catalyst-t-example-org-cp1", "create", "namespace", "shop")
        for role, allowed in (("view", 1), ("admin", 3)):
            own = issue("team", role, role, "--namespace", "shop")
            wait_for("the role", lambda own=own, allowed=allowed: len(may(own, "-nshop")) == allowed)
            assert may(own, "-nkube-system") == may(own, "-ndefault") == []
            assert "list pods" not in may(own)
        assert "team has the role admin in shop until" in stack.sovereign("doctor").stdout
        stack.sovereign("kubeconfig", "--revoke", "team", check=True)
        assert may(own, "-nshop") == []
        system = stack.sovereign("kubeconfig", "--for", "team", "--role", "edit", "-n", "kube-system")
        assert "can make themselves the cluster's admin" in system.stderr
        assert "no namespace shoop" in stack.sovereign("kubeconfig", "--for", "team", "-n", "shoop").stderr

import subprocess
import time

import pytest

from sovereign.render import host
from tests.render.support import load, render

LIST = "/etc/sovereign/packages"
KUBECONFIG = "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"
BASE = {"curl", "ca-certificates", "open-iscsi", "nfs-common", "cryptsetup", "dmsetup", "nftables"}
DEFAULT = BASE | {"fail2ban", "unattended-upgrades"}


def installed(machine):
    return set(machine.lines("installed"))


def change(machine, **settings):
    machine.write(LIST, render(**settings).files("cp1")[LIST])
    return machine.run("packages")


def test_while_apt_hangs_k3s_starts_and_a_local_path_cluster_reaches_flux(boot):
    machine = boot("cp1").given(apt_hangs="", classes="local-path")
    assert load(machine.rendered.text("cp1")).keys() == {"ssh_pwauth", "write_files", "runcmd"}
    for unit in ("k3s", "sovereign-node", "sovereign-cluster"):
        assert "packages" not in machine.read(f"/etc/systemd/system/{unit}.service")
    assert all("--no-block" in call for call in load(machine.rendered.text("cp1"))["runcmd"][1:])
    with subprocess.Popen(**machine.process("packages", clock={}), stdout=subprocess.DEVNULL) as packages:
        try:
            while not machine.calls("apt-get") and packages.poll() is None:
                time.sleep(0.05)
            assert [machine.run("node"), machine.run("cluster")] == [0, 0]
            assert "apply Kustomization-bootstrap-kit" in machine.lines("events")
            assert packages.poll() is None
        finally:
            machine.given(apt_hangs=None)
    assert installed(machine) == DEFAULT


def test_an_apt_that_hangs_is_recorded_as_a_failure(boot):
    machine = boot("cp1", timeouts={"stage": 1}).given(apt_hangs="")
    assert machine.run("packages", clock={}) == 1
    assert machine.status("packages")[2].startswith("Could not install open-iscsi")


def test_a_node_that_has_its_packages_runs_no_package_manager(boot):
    machine = boot("cp1", packages=["htop"]).given(lists_locked="")
    assert machine.run("packages") == 0
    assert installed(machine) == DEFAULT | {"htop"}
    assert machine.given(calls="").run("packages") == 0
    assert machine.calls("apt-get") == machine.calls("dpkg") == machine.calls("kubectl") == []


def test_a_failure_is_on_the_node_and_the_console_until_a_later_attempt_succeeds(boot):
    machine = boot("cp1", packages=["aaa"]).given(unknown="aaa")
    error = "Could not install aaa. E: Unable to locate package aaa"
    assert machine.run("packages") == 1
    assert error in machine.read("/dev/tty1")
    assert installed(machine) == DEFAULT, "a wrong name holds back no other package"
    assert ["enable", "--now", "iscsid.service"] in machine.calls("systemctl")

    machine.write(KUBECONFIG, "")
    assert machine.run("packages") == 1
    (annotation,) = machine.lines("annotation")
    assert annotation.strip() == f"{machine.lines('hostname')[0]} sovereign/packages-failed={error}"

    assert machine.given(unknown=None, api_down="").run("packages") == 1, "the annotation is still there"
    assert machine.given(api_down=None).run("packages") == 0
    assert machine.lines("annotation") == []


def test_what_leaves_the_stack_file_leaves_the_node_with_its_dependencies(boot):
    machine = boot("cp1", packages=["htop", "jq"]).given(needs="htop libnl")
    assert machine.run("packages") == 0
    assert change(machine, packages=["jq"], fail2ban=False) == 0
    assert installed(machine) == DEFAULT - {"fail2ban"} | {"jq"}
    machine.given(installed="\n".join({*installed(machine), "htop"}))
    assert machine.run("packages") == 0
    assert "htop" in installed(machine), "this time someone else installed it"


def test_packages_of_the_image_and_packages_that_others_need_stay(boot):
    machine = boot("cp1", packages=["htop", "jq", "vim", "zsh"])
    machine.given(installed="vim\ntheirs\norphan", automatic="orphan", needs="htop zsh")
    assert machine.run("packages") == 0
    assert change(machine.given(needs="htop zsh\ntheirs jq"), packages=["zsh"]) == 0
    assert installed(machine) == DEFAULT | {"vim", "theirs", "orphan", "jq", "zsh"}
    assert change(machine) == 0
    assert "zsh" not in installed(machine), "it came along with htop, and is ours all the same"


def test_on_a_server_whose_packages_came_from_cloud_init_fail2ban_goes_and_an_undo_brings_it_back(boot):
    machine = boot("cp1").given(installed="\n".join(DEFAULT))
    listed = "".join(f"- {name}\n" for name in DEFAULT)
    machine.save_user_data(f"#cloud-config\npackages:\n{listed}write_files:\n- path: /a\nruncmd:\n- b\n")
    assert change(machine, fail2ban=False, securityUpgrades=False) == 0
    assert installed(machine) == DEFAULT - {"fail2ban"}
    (machine.root / LIST[1:]).unlink()
    assert machine.run("packages") == 0
    assert installed(machine) == DEFAULT


def test_a_running_node_installs_a_changed_list_with_files_that_outlast_an_undo():
    rendered = render()
    server = rendered.region.servers[0]
    files = {f.path: f for f in host.files(rendered.region, rendered.material, server.pool, server, {})}
    assert files[LIST].then[-1] == ("restart", "sovereign-packages"), "it waits, and fails with the unit"
    assert "Type=oneshot" in files["/etc/systemd/system/sovereign-packages.service"].content.split()
    assert {path.rpartition("/")[2] for path, file in files.items() if file.lasting} == {
        "lib.sh",
        "metadata-readers",
        "metadata.sh",
        "sovereign-metadata.service",
        "packages.sh",
        "sovereign-packages.service",
    }


@pytest.mark.parametrize("unknown", ["open-iscsi", ""])
def test_the_longhorn_gate_says_so_when_packages_are_missing(boot, unknown):
    machine = boot("cp1", storage="longhorn").given(unknown=unknown)
    machine.run("packages")
    assert machine.run("cluster") == 1
    error = machine.status("cluster")[2]
    assert ("needs iscsid" in error, "Unable to locate package open-iscsi" in error) == (bool(unknown),) * 2


@pytest.mark.parametrize(("status", "stays"), [("half-configured", False), ("config-files", True)])
def test_a_package_whose_installation_failed_halfway_is_removed_too(boot, status, stays):
    machine = boot("cp1", packages=["htop"])
    assert machine.run("packages") == 0
    query = f"dpkg-query() {{ [[ $3 == htop ]] && echo {status} || echo installed; }}\n"
    machine.write("/etc/sovereign/boot.env", machine.read("/etc/sovereign/boot.env") + query)
    assert change(machine) == 0
    assert ("htop" in installed(machine)) == stays


def test_apt_asks_no_question_and_restarts_no_service(boot):
    machine = boot("cp1")
    spy = 'timeout() { echo "$DEBIAN_FRONTEND ${NEEDRESTART_SUSPEND:-}" >>seen; "${@:2}"; }\n'
    machine.write("/etc/sovereign/boot.env", machine.read("/etc/sovereign/boot.env") + spy)
    assert machine.run("packages") == 0
    assert set(machine.lines("seen")) == {"noninteractive 1"}

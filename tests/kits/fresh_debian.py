"""`make kit-test`: the kits' own install.sh, on a Debian 12 that debootstrap has just made.

The tests run in order, on one machine that holds every kit. It has a network of its own, with only loopback,
except while Debian's packages are installed. No systemd runs in it, so `systemctl` beside this file starts the units.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest
import tomli_w
from helpers import Ward, cli, eventually, merged, need, program
from rigs.common import released_code

KITS = ("server", "bridge", "node-Zone_A")
BRIDGE = "/opt/mibes/bridge"
MIBES = "/opt/mibes/venv/bin/mibes"
AS_MIBES = "setpriv --reuid mibes --regid mibes --clear-groups"
PLAIN = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive", "LANG": "C.UTF-8"}


class Machine:
    """A chroot, in namespaces that last as long as one sleeping process."""

    def __init__(self, root):
        self.root = root
        subprocess.run(
            [program("debootstrap"), "--variant=minbase", "bookworm", root], check=True, capture_output=True
        )
        shutil.copy(Path(__file__).with_name("systemctl"), root / "usr/local/bin")
        # With this policy, packages start no service of their own.
        (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
        (root / "usr/sbin/policy-rc.d").chmod(0o755)
        (root / "etc/systemd/system").mkdir(parents=True, exist_ok=True)
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        prepare = f"ip link set lo up && mount -t proc proc {root}/proc && mount -t tmpfs none {root}/dev/shm"
        command = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "sh", "-c"]
        self._holder = subprocess.Popen([*command, f"{prepare} && while :; do sleep 1; done"])
        (self._first,) = eventually(psutil.Process(self._holder.pid).children)
        eventually(lambda: self.run("test -e /proc/1", ok=None).returncode == 0)

    def close(self):
        self._holder.kill()
        self._holder.wait()

    def run(self, command, *, online=False, ok=True, **env):
        enter = ["nsenter", f"--target={self._first.pid}", "--mount", "--pid", *([] if online else ["--net"])]
        whole = [*enter, "chroot", self.root, "sh", "-c", command]
        done = subprocess.run(whole, env=PLAIN | env, capture_output=True, text=True, timeout=900)
        assert ok in (None, done.returncode == 0), done.stdout + done.stderr + self.logs()
        return done

    def bring(self, kits):
        shutil.rmtree(self.root / "kits", ignore_errors=True)
        subprocess.run(["cp", "-al", kits, self.root / "kits"], check=True)

    def install(self, *names, **options):
        return self.run(" && ".join(f"/kits/{name}/install.sh" for name in names), **options)

    def mibes(self, arguments, **options):
        return self.run(f"cd {BRIDGE} && {AS_MIBES} {MIBES} {arguments}", **options)

    def press(self, tag):
        self.run(f"bash -c 'echo 5000,{tag},Zone_A,ANCHOR_A,-61,3,1 >/dev/udp/127.0.0.1/4210'")

    def calls(self):
        return [
            alarm["text"]
            for alarm in json.loads(self.mibes("alarms --json").stdout)
            if alarm["kind"] == "button"
        ]

    def wait_for_call(self, tag):
        eventually(lambda: self.press(tag) or any(f"ag {tag}" in text for text in self.calls()), 60)

    def store_format(self):
        query = "print(sqlite3.connect('state/zones/Zone_A.db').execute('PRAGMA user_version').fetchone()[0])"
        return self.run(
            f'cd /opt/mibes/node-Zone_A && {AS_MIBES} python3 -c "import sqlite3; {query}"'
        ).stdout

    def software(self):
        return sorted(path.name for path in (self.root / "opt/mibes/software").iterdir())

    def logs(self):
        return "".join(
            f"\n--- {log.name}\n{log.read_text()[-1500:]}" for log in self.root.glob("run/units/*.log")
        )


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    need(os.geteuid() == 0, "it needs root")
    made = Machine(tmp_path_factory.mktemp("debian") / "root")
    yield made
    made.close()
    shutil.rmtree(made.root)


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    made = Ward(tmp_path_factory.mktemp("site") / "site")
    made.change(bridge={"udp_port": 4210, "gateways": ["127.0.0.1"]}, tags={"7": {"name": "Ada Example"}})
    return made


@pytest.fixture(scope="module")
def wheels(ward, tmp_path_factory):
    """With an empty TORCH_INDEX, torch comes from wherever pip has the CPU build here."""
    folder = tmp_path_factory.mktemp("wheels")
    site = Ward(tmp_path_factory.mktemp("proxied") / "site")
    site.change(anchors={"ANCHOR_A": {"link": "bluetooth"}})
    probe = [sys.executable, "-m", "pip", "download", "--no-deps", "--dest", folder, "torch==2.13.0+cpu"]
    has_torch = subprocess.run(probe, capture_output=True).returncode == 0
    env = os.environ | ({"TORCH_INDEX": ""} if has_torch else {})
    cli("wheels", folder, "--site", site.root, "--machine", os.uname().machine, env=env)
    return folder


def change(site, **changes):
    file = site / "site.toml"
    file.write_text(tomli_w.dumps(merged(tomllib.loads(file.read_text()), changes)))


def provision(site, wheels):
    cli("provision", site, "--wheels", wheels)
    return site / "kits"


def test_a_fresh_install_runs_every_unit(machine, ward, wheels):
    machine.bring(provision(ward.root, wheels))
    assert (
        "nothing was changed" in machine.install("bridge", ok=False).stderr
    )  # Debian's packages cannot be had
    machine.run(
        "apt-get update -qq && apt-get install -y -qq --no-install-recommends python3-venv mosquitto nginx-light",
        online=True,
    )
    machine.install(*KITS)
    machine.wait_for_call(7)
    assert machine.calls() == ["Ada Example (tag 7) called for help."]
    eventually(
        lambda: "is connected" in (machine.root / "run/units/mibes-node-Zone_A.service.log").read_text()
    )
    assert len(machine.software()) == 1
    assert machine.run("/opt/mibes/venv/bin/python -c 'import bleak'", ok=None).returncode == 1


def test_a_change_of_settings_installs_no_software_and_needs_no_network(machine, ward):
    before = machine.software()
    machine.mibes("people admit 'Bert Example' --tag 8")
    ward.change(alarms={"escalate_after_s": 77})
    cli("provision", ward.root)  # with no wheels at all
    machine.bring(ward.root / "kits")
    machine.install("bridge")
    assert machine.software() == before
    assert "escalate_after_s = 77" in (machine.root / BRIDGE[1:] / "site.toml").read_text()
    machine.wait_for_call(8)
    assert machine.calls() == [
        "Ada Example (tag 7) called for help.",
        "Bert Example (tag 8) called for help.",
    ]


def install_the_release(machine, ward, wheels, folder):
    """0.2.0's own kits and its own install.sh. Its libraries are moved in from the present version, to save minutes."""
    code = released_code(folder / "code")
    old = folder / "site"
    as_released = os.environ | {"PYTHONPATH": str(code)}
    cli("init", old, env=as_released)
    change(old, bridge={"gateways": ["127.0.0.1"]}, tags={"7": {"name": "Ada Example"}})
    cli("provision", old, env=as_released)
    for unit in (machine.root / "etc/systemd/system").glob("mibes-*"):
        machine.run(f"systemctl stop {unit.name}")
        unit.unlink()
    machine.run("mv /opt/mibes/software/* /kept && rm -r /opt/mibes/* && mv /kept /opt/mibes/venv")
    machine.run("find /opt/mibes/venv/bin -type f | xargs sed -i '1s|mibes/software/[^/]*|mibes/venv|'")
    machine.bring(old / "kits")
    shutil.copytree(wheels, machine.root / "wheels", copy_function=os.link)
    machine.run("ln -s /bin/true /usr/local/bin/apt-get")
    machine.install("bridge", "node-Zone_A", TORCH_INDEX="", PIP_NO_INDEX="1", PIP_FIND_LINKS="/wheels")
    machine.run("rm /usr/local/bin/apt-get")
    return old


def test_an_upgrade_from_the_release_keeps_its_records_and_one_that_fails_leaves_it_running(
    machine, ward, wheels, tmp_path
):
    old = install_the_release(machine, ward, wheels, tmp_path)
    machine.wait_for_call(7)
    assert machine.mibes("people", ok=None).returncode == 2  # so this really is 0.2.0
    eventually(lambda: machine.store_format() == "2\n", 60)
    change(old, anchors={"ANCHOR_C": {"link": "bluetooth"}})

    machine.bring(provision(old, wheels))
    next((machine.root / "kits/bridge/wheels").glob("torch-*")).unlink()
    assert "still running" in machine.install("bridge", ok=False).stderr
    machine.wait_for_call(8)

    machine.bring(provision(old, wheels))
    (machine.root / "kits/bridge/mosquitto.conf").unlink()
    (machine.root / "kits/bridge/mosquitto.conf").write_text("no such setting\n")
    assert "mibes-broker.service is not running" in machine.install("bridge", ok=False).stderr
    machine.wait_for_call(9)  # though the new bridge had migrated its log
    assert machine.mibes("people", ok=None).returncode == 2

    machine.bring(provision(old, wheels))
    machine.install("bridge", "node-Zone_A")
    machine.wait_for_call(10)
    assert machine.calls() == [
        "Ada Example (tag 7) called for help.",
        *(f"Tag {tag} called for help." for tag in (8, 9, 10)),
    ]
    assert "Ada Example" in machine.mibes("people").stdout
    assert machine.store_format() == "3\n"
    assert (machine.root / "opt/mibes/venv").is_symlink()
    machine.run("/opt/mibes/venv/bin/python -c 'import bleak, aioesphomeapi'")

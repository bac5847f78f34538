"""The real kits, each on a host of its own, started as their systemd units say."""

import hashlib
import os
import shlex
import shutil
import signal
import threading
import time
import zipfile

import psutil
import pytest
from desk import notice
from flwr.cli.build import build_fab_from_files
from helpers import ROOT, Ward, cli, eventually, with_this_mibes
from hosts import Network

from gateway_bridge.alarms.recall import recall
from mibes.learning.release.run_record import load_run
from mibes.site import load_site
from mibes_cli.demo.preload import feed_simulated_history
from mibes_lab.replay.ports import PseudoPort

NODES = ("node-Zone_A", "node-Zone_B", "node-Zone_C")
ROUNDS = 6


class Deployment:
    def __init__(self, ward, network, port):
        self.network, self.ward, self.port = network, ward, port
        server, bridge, *_ = (network.add(host) for host in ("server", "bridge", *NODES))
        ward.change(simulated=True, server={"host": server}, bridge={"host": bridge, "serial": port.path})
        cli("provision", ward.root)
        self.homes = {
            host: shutil.copytree(ward.root / "kits" / host, ward.root.parent / host)
            for host in network.addresses
        }
        self.sites = {host: load_site(home) for host, home in self.homes.items()}
        for host, home in self.homes.items():
            for unit in home.glob("systemd/*.service"):
                if "Restart=always" in unit.read_text():
                    self.start(host, unit.stem)

    def start(self, host, unit, *more):
        text = with_this_mibes(self.homes[host] / f"systemd/{unit}.service")
        command = shlex.split(text.partition("ExecStart=")[2].splitlines()[0])
        return self.network.start(unit, host, [*command, *more], self.homes[host])

    def restart(self, host, unit, how=signal.SIGTERM):
        self.network.processes[unit].send_signal(how)
        self.network.processes[unit].wait()
        self.start(host, unit)

    def run(self, host, *command, **options):
        return self.network.run(host, *command, cwd=self.homes[host], **options)

    def running(self, host, word):
        pids = self.network.pids(host)
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if each.pid in pids and word in " ".join(each.info["cmdline"] or [])]

    def calls(self):
        return {alarm.tag for alarm in recall(self.sites["bridge"]).open_alarms if alarm.kind == "button"}


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployment")
    with Ward(folder / "site") as ward, Network(folder) as network, PseudoPort() as port:
        made = Deployment(ward, network, port)
        port.wait_for_reader()
        feed_simulated_history(made.sites["bridge"], port.send, seed=42, count=6)
        yield made


def test_a_run_ends_with_a_good_model_through_every_fault_while_alarms_flow(deployed):
    network, out, pressed, done = (
        deployed.network,
        deployed.homes["server"] / "state/out",
        [],
        threading.Event(),
    )

    def press_every_few_seconds():
        while not done.wait(3):
            deployed.port.send(notice(tag := 100 + len(pressed), 1))
            eventually(lambda: tag in deployed.calls(), 20)
            pressed.append(tag)

    def rounds():
        assert trainer.poll() is None or load_run(out).state == "finished"
        return run.rounds if (run := load_run(out)) else []

    presser = threading.Thread(target=press_every_few_seconds)
    presser.start()
    try:
        options = (
            "--out",
            out,
            "--rounds",
            ROUNDS,
            "--set",
            "steps=1500",  # so that a round lasts long enough to be interrupted
            "--set",
            "round_timeout_s=40",
            "--set",
            "join_timeout_s=90",
        )
        trainer = deployed.start("server", "mibes-train", *options)
        eventually(rounds, 240)
        assert eventually(lambda: deployed.running("node-Zone_C", "flwr-clientapp"), 60)[0].nice() == 15
        network.power_off("node-Zone_C")
        deployed.start("node-Zone_C", "mibes-node-Zone_C")
        deployed.restart("bridge", "mibes-broker", signal.SIGKILL)
        eventually(lambda: len(rounds()) >= 3, 240)

        before = rounds()
        os.kill(deployed.running("server", "flower-superlink")[0].pid, signal.SIGKILL)
        eventually(lambda: "resumes" in network.log("mibes-train"), 60)
        eventually(lambda: len(rounds()) > len(before) and len(rounds()[-1].nodes) == 3, 240)

        network.cable("node-Zone_A", "down")
        eventually(lambda: "Zone_A" in rounds()[-1].absent, 120)
        network.cable("node-Zone_A", "up")
        assert trainer.wait(300) == 0
        assert presser.is_alive()
    finally:
        done.set()
        presser.join()

    run = load_run(out)
    assert [r.seconds for r in run.rounds[: len(before)]] == [
        r.seconds for r in before
    ]  # resumed, not begun again
    assert any("Zone_C" not in r.nodes for r in run.rounds)
    assert max(r.seconds for r in run.rounds) < 40 + 10
    assert (len(run.rounds), run.release) == (ROUNDS, "Released as version 1.")
    assert run.metrics["accuracy"] > 0.88 > run.rule["accuracy"]
    released = (out / "model.onnx").read_bytes()
    for host in ("bridge", *NODES):
        path = deployed.sites[host].models("room") / "model.onnx"
        eventually(lambda path=path: path.exists() and path.read_bytes() == released, 60)

    assert "IN USE" in deployed.run("server", "mibes", "models").stdout
    deployed.run("server", "mibes", "models", "rollback", "room")
    eventually(lambda: not (deployed.sites["bridge"].models("room") / "model.onnx").exists())


def test_a_run_ends_well_when_a_node_is_killed_at_the_later_steps_of_a_masked_round(deployed):
    """The test above kills one at the first step. An executor that is paused holds its node at a step."""
    network = deployed.network
    out = deployed.homes["server"] / "state/steps"

    def executor(zone):
        return eventually(lambda: deployed.running(f"node-{zone}", "node_executor"))[0]

    def next_line(zone, words):
        """Returns what waits for it."""
        before = network.log(f"mibes-node-{zone}").count(words)
        return lambda: eventually(lambda: network.log(f"mibes-node-{zone}").count(words) > before, 240)

    def hold_at_hand_over():
        next_line("Zone_A", "Receiving: train")()
        asked = next_line("Zone_A", "Receiving: query.hand_over")
        for zone in ("Zone_A", "Zone_C"):
            eventually(lambda zone=zone: deployed.running(f"node-{zone}", "flwr-clientapp"))
            executor(zone).suspend()
        asked()

    def kill_zone_a():
        network.power_off("node-Zone_A")
        deployed.start("node-Zone_A", "mibes-node-Zone_A")
        executor("Zone_C").resume()

    settings = ("steps=1500", "round_timeout_s=20", "join_timeout_s=90")
    trainer = deployed.start(
        "server", "mibes-train", "--out", out, "--rounds", 4, *(f"--set={s}" for s in settings)
    )
    hold_at_hand_over()
    handed_over = next_line("Zone_A", "Sending: query.hand_over")
    asked_for_seal = next_line("Zone_A", "Receiving: query.unseal")
    executor("Zone_A").resume()
    handed_over()
    executor("Zone_A").suspend()
    executor("Zone_C").resume()
    asked_for_seal()
    kill_zone_a()

    hold_at_hand_over()
    kill_zone_a()
    assert trainer.wait(400) == 0

    run = load_run(out)
    assert (run.state, run.masked, run.has_quorum_of_scores) == ("finished", True, True)
    # The other keeper gives up the seal. The next round misses the node, as there are only three.
    assert [done.counted for done in run.rounds] == [True, False, False, True]
    assert any("before it had handed over" in done.absent.get("Zone_A", "") for done in run.rounds)
    assert run.metrics["accuracy"] > 0.88


def test_a_changed_app_is_refused_until_each_node_has_approved_it(deployed, tmp_path):
    path = deployed.homes["server"] / "app.fab"
    original = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if not name.startswith(".info")}
    files["client_app/__init__.py"] += f"open({str(tmp_path / 'ran')!r}, 'a').close()\n".encode()
    changed = build_fab_from_files(files)[0]
    digest = hashlib.sha256(changed).hexdigest()
    train = ("server", "mibes", "train", "room", "--site", ".", "--rounds", 1)
    path.write_bytes(changed)
    try:
        refused = deployed.run(*train)
        assert refused.returncode != 0
        assert (
            f"Zone_A refused to run an app that it has not approved; to allow it, run `mibes approve {digest}`"
            in refused.stdout
        )
        assert not (tmp_path / "ran").exists()
        assert f"{digest} was refused" in deployed.run("node-Zone_A", "mibes", "approve").stdout
        for host in NODES:
            assert f"{digest} is approved" in deployed.run(host, "mibes", "approve", digest.upper()).stdout
        approved = deployed.run(*train)
        assert approved.returncode == 0, approved.stdout
        assert (tmp_path / "ran").exists()
        assert (
            "is approved" not in deployed.run("node-Zone_A", "mibes", "approve", digest, "--withdraw").stdout
        )
    finally:
        path.write_bytes(original)


def test_the_doctor_passes_each_kit_and_finds_an_open_control_api(deployed):
    for host in ("server", "bridge", "node-Zone_B"):
        done = deployed.run(host, "mibes", "doctor", ".")
        assert done.returncode == 0, done.stdout
    assert "closed by the proxy" in done.stdout
    config, port = deployed.homes["server"] / "nginx.conf", deployed.ward.site.file.server.port
    closed = config.read_text()
    config.write_text(closed.replace("return 403;", f"proxy_pass https://127.0.0.1:{port};"))
    try:
        deployed.network.processes["mibes-proxy"].send_signal(signal.SIGHUP)
        eventually(lambda: "FAIL  control API" in deployed.run("node-Zone_B", "mibes", "doctor", ".").stdout)
    finally:
        config.write_text(closed)
        deployed.restart("server", "mibes-proxy")


def test_a_node_cannot_run_code_or_register_a_key(deployed, tmp_path):
    site = deployed.sites["node-Zone_A"]
    for port, refusal in ((site.file.server.proxy_port, "403"), (site.file.server.port, "unavailable")):
        connection = (
            f"address = '{site.file.server.host}:{port}'\nroot-certificates = '{site.secrets}/ca.crt'"
        )
        (tmp_path / "config.toml").write_text(
            f"[superlink]\ndefault = 'ward'\n[superlink.ward]\n{connection}"
        )
        env = {key: value for key, value in os.environ.items() if key.startswith("FLWR")} | {
            "FLWR_HOME": str(tmp_path)
        }
        for command in (
            ("run", ROOT),
            ("supernode", "register", deployed.ward.site.secrets / "nodes/Zone_A.pub"),
        ):
            done = deployed.run("node-Zone_A", "flwr", *command, env=env)
            assert done.returncode != 0
            assert refusal in done.stdout


def subscriber(deployed, host, seconds):
    """Prints the topics that this kit's login is given, when it asks for all."""
    script = f"""
import time, pathlib, mibes.site
from mibes.messaging.mqtt_link import BrokerLink
with BrokerLink(mibes.site.load_site(pathlib.Path()), ["#", "mibes/ward/zones/Zone_B/inbox"]) as link:
    end = time.monotonic() + {seconds}
    while time.monotonic() < end:
        link.publish("mibes/ward/models/status", b"forged", retain=True)
        print((link.receive(0.2) or [link.complaint or link.connected])[0], flush=True)
"""
    return deployed.network.start("subscriber", host, ["python", "-c", script], deployed.homes[host])


def test_a_node_reads_only_its_own_zone_and_cannot_publish_a_model(deployed):
    listening = subscriber(deployed, "node-Zone_A", 60)
    eventually(lambda: "True" in deployed.network.log("subscriber"))
    for zone in "BA":
        deployed.port.send(f"1,900,Zone_{zone},ANCHOR_{zone},-60,,0\n".encode())
        time.sleep(1)
    eventually(lambda: "Zone_A/inbox" in deployed.network.log("subscriber"))
    listening.kill()
    topics = {line for line in deployed.network.log("subscriber").split() if "/" in line}
    assert topics <= {
        "mibes/ward/zones/Zone_A/inbox",
        "mibes/ward/models/room",
        "mibes/ward/bridge/heartbeat",
    }
    assert not deployed.sites["bridge"].models("status").exists()


def test_revoked_and_unregistered_nodes_are_refused(deployed):
    network = deployed.network
    cli("provision", deployed.ward.root, "--revoke", "Zone_B")
    for host, unit in (("server", "mibes-server"), ("bridge", "mibes-broker")):
        shutil.copytree(deployed.ward.root / "kits" / host, deployed.homes[host], dirs_exist_ok=True)
        deployed.restart(host, unit)
    eventually(lambda: network.log("mibes-server").count("admits") == 3, 60)
    assert "Not authorized" in deployed.run("node-Zone_B", "mibes", "doctor", ".").stdout

    cli("init", deployed.ward.root.parent / "elsewhere")
    site, env = deployed.sites["node-Zone_B"], {k: v for k, v in os.environ.items() if k.startswith("FLWR")}
    for home in (site.root, site.root.parent / "elsewhere"):
        connection = ("--superlink", ":".join(map(str, site.fleet)), "--root-certificates", "secrets/ca.crt")
        command = [
            "flower-supernode",
            *connection,
            "--auth-supernode-private-key",
            home / "secrets/nodes/Zone_B.key",
        ]
        assert network.start(f"as-{home.name}", "node-Zone_B", command, site.root, env).wait(60) != 0
        assert "Failed to activate" in network.log(f"as-{home.name}")
    shutil.copytree(deployed.ward.root / "kits/node-Zone_B", site.root, dirs_exist_ok=True)
    joined = network.log("mibes-node-Zone_B").count("SuperNode ID")
    deployed.restart("node-Zone_B", "mibes-node-Zone_B")
    eventually(lambda: network.log("mibes-node-Zone_B").count("SuperNode ID") > joined, 90)

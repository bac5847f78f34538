"""A bridge that is dead or stalled is noticed, with no browser open."""

import json
import os
import shutil
import signal
import socket
import time

import pytest
from desk import notice
from harms import kill, with_python_patch
from helpers import cli, eventually

from mibes_cli.processes import Child, stop


def test_the_commands_say_when_the_bridge_is_down_or_stalled(ward):
    assert "note  bridge" in cli("doctor", ward.root).stdout  # it has never run
    bridge = ward.start_bridge()
    ward.port.send(notice(7, 1))
    eventually(ward.alarms)
    assert "WARNING" not in cli("alarms", "--site", ward.root).stdout
    assert "ok    bridge" in cli("doctor", ward.root).stdout

    os.kill(bridge.pid, signal.SIGSTOP)
    assert "is not answering" in cli("alarms", "--site", ward.root).stdout
    assert (
        "is not answering" in cli("alarms", "ack", 1, "--by", "nurse", "--site", ward.root, ok=False).stderr
    )
    os.kill(bridge.pid, signal.SIGCONT)
    eventually(ward.status)
    assert ward.shown()[0].state == "raised"  # what was reported as failed is not done later

    kill(bridge)
    listing = cli("alarms", "--site", ward.root, "--json")
    assert "The bridge is not running" in listing.stderr
    assert [alarm["tag"] for alarm in json.loads(listing.stdout)] == [7]
    assert "FAIL  bridge" in cli("doctor", ward.root, ok=False).stdout


@pytest.mark.parametrize(("role", "harm"), [("node", signal.SIGKILL), ("server", signal.SIGSTOP)])
def test_another_machine_pages_once_and_says_when_it_is_back(ward, broker, receiver, tmp_path, role, harm):
    alarms = {"notify": [f"ntfy://{receiver.host}/ward"], "down_after_s": 5}
    ward.change(broker={"port": broker.port}, alarms=alarms)
    elsewhere = shutil.copytree(ward.root, tmp_path / "elsewhere")
    bridge = ward.start_bridge()
    ward.children.append(Child("mibes", role, "--site", elsewhere, log=ward.root / "watcher.log"))
    time.sleep(8)
    assert receiver.received == []

    os.kill(bridge.pid, harm)
    [page] = eventually(lambda: receiver.received)
    assert ("has not heard the bridge" in page.message, page.priority) == (True, "high")
    kill(bridge)
    ward.start_bridge()
    eventually(lambda: receiver.messages("hears the bridge again"))
    assert len(receiver.received) == 2


def test_with_no_broker_one_of_the_roles_on_the_machine_pages(ward, receiver):
    ward.change(alarms={"notify_when_down": [f"json://{receiver.host}"], "down_after_s": 5})
    bridge = ward.start_bridge()
    for node in ("Zone_A", "Zone_B"):
        ward.start("node", "--name", node)
    kill(bridge)
    eventually(lambda: receiver.received)
    time.sleep(2)
    assert len(receiver.messages("has not heard the bridge")) == 1


def test_systemd_and_the_heartbeat_address_hear_only_a_main_loop_that_turns(ward, receiver, tmp_path):
    stall = f"""
import os, time
import gateway_bridge.engine, gateway_bridge.outputs.signs_of_life
gateway_bridge.outputs.signs_of_life.PING_EVERY_S = 0.2
tick = gateway_bridge.engine.Engine.tick
def stalling(*arguments):
    while os.path.exists({str(tmp_path / "stall")!r}):
        time.sleep(0.1)
    tick(*arguments)
gateway_bridge.engine.Engine.tick = stalling
"""

    def told_systemd():
        states = []
        try:
            while True:
                states.append(systemd.recv(100))
        except BlockingIOError:
            return states

    ward.change(alarms={"heartbeat_url": f"http://{receiver.host}/ping"})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0mibes-test-{os.getpid()}")
        systemd.setblocking(False)
        env = with_python_patch(tmp_path / "patch", stall) | {"NOTIFY_SOCKET": f"@mibes-test-{os.getpid()}"}
        bridge = ward.start_bridge(env)
        assert told_systemd()[:2] == [b"READY=1", b"WATCHDOG=1"]
        assert eventually(lambda: receiver.received)[0].path == "/ping"

        (tmp_path / "stall").touch()
        eventually(lambda: not ward.status())
        time.sleep(0.5)
        told_systemd()
        pings = len(receiver.received)
        time.sleep(2)
        assert (told_systemd(), len(receiver.received)) == ([], pings)

        receiver.manner = "refusing"
        (tmp_path / "stall").unlink()
        eventually(told_systemd)
        ward.fault("The heartbeat address cannot be reached")
        stop(bridge)

"""The three Arduino programs, built for this machine against fakes, as processes beside the real bridge."""

import os
import random
import select
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest
from helpers import ROOT, UUID, cli, eventually, need, program

from mibes_cli.processes import free_port, stop
from mibes_lab.replay.ports import PseudoPort

ANCHORS = {"ANCHOR_A": -85, "ANCHOR_B": -55, "ANCHOR_C": -90}


@pytest.fixture(scope="module")
def build():
    program("g++")
    need(
        all(Path("/usr/include", h).exists() for h in ("doctest", "mbedtls")),
        "needs doctest-dev and libmbedtls-dev",
    )
    return subprocess.run(["make", "firmware-test"], cwd=ROOT, capture_output=True, text=True)


def test_the_core_passes_its_own_tests_under_sanitizers(build):
    assert build.returncode == 0, build.stdout + build.stderr


class Board:
    def __init__(self, role, folder):
        folder.mkdir()
        self.role, self.folder, self.port = role, folder, PseudoPort()
        self.air, self._aerial = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.air.setblocking(False)
        self.power_on()

    def power_on(self):
        command = [ROOT / "esp32/build" / self.role, str(self._aerial.fileno())]
        self.process = subprocess.Popen(
            command, stdin=self.port, cwd=self.folder, pass_fds=[self._aerial.fileno()]
        )

    def power_off(self):
        assert self.process.poll() is None, f"the {self.role} crashed"
        self.process.kill()
        self.process.wait()

    def button(self, seconds):
        (self.folder / "pressed").touch()
        time.sleep(seconds)
        (self.folder / "pressed").unlink()


class Bench:
    """Boards, and the air between them, which loses half of the adverts."""

    def __init__(self, ward):
        self.ward, self.boards, self.anchors, self.adverts = ward, [], {}, []
        self.tag = self.add("tag", "--tag", 256)
        self._done, self._rng = threading.Event(), random.Random(1)
        self._thread = threading.Thread(target=self._carry)
        self._thread.start()

    def add(self, role, *options):
        board = Board(role, self.ward.root / f"board-{len(self.boards)}")
        self.boards.append(board)
        board.printed = cli("device", "configure", board.port.path, "--site", self.ward.root, *options).stdout
        return board

    def add_anchors(self):
        self.anchors = {name: self.add("anchor", "--anchor", name) for name in ANCHORS}

    def _carry(self):
        while not self._done.is_set():
            if select.select([self.tag.air], [], [], 0.05)[0]:
                self.adverts.append(frame := self.tag.air.recv(64))
                for name, board in self.anchors.items():
                    if self._rng.random() > 0.5:
                        board.air.send(bytes([ANCHORS[name] % 256, 1]) + frame[2:])

    def close(self):
        self._done.set()
        self._thread.join()
        for board in self.boards:
            board.process.kill()
            board.port.close()


@pytest.fixture
def bench(build, ward):
    addresses = {"gateway_address": "127.0.0.1", "bridge_address": "127.0.0.1"}
    ward.change(radio={"wifi_ssid": "ward", "wifi_password": "not-read-back", **addresses})
    made = Bench(ward)
    yield made
    made.close()


def test_the_radio_is_given_each_new_payload_whole(bench):
    def on_air(steps, flags, seq):
        beacon = f"4c000215{UUID.replace('-', '')}0100{flags:02x}{seq:02x}c5"
        return bench.adverts[-1:] == [steps.to_bytes(2, "little") + bytes.fromhex(f"0201061aff{beacon}")]

    eventually(lambda: on_air(400, 0, 0))
    bench.tag.button(2.3)
    eventually(lambda: on_air(160, 1, 1))
    bench.tag.power_off()
    bench.adverts.clear()
    bench.tag.power_on()
    eventually(lambda: on_air(160, 1, 1))
    bench.tag.button(2.3)
    eventually(lambda: on_air(160, 1, 2))
    time.sleep(1.7)
    for _ in range(5):
        bench.tag.button(0.2)
        time.sleep(0.2)
    eventually(lambda: on_air(400, 0, 2))


def test_a_board_is_not_given_another_roles_settings(bench, ward):
    done = cli(
        "device", "configure", bench.tag.port.path, "--site", ward.root, "--anchor", "ANCHOR_A", ok=False
    )
    assert "runs the tag image" in done.stderr
    assert "256" in cli("device", "show", bench.tag.port.path).stdout


def press_arrives_once(bench, ward):
    eventually(lambda: any(len(window.readings) == 3 for window in ward.windows("Zone_B")), 60)
    bench.tag.button(2.3)
    eventually(lambda: [(alarm.tag, alarm.room) for alarm in ward.alarms()] == [(256, "Lounge")])
    eventually(lambda: any(window.status for window in ward.windows("Zone_B")))
    eventually(
        lambda: not any((board.folder / "presses").exists() for board in bench.boards)
    )  # all confirmed
    assert [alarm.presses for alarm in ward.alarms()] == [1]


def test_through_the_gateway_and_a_killed_bridge(bench, ward):
    gateway = bench.add("gateway")
    bench.add_anchors()
    assert "not-read-back" not in gateway.printed
    ward.change(
        bridge={"udp_port": free_port(socket.SOCK_DGRAM)}
    )  # on one machine, both cannot have the port
    bridge = ward.start("bridge", "--serial", gateway.port.path)
    (bench.anchors["ANCHOR_B"].folder / "stall").touch()
    press_arrives_once(bench, ward)

    os.kill(bridge.pid, signal.SIGKILL)
    stop(bridge)
    bench.tag.button(2.3)
    eventually(lambda: (bench.anchors["ANCHOR_B"].folder / "presses").exists())
    for board in (bench.tag, *bench.anchors.values(), gateway):
        board.power_off()
    for board in (bench.anchors["ANCHOR_B"], gateway):  # only this anchor's flash still knows of that press
        board.power_on()
    ward.start("bridge", "--serial", gateway.port.path)
    eventually(lambda: [alarm.presses for alarm in ward.alarms()] == [2])


def test_straight_to_the_bridge_and_after_wifi_returns(bench, ward):
    ward.change(anchors={name: {"link": "bridge"} for name in ANCHORS})
    bench.add_anchors()
    (bench.anchors["ANCHOR_B"].folder / "no-wifi").touch()
    ward.start("bridge")
    eventually(lambda: ward.windows("Zone_A"))
    (bench.anchors["ANCHOR_B"].folder / "no-wifi").unlink()
    press_arrives_once(bench, ward)


@pytest.mark.parametrize("with_broker", [True, False])
def test_three_anchors_on_usb_each_with_its_node_and_no_gateway(bench, ward, broker, with_broker):
    ward.change(
        anchors={name: {"link": "usb"} for name in ANCHORS},
        **{"broker": {"port": broker.port}} if with_broker else {},
    )
    bench.add_anchors()
    ward.start("bridge")
    for name, board in bench.anchors.items():
        ward.start("node", "--name", name.replace("ANCHOR", "Zone"), "--anchor-serial", board.port.path)
    press_arrives_once(bench, ward)

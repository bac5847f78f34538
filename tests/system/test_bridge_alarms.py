"""Alarms in the real bridge: through kills, a full disk, a broker and a notification service."""

import json
import os
import random
import signal
import sqlite3
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import psutil
import pytest
from desk import notice
from helpers import T0, cli, eventually

from mibes_cli.processes import stop

PRESS = b"5000,7,Zone_B,ANCHOR_B,-61,3,1\n"


def test_sigkill_at_random_moments_loses_and_doubles_nothing(ward):
    """The test plays our gateway, which repeats each press until the bridge confirms it."""
    rng, owed, presses = random.Random(4), set(), Counter()
    for kills in range(9):
        bridge = ward.start_bridge()
        deadline_s = time.monotonic() + rng.uniform(0.05, 0.6)
        while time.monotonic() < deadline_s or (kills == 8 and owed):
            if kills < 8 and (tag := rng.randrange(40)) not in {tag for tag, _ in owed}:
                presses[tag] += 1
                owed.add((tag, presses[tag]))
            ward.port.send(b"".join(notice(tag, seq) for tag, seq in owed))
            time.sleep(rng.uniform(0, 0.004))
            owed -= ward.receipts()
        os.kill(bridge.pid, signal.SIGKILL)
        stop(bridge)
    assert presses.total() > 100
    assert sorted((alarm.tag, alarm.presses) for alarm in ward.alarms()) == sorted(presses.items())
    assert sum((line["event"], line["kind"]) == ("raised", "button") for line in ward.audit()) == len(presses)


@pytest.mark.parametrize("running", [True, False])
def test_the_command_line_lists_acknowledges_closes_and_exports(ward, running):
    bridge = ward.start_bridge()
    ward.port.send(PRESS)
    eventually(ward.alarms)
    if not running:
        stop(bridge)
    cli("alarms", "--site", ward.root, "acknowledge", 1, "--by", "=cmd|' /C calc'!A0")
    [alarm] = json.loads(cli("alarms", "--site", ward.root, "--json").stdout)
    assert [alarm[key] for key in ("id", "tag", "kind", "state", "zone", "room")] == [
        1,
        7,
        "button",
        "acknowledged",
        "Zone_B",
        "Lounge",
    ]
    closing = ("alarms", "close", 1, "--site", ward.root, "--by", "day nurse", "--outcome", "real", "--room")
    assert "unknown room" in cli(*closing, "Attic", ok=False).stderr
    cli(*closing, "corridor")
    assert "Alarm 1 is not open" in cli(*closing, "corridor", ok=False).stderr
    assert [(line["event"], line["by"]) for line in ward.audit()] == [
        ("raised", "bridge"),
        ("acknowledged", "'=cmd|' /C calc'!A0"),
        ("closed", "day nurse"),
    ]
    assert [label.room for label in eventually(lambda: ward.labels("Zone_B"))] == ["Corridor"]


def open_on_mqtt(listener):
    summaries = listener.on("mibes/ward/alarms/open")
    return (
        [(alarm["kind"], alarm["tag"]) for alarm in json.loads(summaries[-1])["alarms"]]
        if summaries
        else None
    )


def test_on_a_full_disk_the_alarm_is_sent_with_a_fault_and_is_not_confirmed_until_stored(
    ward, broker, listener
):
    ward.change(broker={"port": broker.port})
    process = psutil.Process(ward.start_bridge().pid)
    process.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
    ward.port.send(notice(7, 3))
    eventually(lambda: open_on_mqtt(listener) == [("button", 7), ("fault", None)])
    assert (ward.receipts(), ward.alarms()) == (set(), [])
    process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    eventually(lambda: open_on_mqtt(listener) == [("button", 7)])
    assert eventually(ward.receipts) == {(7, 3)}
    assert len(ward.alarms()) == 1


def test_mqtt_has_discovery_a_will_and_every_event_once_through_a_restart(ward, broker, listener):
    ward.change(broker={"port": broker.port}, tags={"7": {"name": "Bed {{ 7 }}"}})
    bridge = ward.start_bridge()
    config = json.loads(eventually(lambda: listener.on("homeassistant/sensor/mibes_ward/tag_7/config"))[0])
    for topic in (
        "nodes/Zone_A/health",
        "nodes/Zone_A/anchor",
        "nodes/Zone_A/stored",
        "runs/room",
        "models/..",
    ):
        listener.client.publish(f"mibes/ward/{topic}", b"{\xff not json")
    ward.port.send(PRESS)
    assert json.loads(eventually(lambda: listener.on(config["state_topic"]))[0])["room"] == "Lounge"

    broker.stop()
    os.kill(
        bridge.pid, signal.SIGSTOP
    )  # so that the listener is back first, as a broker keeps nothing for it
    broker.start()
    eventually(listener.client.is_connected)
    time.sleep(0.3)
    ward.port.send(PRESS.replace(b",7,", b",8,"))
    os.kill(bridge.pid, signal.SIGCONT)
    eventually(lambda: open_on_mqtt(listener) == [("button", 7), ("button", 8)])
    assert [json.loads(event)["tag"] for event in listener.on("mibes/ward/alarms/events")] == [7, 8]
    os.kill(bridge.pid, signal.SIGKILL)
    eventually(lambda: listener.on(config["availability_topic"])[-1] == b"offline")


def test_a_pulled_cable_and_a_dead_node_are_faults_that_clear(ward):
    ward.change(alarms={"silent_after_s": 3})
    ward.start_bridge()
    node = ward.start("node", "--name", "Zone_A")
    time.sleep(3)
    stop(node)
    ward.unplug()
    eventually(lambda: {alarm.key for alarm in ward.alarms("fault")} == {"port:serial", "silent:node:Zone_A"})
    assert httpx.get(f"{ward.site.console_url}/healthz").json() == {"status": "faults"}
    ward.plug()
    ward.start("node", "--name", "Zone_A")
    eventually(lambda: not ward.alarms("fault"))


def test_escalation_reaches_a_receiver_though_another_hangs(ward):
    told, release = [], threading.Event()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            if self.path == "/slow":
                release.wait()
            told.append(
                (self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"])
            )
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = [f"json://127.0.0.1:{server.server_port}/{path}?rto=60" for path in ("slow", "quick")]
        ward.change(alarms={"escalate_after_s": 0.5, "notify": urls})
        ward.start_bridge()
        try:
            ward.port.send(PRESS)
            assert eventually(lambda: told) == [("/quick", "Tag 7 called for help. Go to Lounge.")]
            ward.port.send(PRESS.replace(b",7,", b",8,"))
            eventually(lambda: len(told) == 2)
        finally:
            release.set()
        eventually(lambda: [alarm.notified for alarm in ward.alarms()] == [True, True])
        server.shutdown()
    assert len(told) == 4


def test_an_alarm_is_raised_in_a_flood_while_the_records_cannot_be_written(ward):
    ward.start_bridge()
    eventually((ward.site.state / "bridge.db").exists)
    lock = sqlite3.connect(ward.site.state / "bridge.db")
    lock.execute("BEGIN IMMEDIATE")
    ward.port.send(
        b"".join(b"%d,%d,Zone_A,ANCHOR_A,-60,,0\n" % (T0 + n, n % 200) for n in range(8000)) + PRESS
    )
    eventually(ward.alarms)
    assert ward.windows("Zone_A") == []
    lock.rollback()
    eventually(lambda: len(ward.windows("Zone_A")) == 8000)
    metrics = httpx.get(f"{ward.site.console_url}/metrics").text
    assert 'mibes_alarms_open{kind="button"} 1.0' in metrics
    assert "mibes_lines_accepted_total 8001.0" in metrics

"""Nothing around the real bridge delays a press, and whatever goes wrong there raises a fault."""

import json
import os
import random
import signal
import threading
import time

import httpx
import psutil
import pytest
from desk import notice
from harms import BridgeInTerminal, with_python_patch
from helpers import T0, Ward, cli, eventually
from rigs.signing_anchor import SigningAnchor, press_entry, routine_entry

from gateway_bridge.console.logins import Logins
from mibes.wire.signatures import with_checksum
from mibes_cli.processes import stop


def rows(seconds, zone="A", tag=1):
    names = f"Zone_{zone},ANCHOR_{zone}"
    return "".join(f"{T0 + 1000 * second},{tag},{names},-60,,0\n" for second in seconds).encode()


def test_a_disk_that_hangs_delays_only_the_confirmation(ward, slow_disk):
    password = Logins(ward.site).set("station")
    slow_disk.set_delay(600)  # from the very first start
    ward.start_bridge(slow_disk.env)
    ward.port.send(notice(1, 1))
    ward.port.send(notice(2, 1))
    eventually(lambda: len(ward.shown()) == 2)
    with httpx.Client(base_url=ward.site.console_url) as browser:
        browser.post("/api/login", json={"name": "station", "password": password}).raise_for_status()
        with browser.stream("GET", "/api/events") as feed:
            listed = next(line for line in feed.iter_lines() if line.startswith("data: ["))
    assert [alarm["tag"] for alarm in json.loads(listed.removeprefix("data: "))] == [1, 2]
    assert (
        "as soon as its disk allows" in cli("alarms", "ack", 1, "--by", "nurse", "--site", ward.root).stderr
    )
    ward.fault("disk is slow")
    assert ward.receipts() == set()

    slow_disk.set_delay(0)
    confirmed = set()
    eventually(lambda: confirmed.update(ward.receipts()) or confirmed == {(1, 1), (2, 1)})
    eventually(lambda: [alarm.state for alarm in ward.alarms()] == ["raised", "acknowledged"])


def test_a_paused_terminal_holds_up_neither_a_press_nor_a_stop(ward):
    ward.plug()
    bridge = BridgeInTerminal(ward)
    try:
        bridge.pause()
        for tag in range(1, 4):
            ward.port.send(notice(tag, 1))
            eventually(lambda tag=tag: (tag, 1) in ward.receipts())
        ward.fault("log is blocked")
        bridge.resume()
        eventually(lambda: b"Alarm 3 (button) was raised" in bridge.output and not ward.shown("fault"))
        bridge.pause()
    finally:
        assert bridge.end(signal.SIGTERM) == 0


def test_a_model_that_hangs_delays_nothing_and_the_rule_answers(ward, room_model, tmp_path):
    hang = (
        "import time, mibes.learning.release.released_model as m; m.Model.score = lambda *_: time.sleep(600)"
    )
    ward.change(simulated=True)
    cli("models", "add", room_model, "--site", ward.root)
    ward.start_bridge(with_python_patch(tmp_path / "patch", hang))
    eventually(lambda: "mibes_room_model_in_use 1.0" in httpx.get(f"{ward.site.console_url}/metrics").text)
    ward.port.send(notice(1, 1))
    for second in range(6):
        ward.port.send(with_checksum(f"{1000 * second},1,Zone_B,ANCHOR_B,-50,1,1,ANCHOR_B:-50:4,1,"))
        time.sleep(0.6)
    assert [(alarm.room, alarm.located_by) for alarm in ward.shown()] == [("Lounge", "rule")]
    ward.fault("runs the room model is stuck")


def test_in_a_flood_presses_and_listed_tags_are_kept_and_the_rest_is_counted(ward):
    ward.change(tags={"5": {}})
    ward.start_bridge()
    key, port = ward.site.radio_key(), ward.site.file.bridge.udp_port
    anchors = [SigningAnchor(f"ANCHOR_{name}", "Zone_A", key, port) for name in "ABCDEFGHIJ"]
    crowd = [routine_entry(tag, -70) for tag in range(2000)]
    for second in range(4):
        for number, anchor in enumerate(anchors):
            anchor.report([*crowd, press_entry(3000 + 10 * second + number, 1)])
            time.sleep(0.1)
    eventually(lambda: len(ward.alarms()) == 40)
    ward.fault("shedding routine reports")
    assert ward.status()["dropped_by_reason"]["shed_reports"] > 40_000

    def packets_of_listed_tag():
        windows = [window for node in ward.site.layout.nodes for window in ward.windows(node)]
        return sum(reading.packets for window in windows if window.tag == 5 for reading in window.readings)

    eventually(lambda: packets_of_listed_tag() == 40 * 4)


def test_datagrams_that_the_kernel_drops_are_counted(ward):
    bridge = ward.start_bridge()
    os.kill(bridge.pid, signal.SIGSTOP)
    for _ in range(300):
        ward.udp(b"x" * 60_000)
    os.kill(bridge.pid, signal.SIGCONT)
    ward.fault("shedding routine reports")
    eventually(
        lambda: (s := ward.status())["dropped_by_reason"]["udp_overflow"] + s["rejected"]["too_long"] == 300
    )


def test_an_oversized_message_is_dropped_unread_with_a_fault(ward, broker, listener):
    ward.change(broker={"port": broker.port})
    ward.start_bridge()
    eventually(lambda: listener.on("mibes/ward/bridge/heartbeat"))
    listener.client.publish("mibes/ward/nodes/Zone_A/anchor", b"#MA1,\n" * 2_500_000)
    ward.fault("too large")
    assert (ward.status()["dropped_by_reason"], ward.status()["rejected"]) == ({"messages_too_large": 1}, {})


def test_a_burst_of_messages_is_taken_whole(ward, broker, listener):
    ward.change(broker={"port": broker.port})
    ward.start_bridge()
    eventually(lambda: listener.on("mibes/ward/bridge/heartbeat"))
    for _ in range(3000):
        listener.client.publish("mibes/ward/nodes/Zone_A/anchor", b"#MA1,X,*00")
    eventually(lambda: ward.status()["rejected"] == {"bad_signature": 3000})


def test_every_one_of_two_thousand_silent_tags_is_a_fault_and_so_are_more_than_that(ward):
    ward.change(alarms={"tag_missing_after_s": 3, "silent_after_s": 60})
    ward.start_bridge()
    ward.port.send(b"".join(with_checksum(f"#MH1,SPARE_{number},1,0") for number in range(64)))
    for start in range(0, 2001, 500):
        tags = range(start, min(start + 500, 2001))
        ward.port.send(b"".join(with_checksum(f"1,{tag},Zone_A,ANCHOR_A,-60,0,0,,0,") for tag in tags))
    eventually(lambda: sum("cannot be heard" in fault.text for fault in ward.shown("fault")) == 2000)
    ward.fault("More than 2,000 tags")


@pytest.mark.parametrize(
    ("victim", "purpose"),
    [
        ("gateway_bridge.delivery.senders:LocalCourier.deliver", "delivers records"),
        ("gateway_bridge.alarms.journal:Journal.save", "writes the alarm log"),
        ("gateway_bridge.console.logins:Logins.look_for_trouble", "watches files"),
        ("gateway_bridge.loop:Bridge._on_serial", "reads the serial port"),
        ("mibes.messaging.sqlite_link:SqliteLink._read_after", "takes in models"),
    ],
)
def test_a_thread_that_dies_is_a_fault_and_is_started_again(ward, tmp_path, victim, purpose):
    owner, _, method = victim.rpartition(".")
    bug = f"""
import os, pkgutil, queue
owner = pkgutil.resolve_name({owner!r})
working = getattr(owner, {method!r})
def failing(*arguments):
    if os.path.exists({str(tmp_path / "fail")!r}):
        raise queue.Full
    return working(*arguments)
setattr(owner, {method!r}, failing)
"""
    ward.start_bridge(with_python_patch(tmp_path / "patch", bug))
    (tmp_path / "fail").touch()
    ward.port.send(notice(1, 1))
    ward.fault(f"that {purpose} failed")
    assert httpx.get(f"{ward.site.console_url}/healthz").json() == {"status": "faults"}
    (tmp_path / "fail").unlink()
    eventually(lambda: ward.port.send(notice(2, 1) + rows([0])) or (2, 1) in ward.receipts())
    eventually(lambda: ward.windows("Zone_A"))


@pytest.mark.parametrize("quiet_gateway", [False, True])
def test_a_port_that_gives_nothing_usable_is_a_fault(ward, quiet_gateway):
    ward.change(alarms={"silent_after_s": 3}, bridge={"quiet_gateway": quiet_gateway})
    ward.start_bridge()
    ward.port.send(b"ets Jul 29 2019 12:21:46\r\nrst:0x1 (POWERON_RESET)\r\n")
    if quiet_gateway:
        time.sleep(4)
        assert ward.shown("fault") == []
    else:
        assert "socket marked UART, and that `baud` is 115200" in ward.fault("has given no valid line").text
    ward.port.send(rows([0]))
    eventually(lambda: not ward.shown("fault"))
    eventually(lambda: ward.port.send(b"\xf8\x80x\n") or ward.shown("fault"))
    ward.fault("gives only lines that cannot be read")


def test_a_node_with_a_full_disk_is_a_fault_and_loses_nothing(ward, broker):
    ward.change(broker={"port": broker.port})
    ward.start_bridge()
    node = psutil.Process(ward.start("node", "--name", "Zone_A").pid)
    ward.port.send(rows([0]))
    eventually(lambda: ward.windows("Zone_A"))
    node.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
    ward.port.send(rows([1]))
    fault = ward.fault("Node Zone_A cannot store its records")
    node.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    eventually(lambda: fault.id not in [still.id for still in ward.shown("fault")])
    assert len(ward.windows("Zone_A")) == 2


def test_an_absent_node_that_fills_the_spool_costs_only_its_own_routine_records(ward, broker):
    ward.change(broker={"port": broker.port}, bridge={"spool_mb": 1})
    ward.start_bridge()
    ward.start("node", "--name", "Zone_A")
    rng = random.Random(0)
    for second in range(60_000):  # random names, so that compression cannot make them small
        ward.port.send(f"{T0 + 1000 * second},2,Zone_B,{rng.getrandbits(160):x},-60,,0\n".encode())
    ward.fault("Node Zone_B has taken no records")
    ward.port.send(rows(range(100)))
    eventually(lambda: len(ward.windows("Zone_A")) == 100)
    assert ward.status()["dropped_by_reason"].keys() == {"spool_full_windows"}


def test_a_press_with_no_seq_after_a_pause_sounds_again(ward):
    ward.start_bridge()
    ward.port.send(b"5000,7,Zone_B,ANCHOR_B,-61,,1\n6000,7,Zone_B,ANCHOR_B,-61,,1\n")
    eventually(ward.alarms)
    cli("alarms", "acknowledge", 1, "--by", "nurse", "--site", ward.root)
    ward.port.send(b"606000,7,Zone_B,ANCHOR_B,-61,,1\n")
    eventually(lambda: [(alarm.state, alarm.presses) for alarm in ward.alarms()] == [("raised", 2)])


def test_one_garbled_stamp_costs_one_row(ward):
    ward.start_bridge()
    for stamp in (102_000, 10_400_000, 106_000, 108_000):
        ward.port.send(b"%d,1,Zone_A,ANCHOR_A,-60,,0\n" % stamp)
    times_ms = [window.time_ms for window in eventually(lambda: ward.windows("Zone_A"))]
    assert [time_ms - times_ms[0] for time_ms in times_ms[:3]] == [0, 4000, 6000]


def test_a_clock_that_is_a_month_ahead_deletes_nothing(ward, tmp_path):
    wrong_clock = """
import time, mibes.core.retention
true_time = time.time
time.time = lambda: true_time() + 30 * 86400
mibes.core.retention.FIRST_SWEEP_S = mibes.core.retention.SWEEP_S = 0.2
"""
    bridge = ward.start_bridge()
    ward.port.send(b"".join(b"%d,1,Zone_A,ANCHOR_A,-60,,0\n" % (10 * step) for step in range(4404)))
    eventually(lambda: ward.status()["windows"] == 4404)
    stop(bridge)
    ward.start_bridge(with_python_patch(tmp_path / "patch", wrong_clock))
    ward.port.send(b"1000,1,Zone_A,ANCHOR_A,-60,,0\n")
    eventually(lambda: ward.windows("Zone_A")[-1].time_ms > 1000 * (time.time() + 29 * 86400))
    time.sleep(1)
    assert len(ward.windows("Zone_A")) == 4405


def test_a_steady_stream_is_written_in_batches_and_a_press_at_once(ward):
    ward.start_bridge()
    ending = threading.Event()

    def stream():
        second = 0
        while not ending.wait(0.2):
            ward.port.send(rows([second := second + 1]))

    streaming = threading.Thread(target=stream)
    streaming.start()
    try:
        eventually(lambda: ward.status()["pending"] >= 15)
        ward.port.send(f"{T0},2,Zone_B,ANCHOR_B,-60,1,1\n".encode())
        eventually(lambda: ward.windows("Zone_B"), 10)
    finally:
        ending.set()
        streaming.join()


def test_a_second_site_of_the_same_name_is_a_fault_and_is_overwritten(ward, broker, listener, tmp_path):
    def retained(topic):
        return listener.on(f"mibes/ward/{topic}")[-1]

    ward.change(broker={"port": broker.port})
    ward.start_bridge()
    ward.port.send(notice(7, 1))
    eventually(lambda: listener.on("mibes/ward/alarms/events"))
    with Ward(tmp_path / "other") as other:
        other.change(broker={"port": broker.port})
        other.start_bridge()
        ward.fault("Give each site its own `name`")
    eventually(lambda: b"offline" in listener.on("mibes/ward/bridge/status"))
    eventually(
        lambda: retained("bridge/status") == b"online" and json.loads(retained("alarms/open"))["emergencies"]
    )


@pytest.mark.parametrize("ending", [b"\n", b"", b"\0", b" \r\n"])
def test_a_gateways_heartbeats_count_over_udp(ward, ending):
    ward.change(bridge={"gateways": ["127.0.0.1"]}, alarms={"silent_after_s": 3})
    ward.start_bridge()
    for body in ("#MG1,1000,0,0", "#MH1,ANCHOR_A,5,0"):
        ward.udp(with_checksum(body).rstrip() + ending)
    eventually(lambda: ward.status()["accepted"] == 2)
    assert ward.status()["rejected"] == {}
    if ending == b"\n":
        ward.fault("The gateway is silent")

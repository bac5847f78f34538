"""The real bridge, over pseudo-terminals, UDP and Mosquitto."""

import os
import signal

from helpers import T0, cli, eventually
from paho.mqtt import publish

from mibes.core.records import Reading, Window
from mibes.wire.gateway_row import format_row
from mibes_cli.processes import stop


def rows(seconds, zone="A", tag=1):
    heard = (Reading(f"ANCHOR_{zone}", -60, 5),)
    windows = (
        Window(T0 + 1000 * second, tag, f"Zone_{zone}", *heard[0][:2], 0, 0, heard) for second in seconds
    )
    return "".join(map(format_row, windows)).encode()


def seconds(ward, node):
    return [(window.time_ms - T0) // 1000 for window in ward.windows(node)]


def test_rows_reach_their_zones_across_a_pulled_cable(ward):
    ward.start_bridge()
    ward.port.send(rows(range(3)) + b"\xff\xfenoise\n" + rows([3], "B") + b"9,1,Zone_X,ANCHOR_X,-50,,0\n")
    eventually(lambda: seconds(ward, "Zone_B") == [3])
    ward.unplug()
    eventually(lambda: not all(ward.status()["ports"].values()))
    ward.plug()
    ward.port.wait_for_reader()
    ward.port.send(rows([2, 4]))
    eventually(lambda: seconds(ward, "Zone_A") == [0, 1, 2, 4])
    assert ward.status()["rejected"] == {"noise": 1}
    assert [window.anchor for window in ward.windows("_unplaced")] == ["ANCHOR_X"]


def test_an_unsigned_anchor_and_a_listed_gateway_report_over_udp(ward):
    ward.change(anchors={"ANCHOR_C": {"unsigned": True}}, bridge={"gateways": ["127.0.0.1"]})
    ward.start_bridge()
    ward.udp(b"ANCHOR_C,Zone_C,9,-58,1,1234")
    ward.udp(rows([0], "B"))
    assert [(window.tag, window.status) for window in eventually(lambda: ward.windows("Zone_C"))] == [(9, 1)]
    assert seconds(ward, "Zone_B") == [0]


def test_labels_reach_only_the_zones_they_cover_whether_early_or_late(ward, tmp_path):
    def label(start, end, room):
        (tmp_path / "labels.csv").write_text(
            f"Room;Tag;Start;End;Walk\n{room};1;{T0 // 1000 + start};{T0 // 1000 + end};w\n"
        )
        return cli("labels", "import", tmp_path / "labels.csv", "--site", ward.root, ok=room != "attic")

    label(0, 5, "bathroom")
    ward.start_bridge()
    ward.port.send(rows(range(1, 6)) + rows(range(6, 10), "B"))
    eventually(lambda: len(seconds(ward, "Zone_B")) == 4)
    label(5, 9, "Lounge")
    assert "labels.csv:2: unknown room 'attic'" in label(0, 9, "attic").stderr
    held = [[label.room for label in ward.labels(node)] for node in ward.site.layout.nodes]
    assert held == [
        ["Bathroom"],
        ["Bathroom", "Lounge"],
        [],
    ]  # Zone_B holds the seconds that led up to its own


def test_over_mqtt_nothing_is_lost_or_doubled_through_outages(ward, broker):
    ward.change(broker={"port": broker.port})
    bridge = ward.start_bridge()
    ward.port.send(rows(range(600)))
    eventually(lambda: ward.status()["windows"] == 600)
    assert seconds(ward, "Zone_A") == []  # only its node writes a zone's store
    ward.start("node", "--name", "Zone_A")
    eventually(lambda: len(seconds(ward, "Zone_A")) == 600)

    broker.stop()
    ward.port.send(rows(range(500, 900)))
    eventually(lambda: ward.status()["windows"] == 1000 and not ward.status()["pending"])
    os.kill(bridge.pid, signal.SIGKILL)
    stop(bridge)
    ward.start_bridge()
    broker.start()
    publish.single("mibes/ward/zones/Zone_A/inbox", b"{not json", port=broker.port, hostname="127.0.0.1")
    eventually(lambda: seconds(ward, "Zone_A") == list(range(900)))
    eventually(lambda: ward.status()["spooled"] == {})


def test_the_speed_of_a_replay_does_not_change_what_is_stored(ward, tmp_path):
    ward.start("bridge", "--serial", tmp_path / "tty")
    for tag, speed in ((1, 0), (2, 10)):
        (tmp_path / "log.csv").write_text(
            "".join(f"{ms},{tag},Zone_A,ANCHOR_A,-60,,0\n" for ms in (4000, 6000, 300))
        )
        cli(
            "replay",
            tmp_path / "log.csv",
            "--port",
            tmp_path / "tty",
            "--speed",
            speed,
            "--start",
            "2026-01-05T08:00Z",
        )
    eventually(lambda: seconds(ward, "Zone_A") == [0, 2, 3] * 2)


def test_a_second_bridge_is_refused(ward):
    ward.start_bridge()
    assert "already running" in cli("bridge", "--site", ward.root, ok=False).stderr

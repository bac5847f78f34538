"""Looking after a running site's data: edits, backups, exports and erasure, through the real commands."""

import json
import threading
import time

import pytest
from desk import notice
from helpers import Listener, cli, eventually

from gateway_bridge.alarms.recall import recall
from mibes.site import load_site
from mibes_cli.processes import in_background, stop

NAME = "Zoë O'Quillfeather"


def people(ward, *arguments, **options):
    return cli("people", *arguments, "--site", ward.root, **options)


def history(root):
    return json.loads(cli("history", "--site", root, "--json").stdout)


def walk(ward, tags, seconds=8):
    """Rows that are stamped as they come, since a resident's records are found by their time."""
    for _ in range(seconds):
        uptime_ms = round(time.monotonic() * 1000) % 2**32
        ward.port.send("".join(f"{uptime_ms},{tag},Zone_B,ANCHOR_B,-61,,0\n" for tag in tags).encode())
        time.sleep(1)


def call_and_close(ward, tag, note):
    ward.port.send(notice(tag, 1, anchor="B"))
    (alarm,) = eventually(ward.alarms)
    cli(
        "alarms", "close", alarm.id, "--by", "nurse", "--outcome", "real", "--note", note, "--site", ward.root
    )


def files_with(root, word):
    return [path for path in root.rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


def retained(broker):
    listener = Listener(broker.port)
    time.sleep(0.5)
    listener.client.loop_stop()
    return dict(listener.messages)


@pytest.mark.parametrize("is_running", [True, False])
def test_after_erasing_the_name_is_in_no_byte_and_the_call_still_counts(ward, is_running):
    ward.change(tags={"7": {"name": NAME}, "8": {"name": "Bob Example"}})
    bridge = ward.start_bridge()
    walk(ward, [7, 8], seconds=4)
    call_and_close(ward, 7, "Mrs O'Quillfeather wanted water.")
    call_and_close(ward, 8, f"He was worried about {NAME}.")
    eventually(lambda: {window.tag for window in ward.windows("Zone_B")} == {7, 8})
    if not is_running:
        stop(bridge)
    records = json.loads(people(ward, "export", NAME).stdout)
    assert [alarm["tag"] for alarm in records["alarms"]] == [7]
    assert {row["tag"] for row in records["stores"]["Zone_B"]["windows"]} == {7}
    assert "Add --yes" in people(ward, "erase", NAME, ok=False).stderr
    assert len(files_with(ward.root, "Quillfeather")) >= 4

    assert "Backups" in people(ward, "erase", NAME, "--yes").stdout
    assert files_with(ward.root, "Quillfeather") == []
    assert {window.tag for window in ward.windows("Zone_B")} == {8}
    stop(bridge)
    ward.start_bridge()
    ward.port.send(notice(7, 2))
    assert eventually(ward.alarms)[0].text == "Tag 7 called for help."
    assert files_with(ward.root, "Quillfeather") == []
    assert ward.shown("fault") == []
    calls = history(ward.root)
    assert [(call["resident"], call["answered_by"]) for call in calls[:2]] == [
        (None, "nurse"),
        ("Bob Example", "nurse"),
    ]
    assert calls[0]["wait_s"] > 0


def test_a_node_that_is_away_exports_and_erases_when_it_returns_and_the_broker_forgets(ward, broker):
    ward.change(broker={"host": "127.0.0.1", "port": broker.port})
    people(ward, "admit", NAME, "--tag", 7)
    people(ward, "admit", "Bob Example", "--tag", 8)
    node = ward.start("node")
    ward.start_bridge()
    walk(ward, [7, 8])
    eventually(lambda: {window.tag for window in ward.windows("Zone_B")} == {7, 8})
    assert any(b"Quillfeather" in payload for payload in retained(broker).values())
    assert ward.site.topics.of("tags", 7) in retained(broker)
    stop(node)

    assert json.loads(people(ward, "export", NAME).stdout)["waiting_for"] == ["Zone_A", "Zone_B", "Zone_C"]
    node = ward.start("node")
    records = json.loads(people(ward, "export", NAME).stdout)
    assert {row["tag"] for row in records["stores"]["Zone_B"]["windows"]} == {7}
    stop(node)

    assert "Node Zone_B is away" in people(ward, "erase", NAME, "--yes").stdout
    ward.start("node")
    eventually(lambda: {window.tag for window in ward.windows("Zone_B")} == {8})
    left = retained(broker)
    assert not any(b"Quillfeather" in payload for payload in left.values())
    assert [topic for topic in left if topic.endswith("tags/7") or "tag_7" in topic] == []
    assert ward.site.topics.of("tags", 8) in left
    assert files_with(ward.root, "Quillfeather") == []


def test_a_backup_taken_during_a_stream_of_presses_has_every_confirmed_call(ward, tmp_path):
    people(ward, "admit", "Ann Example", "--tag", 1, "--at-risk")
    ward.start_bridge()

    def press_on(stopping: threading.Event):
        for tag in range(1, 3000):
            if stopping.wait(0.02):
                return
            ward.port.send(notice(tag, 1))

    confirmed = set()
    with in_background(press_on):
        eventually(lambda: confirmed.update(ward.receipts()) or len(confirmed) > 40)
        cli("backup", tmp_path / "ward.tar.gz", "--site", ward.root)
    assert len(ward.receipts()) > 0  # the presses went on meanwhile

    cli("restore", tmp_path / "ward.tar.gz", "--site", tmp_path / "new")
    recalled = recall(load_site(tmp_path / "new"))
    assert not recalled.loss
    assert {tag for tag, _ in confirmed} <= {alarm.tag for alarm in recalled.open_alarms}
    assert "Ann Example, at risk" in cli("people", "--site", tmp_path / "new").stdout
    assert load_site(tmp_path / "new").radio_key() == ward.site.radio_key()
    assert (tmp_path / "ward.tar.gz").stat().st_mode & 0o077 == 0

    assert "already holds" in cli("restore", tmp_path / "ward.tar.gz", "--site", ward.root, ok=False).stderr
    (tmp_path / "cut.tar.gz").write_bytes((tmp_path / "ward.tar.gz").read_bytes()[:-20])
    assert (
        "Nothing was restored"
        in cli("restore", tmp_path / "cut.tar.gz", "--site", tmp_path / "other", ok=False).stderr
    )


def test_an_edit_is_taken_up_while_running_or_a_restart_is_said_to_be_due(ward, receiver):
    ward.change(tags={"7": {"name": "Ann Example"}})
    ward.start_bridge()
    ward.rewrite("Ann Example", "=Bob Example")
    ward.change(
        alarms={"notify": [f"json://{receiver.host}"], "escalate_after_s": 0.1, "names_in_pages": True}
    )
    ward.change(retention_days=9)
    ward.fault("A restart of the bridge is due, to take up what has changed under: retention_days.")
    ward.port.send(notice(7, 1))
    assert eventually(receiver.messages) == ["=Bob Example (tag 7) called for help. Go to Bedroom 1."]
    assert ",'=Bob Example," in cli("history", "--csv", "--site", ward.root).stdout

    people(ward, "swap", "=bob example", "--tag", 9)
    ward.port.send(notice(9, 1))
    eventually(lambda: "=Bob Example (tag 9) called for help." in [alarm.text for alarm in ward.shown()])

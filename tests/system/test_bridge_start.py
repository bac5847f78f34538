"""A site that has run before starts whatever has happened to its files, and says what did."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import httpx
import pytest
from desk import notice
from harms import PAGE, change_text, kill, zero_page
from helpers import T0, cli, eventually
from rigs.signing_anchor import SigningAnchor, press_entry
from test_released_formats import SECOND, restore_databases

from gateway_bridge.alarms.recall import recall
from gateway_bridge.console.logins import Logins
from gateway_bridge.delivery.spool import Spool
from mibes.core.records import Window
from mibes_cli.processes import stop

DAMAGE = {
    "zeroed-rows": lambda path: zero_page(path, 2),
    "zeroed-header": lambda path: zero_page(path, 1),
    "changed-byte": lambda path: change_text(path, b'"tag":2', b'"tag":9'),
    "changed-audit": lambda path: change_text(path, b"raisedbridge", b"raisedbridgf"),
    "changed-schema": lambda path: change_text(path, b"body TEXT", b"b\xffdy TEXT"),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: os.truncate(path, 6000),
}


def run_with_three_calls(ward):
    bridge = ward.start_bridge()
    ward.port.send(b"".join(notice(tag, 1) for tag in (1, 2, 3)))
    eventually(lambda: len(ward.alarms()) == 3)
    stop(bridge)
    ward.receipts()


def listed(ward):
    return json.loads(cli("alarms", "--site", ward.root, "--json").stdout)


def press_and_wait_for_receipt(ward, tag):
    ward.port.send(notice(tag, 1))
    eventually(lambda: (tag, 1) in ward.receipts())
    return next(alarm for alarm in ward.alarms() if alarm.tag == tag)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_alarm_log_costs_nothing_and_is_kept(ward, damage):
    run_with_three_calls(ward)
    audit = ward.audit()
    log = ward.site.state / "alarms.db"
    DAMAGE[damage](log)
    damaged = log.read_bytes()
    assert [alarm["tag"] for alarm in listed(ward)] == [1, 2, 3]

    ward.start_bridge()
    fault = ward.fault("The alarm log was damaged")
    kept = ward.site.state / fault.key.removeprefix("damaged:")
    assert kept.read_bytes() == damaged
    ward.port.send(notice(2, 1))
    assert press_and_wait_for_receipt(ward, 4).id > 3
    assert [(alarm.tag, alarm.presses) for alarm in ward.alarms()] == [(1, 1), (2, 1), (3, 1), (4, 1)]
    assert ward.audit()[:3] == audit


def test_a_damaged_log_of_0_2_0_which_has_no_spare_gives_up_its_open_calls(ward):
    restore_databases(SECOND, ward.root)
    zero_page(ward.site.state / "alarms.db", 1)
    assert {alarm["id"] for alarm in listed(ward)} == {1, 2, 3, 6}
    ward.start_bridge()
    ward.fault("The alarm log was damaged")
    assert press_and_wait_for_receipt(ward, 8).id > 6
    assert {alarm.tag for alarm in ward.alarms()} == {2, 3, 8}


@pytest.mark.parametrize(("harm", "words"), [("emptied", "was damaged"), ("deleted", "was missing")])
def test_with_both_files_lost_it_says_so_and_no_id_is_used_again(ward, harm, words):
    run_with_three_calls(ward)
    for path in ward.site.state.glob("alarms*.db"):
        path.unlink() if harm == "deleted" else path.write_bytes(b"")
    assert "may lack some alarms" in cli("alarms", "--site", ward.root).stdout
    ward.start_bridge()
    assert ward.fault(f"The alarm log {words}").id > 3
    assert press_and_wait_for_receipt(ward, 4).id > 3


def test_a_log_that_has_gone_back_in_time_is_noticed(ward):
    log = ward.site.state / "alarms.db"
    stop(ward.start_bridge())
    earlier = log.read_bytes()
    run_with_three_calls(ward)
    for leftover in ward.site.state.glob("alarms.db-*"):
        leftover.unlink()
    log.write_bytes(earlier)
    ward.start_bridge()
    ward.fault("had lost its latest changes")
    assert [alarm.tag for alarm in ward.shown()] == [1, 2, 3]


def test_an_alarm_that_was_shown_but_never_stored_does_not_lend_its_id(ward, slow_disk):
    bridge = ward.start_bridge(slow_disk.env)
    press_and_wait_for_receipt(ward, 1)
    slow_disk.set_delay(60)
    for tag in (2, 3):
        ward.port.send(notice(tag, 1))
        shown = eventually(lambda tag=tag: [alarm for alarm in ward.shown() if alarm.tag == tag])
    kill(bridge)
    ward.start_bridge()
    assert ward.fault("ended without warning").id > shown[0].id


def test_a_log_that_cannot_be_opened_is_written_once_it_can(ward):
    (ward.site.state / "alarms.db").mkdir()
    ward.start_bridge()
    ward.port.send(notice(1, 1))
    ward.fault("cannot write to its disk")
    assert (len(ward.shown()), ward.receipts()) == (1, set())
    (ward.site.state / "alarms.db").rmdir()
    eventually(lambda: ward.receipts() == {(1, 1)})
    eventually(lambda: not ward.shown("fault"))


def test_a_log_from_a_newer_release_is_left_alone_while_alarms_work(ward):
    run_with_three_calls(ward)
    log = ward.site.state / "alarms.db"
    with closing(sqlite3.connect(log)) as database:
        database.execute("PRAGMA user_version = 99")
    newer = log.read_bytes()
    bridge = ward.start_bridge()
    ward.port.send(notice(4, 1))
    ward.fault("from a newer MIBES")
    assert [alarm.tag for alarm in ward.shown()] == [1, 2, 3, 4]
    stop(bridge)
    assert log.read_bytes() == newer


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bridge.db", "spool was damaged"),
        ("zones/Zone_A.db", "The store of Zone_A was damaged"),
        ("post.db", "messages between this machine's roles"),
    ],
)
def test_other_damaged_stores_are_rebuilt_and_records_flow_again(ward, name, words):
    def rows(seconds):
        return b"".join(b"%d,1,Zone_A,ANCHOR_A,-60,,0\n" % (T0 + 1000 * second) for second in seconds)

    bridge = ward.start_bridge()
    ward.port.send(rows(range(2000)))
    eventually(lambda: ward.status()["windows"] == 2000)
    stop(bridge)
    before = len(ward.windows("Zone_A"))
    for leftover in ward.site.state.glob(f"{name}-*"):
        leftover.unlink()
    path = ward.site.state / name
    zero_page(path, path.stat().st_size // PAGE - 1 if name.startswith("zones") else 2)
    ward.start_bridge()
    ward.fault(words)
    ward.port.send(rows([5000]))
    eventually(lambda: ward.windows("Zone_A")[-1].time_ms == T0 + 5_000_000)
    assert len(ward.windows("Zone_A")) > before / 3


def test_one_damaged_delivery_holds_up_no_other(ward):
    with Spool(ward.site) as spool:
        for second in range(3):
            spool.add_windows(
                {"Zone_A": [(Window(T0 + 1000 * second, 1, "Zone_A", "ANCHOR_A", -60, 0, 0), True)]}
            )
        with spool.connection:
            spool.connection.execute("UPDATE outbox SET body = substr(body, 1, 20) || 'x' WHERE place = 2")
    ward.start_bridge()
    ward.fault("A batch of records in the bridge's spool was damaged")
    eventually(lambda: [window.time_ms - T0 for window in ward.windows("Zone_A")] == [0, 2000])


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("escalate_after_s", "escalate_afer_s", "escalate_afer_s: there is no such setting"),
        ("notify = []", 'notify = ["nfty://ward"]', "notify address 1 is not one that apprise understands"),
        (
            '"room",',
            '"room", "falls",',
            "no task 'falls'. Use one of: door, fall, room, status, table, vitals",
        ),
        ("[console]", "[console", "Expected ']'"),
    ],
)
def test_a_bad_site_file_refuses_a_first_start_but_not_a_later_one(ward, old, new, error):
    path = ward.root / "site.toml"
    good = path.read_text()
    path.write_text(good.replace(old, new))
    assert error in cli("bridge", "--site", ward.root, ok=False).stderr

    path.write_text(good)
    run_with_three_calls(ward)
    path.write_text(good.replace(old, new))
    assert len(listed(ward)) == 3
    bridge = ward.start_bridge()
    assert "last good site.toml" in ward.fault(error).text
    press_and_wait_for_receipt(ward, 4)
    assert error in cli("doctor", ward.root, ok=False).stdout

    stop(bridge)
    path.write_text(good)
    ward.start_bridge()
    eventually(lambda: not ward.shown("fault"))


def test_damaged_keys_are_replaced_by_their_last_good_copies(ward):
    ward.change(console={"tls": True})
    key = ward.site.radio_key()
    stop(ward.start_bridge())
    for name in ("radio.key", "console.crt", "console.key"):
        (ward.site.secrets / name).write_bytes(b"\xff" * 40)
    ward.start_bridge()  # which waits for the console's port too
    for name in ("radio.key", "console.crt", "console.key"):
        ward.fault(f"last good {name}")
    SigningAnchor("ANCHOR_A", "Zone_A", key, ward.site.file.bridge.udp_port).report([press_entry(7, 1)])
    eventually(ward.alarms)


def test_a_damaged_key_with_no_copy_still_leaves_the_gateway_working(ward):
    run_with_three_calls(ward)
    shutil.rmtree(ward.site.state / "last-good")
    (ward.site.secrets / "radio.key").write_bytes(b"")
    ward.start_bridge()
    ward.fault("radio.key: is damaged")
    press_and_wait_for_receipt(ward, 4)


@pytest.mark.parametrize("has_copy", [True, False])
def test_empty_logins_are_a_fault_with_a_way_back_in(ward, has_copy):
    def sign_in(name, password):
        return httpx.post(f"{ward.site.console_url}/api/login", json={"name": name, "password": password})

    password = Logins(ward.site).set("station")
    if has_copy:
        stop(ward.start_bridge())
    (ward.site.secrets / "logins.json").write_bytes(b"")
    ward.start_bridge()
    ward.fault("mibes logins set NAME --role admin")
    assert httpx.get(f"{ward.site.console_url}/healthz").json() == {"status": "faults"}
    answer = sign_in("station", password)
    assert answer.is_success if has_copy else "mibes logins set" in answer.json()["detail"]

    new_password = cli("logins", "set", "matron", "--role", "admin", "--site", ward.root).stdout.split()[-1]
    assert sign_in("matron", new_password).is_success
    assert sign_in("station", password).is_success == has_copy
    eventually(lambda: not ward.shown("fault"))
    assert len(list(ward.site.secrets.glob("logins.json.damaged-*"))) == 1


def test_damage_is_reported_once_and_stays_until_someone_closes_it(ward):
    (ward.site.state / "sessions.json").write_text("{")
    bridge = ward.start_bridge()
    fault = ward.fault("must sign in again")
    cli("alarms", "close", fault.id, "--by", "engineer", "--outcome", "real", "--site", ward.root)
    stop(bridge)
    stop(ward.start_bridge())
    assert recall(ward.site).open_alarms == []

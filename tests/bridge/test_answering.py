"""What staff can do to a call, and what each action teaches the zones."""

import numpy as np
import pytest
from desk import Desk, notice
from helpers import T0, cli, eventually

from gateway_bridge.alarms.actions import Overtaken
from gateway_bridge.alarms.lifecycle import REMEMBERED_CLOSED
from gateway_bridge.intake.sightings import LOW_BATTERY
from mibes.core.errors import MibesError
from mibes.messaging.payloads import Advisory, Delivery
from mibes.tasks.fall.store import Clips
from mibes.zone_store.store import ZoneStore
from mibes_cli.processes import stop


@pytest.fixture
def desk(ward):
    return Desk(ward.site)


@pytest.mark.parametrize("verb", ["acknowledge", "close"])
def test_an_action_on_an_earlier_version_is_refused(desk, verb):
    desk.row(1, 5, 1)
    shown = desk.calls[0]
    desk.row(1, 6, 1)
    with pytest.raises(Overtaken, match="They have called again"):
        desk.act(verb, shown, version=shown.version, outcome="real")
    assert desk.calls[0].state == "raised"


def test_moving_and_escalating_do_not_make_a_tap_fail(desk):
    desk.row(1, 5, 1)
    shown = desk.calls[0]
    desk.rows(70, 1, 5, 1, {"B": -50})
    assert (desk.calls[0].room, desk.calls[0].state) == ("Lounge", "escalated")
    assert desk.act("acknowledge", shown, version=shown.version).state == "acknowledged"


def test_undoing_goes_on_with_the_wait(desk):
    desk.row(1, 5, 1)
    desk.act("acknowledge", desk.calls[0])
    desk.wait(59)
    desk.act("unacknowledge", desk.calls[0])
    assert (desk.calls[0].state, desk.calls[0].acknowledged_by) == ("raised", None)
    desk.wait(1)
    assert desk.calls[0].state == "escalated"


def test_a_reminder_comes_after_five_minutes_across_a_restart_but_not_for_a_fault(desk):
    desk.row(1, 5, 1, flags=LOW_BATTERY)
    for alarm in desk.open:
        desk.act("acknowledge", alarm)
    desk.wait(200)
    desk.restart()
    desk.wait(99)
    assert [alarm.state for alarm in desk.open] == ["acknowledged", "acknowledged"]
    desk.wait(1)
    assert [alarm.state for alarm in desk.open] == ["raised", "acknowledged"]


def test_a_late_notice_moves_the_start_back_to_the_press(desk):
    desk.row(1, 5, 1)
    desk.send(notice(1, 5, age_ms=81_000))
    assert (desk.now.utc_ms - desk.calls[0].raised_ms, desk.calls[0].state) == (81_000, "escalated")


def test_a_tag_that_is_still_calling_offers_its_closed_call_even_after_a_restart(desk):
    desk.row(1, 5, 1)
    [call] = desk.calls
    desk.close_all()
    desk.restart()
    desk.row(1, 5, 1)
    assert [fault.reopens for fault in desk.open] == [call.id]
    desk.act("reopen", call)
    desk.rows(3, 1, 5, 1)
    assert [(alarm.id, alarm.state, alarm.outcome, alarm.presses) for alarm in desk.open] == [
        (1, "raised", None, 1)
    ]


def test_a_call_cannot_be_reopened_beside_a_newer_one(desk):
    desk.row(1, 5, 1)
    [first] = desk.calls
    desk.close_all()
    desk.row(1, 6, 1)
    with pytest.raises(MibesError, match="newer call from the same person, alarm 2"):
        desk.act("reopen", first)


def test_a_fault_that_returns_says_why(desk):
    desk.row(flags=LOW_BATTERY)
    desk.act("close", desk.open[0], outcome="real")
    desk.row(flags=LOW_BATTERY)
    assert "night nurse closed this on" in desk.open[0].remark


def test_corrections_and_reopening_take_back_what_the_zone_was_taught(desk, tmp_path):
    def taught():
        answering = desk.engine.answering
        verdicts = [verdict for _, verdict in answering.verdicts]
        store.add(Delivery(id="1", labels=answering.labels, verdicts=verdicts))
        return [label.room for label in store.labels()], [fall for _, _, fall in store.tables(Clips).judged()]

    desk.rows(3)
    desk.engine.advisories.take(Advisory(kind="fall", tag=1, time_ms=T0), "Zone_A", desk.now)
    [fall] = desk.calls
    with ZoneStore(tmp_path / "zone.db") as store:
        store.tables(Clips).add(1, T0, np.zeros((0, 4)))
        desk.act("close", fall, outcome="real", room="Lounge")
        assert taught() == (["Lounge"], [True])
        desk.act("note", fall, outcome="false", room="Bathroom")
        assert taught() == (["Bathroom"], [False])
        desk.act("reopen", fall)
        assert taught() == ([], [])
        desk.act("close", fall, outcome="real", room="Corridor")
        assert taught() == (["Corridor"], [True])


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.slow
def test_every_step_can_be_taken_from_the_command_line_and_is_in_the_audit(ward, running):
    def run(verb, by, *options, ok=True):
        return cli("alarms", verb, 1, "--by", by, *options, "--site", ward.root, ok=ok)

    bridge = ward.start_bridge()
    ward.port.send(notice(7, 1, anchor="B"))
    eventually(ward.alarms)
    if not running:
        stop(bridge)
    run("acknowledge", "Ann")
    assert "Ann has just acknowledged it" in run("acknowledge", "Bo", "--if-version", 1, ok=False).stderr
    run("unacknowledge", "Ann")
    run("close", "Ann", "--outcome", "false", "--room", "corridor")
    assert "Ann closed it as false" in run("close", "Bo", "--outcome", "real", ok=False).stderr
    run("note", "Bo", "She had slipped.", "--outcome", "real")
    run("note", "Bo", "Doctor called.")
    run("reopen", "Bo")
    columns = ("event", "by", "room", "found_in", "outcome", "detail")
    assert [tuple(line[column] for column in columns) for line in ward.audit()[1:]] == [
        ("acknowledged", "Ann", "Lounge", "", "", ""),
        ("unacknowledged", "Ann", "Lounge", "", "", ""),
        ("closed", "Ann", "Lounge", "Corridor", "false", "Found in Corridor."),
        ("corrected", "Bo", "Lounge", "Corridor", "real", "The outcome was false. She had slipped."),
        ("noted", "Bo", "Lounge", "Corridor", "real", "Doctor called."),
        ("reopened", "Bo", "Lounge", "", "", ""),
    ]


@pytest.mark.slow
def test_a_call_that_was_closed_long_ago_can_still_be_reopened(ward, desk):
    for tag in range(REMEMBERED_CLOSED + 1):
        desk.send(notice(tag, 1))
        desk.close_all()
    ward.start_bridge()
    cli("alarms", "reopen", 1, "--by", "Ann", "--site", ward.root)
    assert [alarm.tag for alarm in ward.shown()] == [0]
    assert (
        "is not in the log"
        in cli("alarms", "reopen", 999, "--by", "Ann", "--site", ward.root, ok=False).stderr
    )

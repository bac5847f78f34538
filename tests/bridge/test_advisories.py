"""Motion on its way to a node, and a node's advisories on their way to staff."""

import numpy as np
import pytest
from desk import Desk
from helpers import T0

from gateway_bridge.alarms.actions import MissedEvent
from gateway_bridge.alarms.device_faults import Device
from gateway_bridge.delivery.worn_data import node_at
from gateway_bridge.location.place import Place
from mibes.core.errors import MibesError, Rejected
from mibes.learning.live import Bed
from mibes.messaging.payloads import Advisory, Watching
from mibes.tasks.fall.motion import MotionMessage
from mibes.tasks.fall.routing import MotionRouter
from mibes.tasks.radio.simulation.buildings import WARD

A, B = "Zone_A", "Zone_B"


def second(number, strength_g=1.0):
    samples = np.array([[T0 / 1000 + number + k / 20, 0, 0, 1.0] for k in range(20)])
    samples[10, 3] = strength_g
    return MotionMessage.of(samples).model_dump_json().encode()


def test_motion_follows_the_tag_with_a_lead_up_but_never_in_the_middle_of_an_impact():
    router = MotionRouter()
    routed = [router.route(1, second(n, 3 if n == 4 else 1), A if n < 5 else B, {}, n) for n in range(34)]
    assert "".join(passing.node[-1] for passing in routed) == 31 * "A" + "BBB"
    assert routed[31].payloads == [second(n) for n in range(27, 32)]
    assert [passing.event for passing in routed if passing.event] == [(T0 + 4500, 3)]


def test_a_tag_with_no_place_is_still_watched_and_a_node_that_restarts_catches_up():
    router = MotionRouter()
    routed = [
        router.route(
            1, second(n), node_at(WARD.layout, Place()), {"Zone_A": "first" if n < 8 else "again"}, n
        )
        for n in range(10)
    ]
    assert [(passing.node, len(passing.payloads)) for passing in routed[7:]] == [
        ("Zone_A", 1),
        ("Zone_A", 9),
        ("Zone_A", 1),
    ]


@pytest.mark.parametrize(
    "payload",
    [b"", b"{}", b'{"samples": [[5, 0, 0, 1]]}', b'{"samples": [[1.8e12, NaN, 0, 1]]}', b" " * 300_000],
    ids=range(5),
)
def test_bad_motion_is_refused(payload):
    with pytest.raises(Rejected):
        MotionRouter().route(1, payload, A, {}, 0)


def wrist(number, *, rate_hz=20, noise_g=0.01, scale=1):
    times_s = T0 / 1000 + number + np.arange(rate_hz) / rate_hz
    motion = scale * np.random.default_rng(number).normal([0, 0, 1], noise_g, (rate_hz, 3))
    return np.column_stack([times_s, motion])


def routed_for(seconds, samples_at):
    router = MotionRouter()
    messages = (MotionMessage.of(samples_at(number)).model_dump_json().encode() for number in range(seconds))
    return [router.route(1, message, A, {}, number) for number, message in enumerate(messages)]


@pytest.mark.parametrize(
    ("samples_at", "words"),
    [
        (lambda number: wrist(number, noise_g=0), "never change"),
        (lambda number: wrist(number, rate_hz=1), "fewer than 10 samples"),
        (lambda number: wrist(0), "the same message"),
        (lambda number: wrist(number, scale=9.81), "not in g"),
    ],
)
def test_a_wearable_whose_data_could_show_no_fall_is_flawed_until_it_mends(samples_at, words):
    routed = routed_for(140, lambda number: samples_at(number) if number < 100 else wrist(number))
    assert words in routed[99].flaw
    assert routed[-1].flaw is None


def test_a_sleeping_wrist_is_healthy_and_a_narrow_range_is_reported_once():
    assert {(passing.flaw, passing.notice) for passing in routed_for(200, wrist)} == {(None, None)}

    def clipped(number):
        samples = wrist(number, noise_g=1.2 if number % 10 == 0 else 0.01)
        return np.column_stack([samples[:, 0], samples[:, 1:].clip(-2, 2)])

    (notice,) = [passing.notice for passing in routed_for(300, clipped) if passing.notice]
    assert "2 g" in notice


def test_each_flawed_wearable_has_its_own_fault_and_a_silent_one_is_watched_until_it_is_retired(ward):
    ward.change(tasks=["fall"], tags={"1": {"name": "Ada Example"}, "2": {"name": "Bert Example"}})
    desk = Desk(ward.site)

    def about_wearables():
        return [alarm for alarm in desk.open if "wearable" in alarm.key]

    for tag in "12":
        desk.engine.health.worn_heard(Device("wearable", tag), "is frozen", desk.now)
    assert sorted(alarm.text for alarm in about_wearables()) == [
        "The wearable of Ada Example (tag 1) is frozen.",
        "The wearable of Bert Example (tag 2) is frozen.",
    ]
    for tag in "12":
        desk.engine.health.worn_heard(Device("wearable", tag), None, desk.now)
    desk.wait(600)
    adas, berts = sorted(about_wearables(), key=lambda alarm: alarm.key)
    desk.act("close", adas, outcome="real")
    desk.act("close", berts, outcome="real", retire=True)
    desk.restart()
    desk.wait(2 * 3600)
    assert [alarm.key for alarm in about_wearables()] == [adas.key]


def test_a_fall_says_when_its_room_is_old(ward):
    desk = Desk(ward.site)
    desk.rows(3)
    desk.wait(45)
    advise(desk, T0)
    assert (desk.now.utc_ms - desk.calls[0].last_heard_ms) / 1000 == pytest.approx(45, abs=1)


def test_a_quiet_note_never_escalates_hides_no_alarm_and_collects_a_verdict(ward):
    desk = Desk(ward.site)
    advise(desk, T0, quiet=True)
    desk.wait(3600)
    (note,) = desk.calls
    assert (note.is_emergency, desk.count("escalated", "fall")) == (False, 0)
    advise(desk, T0 + 2000)
    assert [alarm.is_emergency for alarm in desk.calls] == [True, False]
    desk.act("close", note, outcome="real")
    assert [verdict.real for _, verdict in desk.engine.answering.verdicts] == [True]


def test_a_patients_alarm_follows_their_bed_and_a_silent_bed_is_a_fault(ward):
    ward.change(tasks=["vitals"])
    desk = Desk(ward.site)
    advisory = Advisory(kind="vitals", patient="p7", bed="Bed 1", time_ms=T0, reason="news2")
    desk.engine.advisories.take(advisory, A, desk.now)
    desk.engine.beds.take("vitals", B, [Bed("p7", "Bed 9", T0 + 1, is_silent=False)], desk.now)
    assert [(alarm.room, alarm.text) for alarm in desk.calls] == [
        ("Zone_B, Bed 9", "Patient p7 has a NEWS2 of 7 or more.")
    ]
    for is_silent in (True, False):
        desk.engine.beds.take("vitals", B, [Bed("p7", "Bed 9", T0 + 1, is_silent)], desk.now)
        assert any("has had no observation" in alarm.text for alarm in desk.open) == is_silent


def advise(desk, time_ms, *, quiet=False):
    desk.engine.advisories.take(
        Advisory(kind="fall", tag=1, time_ms=time_ms, quiet=quiet), "Zone_A", desk.now
    )
    desk.wait(0)


def test_a_fall_is_one_alarm_that_follows_its_tag_and_is_not_raised_again_by_a_repeat(ward):
    desk = Desk(ward.site)
    desk.rows(3)
    for time_ms in (T0, T0, T0 + 2000):
        advise(desk, time_ms)
    assert [(alarm.kind, alarm.room, alarm.presses) for alarm in desk.calls] == [("fall", "Bedroom 1", 1)]
    desk.rows(10, heard={"B": -55})
    assert desk.calls[0].room == "Lounge"
    desk.close_all()
    desk.restart()
    advise(desk, T0)
    assert desk.calls == []
    advise(desk, T0 + 60_000)
    assert len(desk.calls) == 1


@pytest.mark.parametrize(
    ("impacts", "outcome", "labels"),
    [
        (1, "real", [True]),
        (1, "false", [False]),
        (1, "test", []),
        (2, "false", [False, False]),
        (2, "real", []),
    ],
)
def test_an_outcome_labels_only_what_it_tells(ward, impacts, outcome, labels):
    desk = Desk(ward.site)
    for number in range(impacts):
        advise(desk, T0 + 60_000 * number)
    desk.restart()
    desk.act("close", desk.calls[0], outcome=outcome)
    assert [(node, verdict.real) for node, verdict in desk.engine.answering.verdicts] == [
        ("Zone_A", label) for label in labels
    ]


def test_a_node_that_is_absent_or_has_no_model_is_a_fault(ward):
    ward.change(tasks=["fall"])
    desk = Desk(ward.site)
    desk.engine.advisories.watching(Watching(since="1", troubles={"fall": "no-model"}), "Zone_A", desk.now)
    desk.wait(21)
    assert {"no-model:fall:Zone_A", "silent:node:Zone_B"} <= desk.faults
    desk.engine.advisories.watching(Watching(since="1"), "Zone_A", desk.now)
    assert "no-model:fall:Zone_A" not in desk.faults


def missed(time_ms, event=None):
    return MissedEvent(task="fall", tag=1, time_ms=time_ms, event=event, by="night nurse")


def test_a_fall_that_raised_an_alarm_cannot_be_recorded_as_missed(ward):
    ward.change(tasks=["fall"])
    desk = Desk(ward.site)
    advise(desk, T0)
    with pytest.raises(MibesError, match="was not missed"):
        desk.engine.answering.act(missed(T0, (1, T0 + 50, "Zone_A", 4.0, "fall")), desk.now)


@pytest.mark.parametrize("event", [None, (1, T0, "Zone_A", 4.0, "fall")], ids=["gentle", "with an impact"])
def test_a_missed_fall_is_always_logged_and_only_once(ward, event):
    ward.change(tasks=["fall"])
    desk = Desk(ward.site)
    assert "had a fall that was missed" in desk.engine.answering.act(missed(T0, event), desk.now).text
    desk.wait(0)
    desk.restart()
    with pytest.raises(MibesError, match="already been recorded"):
        desk.engine.answering.act(missed(T0 + 120_000, event), desk.now)

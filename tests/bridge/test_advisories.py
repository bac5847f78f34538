"""Motion on its way to a node, and a node's advisories on their way to staff."""

import numpy as np
import pytest
from desk import Desk
from helpers import T0

from gateway_bridge.alarms.actions import MissedEvent
from gateway_bridge.delivery.worn_data import node_at
from gateway_bridge.location.place import Place
from mibes.core.errors import MibesError, Rejected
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
    routed = [router.route(1, second(n, 3 if n == 4 else 1), A if n < 5 else B, {}, n) for n in range(11)]
    assert [passing.node[-1] for passing in routed] == [*"AAAAAAAAABB"]
    assert routed[9].payloads == [second(n) for n in range(5, 10)]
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


def advise(desk, time_ms):
    desk.engine.advisories.take(Advisory(kind="fall", tag=1, time_ms=time_ms), "Zone_A", desk.now)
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

"""Ways in which an alarm could be misplaced."""

import random

import pytest
from desk import Desk, notice

from mibes.learning.lookup import get_task
from mibes.learning.release.model_sync import ModelWatch
from mibes.learning.release.released_model import Model
from mibes.readers.recording import walks_for
from mibes.tasks.radio.simulation import walks as simulate
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks
from mibes.tasks.room.live import RoomFollower


@pytest.fixture
def desk(ward):
    return Desk(ward.site)


def test_a_later_alarm_in_another_room_is_placed_there(desk):
    desk.rows(30, 1, 1, 1, {"A": -50, "B": -90})
    desk.close_all()
    desk.wait(60)
    desk.send(notice(1, 2, anchor="B", rssi=-75))
    assert desk.calls[0].room == "Lounge"
    desk.close_all()
    desk.paper(1, "C", -85, 3, 1)
    assert desk.calls[0].room == "Bedroom 2"


def test_the_first_report_raises_it_and_the_nearest_anchors_late_one_moves_it(desk):
    desk.send(notice(1, 5, anchor="B", rssi=-72))
    assert [(alarm.room, alarm.located_by) for alarm in desk.calls] == [("Lounge", "rule")]
    desk.row(1, 5, 1, {"A": -67, "B": -72})
    assert [(alarm.id, alarm.room) for alarm in desk.calls] == [(1, "Bedroom 1")]


@pytest.mark.parametrize("seven_columns", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_a_close_call_does_not_flap_and_shows_its_runner_up(desk, seed, seven_columns):
    rng, hedged = random.Random(seed), 0
    for second in range(600):
        heard = {"A": round(rng.gauss(-70, 5)), "B": round(rng.gauss(-71, 5))}
        if seven_columns:
            desk.wait(1)
            desk.paper(1, max(heard, key=heard.get), max(heard.values()), 5, 1)
        else:
            desk.row(1, 5, 1, heard)
        hedged += {desk.calls[0].room, desk.calls[0].runner_up} == {"Bedroom 1", "Lounge"}
        if second == 10:
            desk.events.clear()
    assert desk.count("moved") <= 1
    assert hedged > 400


@pytest.mark.parametrize("seven_columns", [False, True])
def test_the_alarm_follows_the_resident_even_after_the_tag_is_reset(desk, seven_columns):
    desk.rows(5, 1, 5, 1)
    for _ in range(5):
        desk.wait(1)
        desk.paper(1, "C", -62, "", 0) if seven_columns else desk.row(1, 5, 0, {"A": -85, "C": -62})
    assert [(alarm.id, alarm.zone, alarm.room) for alarm in desk.calls] == [(1, "Zone_C", "Bedroom 2")]


@pytest.mark.parametrize("junk", [0, 127, "junk"])
def test_an_impossible_strength_never_wins(desk, junk):
    desk.paper(1, "A", -90, "", 0)
    desk.paper(1, "B", junk, 5, 1)
    assert desk.calls[0].room == "Bedroom 1"


def test_live_answers_are_those_of_predict(room_model, tmp_path):
    simulate.write_recording(tmp_path, simulate_walks(seed=9, walks=1, minutes=6, loss=0.8))
    model = Model(room_model)
    predicted = {
        second: room for _, second, room in get_task("room").predict([tmp_path], model.plan, model.score)
    }
    follower, windows = RoomFollower(model), walks_for([tmp_path], model.plan.layout)[0].windows
    assert len(windows) < len(predicted)  # there are silent seconds
    for window in windows:
        assert follower.answers([window])[window.tag][0] == predicted[window.time_ms // 1000]


def test_the_model_is_taken_up_without_a_restart_and_the_rule_covers_for_it(desk, room_model):
    walk = as_recording(simulate_walks(seed=9, walks=1, minutes=8)).walks[0]
    stay = max(
        (label for label in walk.labels if label.room == "Dining room"), key=lambda s: s.end_ms - s.start_ms
    )
    path, watch = (
        desk.site.models("room") / "model.onnx",
        ModelWatch(desk.site, "room", desk.room_scorer.use),
    )
    path.parent.mkdir(parents=True)

    def answer(contents):
        path.write_bytes(contents)
        watch.look()
        for window in (w for w in walk.windows if stay.start_ms < w.time_ms < stay.end_ms - 5000):
            desk.row(1, 5, 1, {reading.anchor[-1]: reading.rssi_dbm for reading in window.readings})
        return desk.calls[0].room == "Dining room", desk.calls[0].located_by, "model" in desk.faults

    assert answer(b"not a model") == (False, "rule", True)
    assert answer(room_model.read_bytes()) == (True, "model", False)
    assert answer(room_model.read_bytes().replace(b"ANCHOR_", b"STRANGE")) == (False, "rule", True)

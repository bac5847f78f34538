"""The site file is edited after a model has been released, and after a survey."""

import time

import numpy as np
import pytest
from desk import Desk
from helpers import T0, cli, spool_windows

from gateway_bridge.delivery.label_import import import_labels
from gateway_bridge.delivery.spool import Spool
from mibes.core.records import Reading
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.release.model_sync import ModelWatch
from mibes.learning.release.releases import Releases
from mibes.readers.recording import read_recording
from mibes.site import load_site
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks
from mibes.tasks.radio.tracks import DEAD, PACKETS
from mibes.zone_store.store import ZoneStore
from mibes_cli import doctor

RECORDING = as_recording(simulate_walks(seed=9, walks=2, minutes=8))
WALK = RECORDING.walks[0]
NEW_ANCHOR = {"zone": "Zone_C", "room": "Dining room"}


@pytest.fixture
def released(ward, room_model):
    ward.site.remember_building()
    Releases(ward.site, "room").add(room_model.read_bytes())
    return ward


@pytest.fixture
def surveyed(ward):
    ward.site.remember_building()
    walks = RECORDING.timeline(T0)
    spool_windows(ward.site, [window for walk in walks for window in walk.windows])
    import_labels(ward.site, [label for walk in walks for label in walk.labels])
    return ward


def desk_with_model(site):
    desk = Desk(site)
    ModelWatch(site, "room", desk.room_scorer.use).look()
    return desk


def answers(desk, heard=lambda readings: readings):
    """The place at each second of the walk, with the true room."""
    found = []
    for window in WALK.windows:
        if readings := heard(window.readings):
            desk.row(heard={reading.anchor[-1]: reading.rssi_dbm for reading in readings})
        truth = next(label.room for label in WALK.labels if label.start_ms < window.time_ms <= label.end_ms)
        found.append((desk.engine.locator.place_of(1), truth))
    return found


def accuracy(found):
    return np.mean([place.room == truth for place, truth in found])


def notice(desk):
    return next((alarm.text for alarm in desk.open if alarm.key == "notice:room"), "")


def test_an_added_anchor_changes_no_answer_and_a_notice_names_it(released):
    before = answers(desk_with_model(released.site))
    released.change(anchors={"ANCHOR_D": NEW_ANCHOR})
    desk = desk_with_model(released.site)
    assert answers(desk, lambda readings: (*readings, Reading("ANCHOR_D", -70, 4))) == before
    assert accuracy(before) > 0.9
    remedy = "It does not use the new anchor ANCHOR_D. Survey the rooms again, and train."
    assert remedy in notice(desk)
    assert remedy in cli("models", "--site", released.root).stdout
    assert remedy in next(doctor.models(released.site)).text


def test_a_notice_pages_nobody_and_stays_closed(released):
    released.change(anchors={"ANCHOR_D": NEW_ANCHOR})
    desk = desk_with_model(released.site)
    desk.wait(1)
    desk.wait(3600)
    (shown,) = [alarm for alarm in desk.open if alarm.key == "notice:room"]
    assert shown.state == "raised"
    desk.act("close", shown, outcome="real")
    desk.wait(1)
    assert not notice(desk)


def test_the_model_answers_without_an_anchor_that_was_removed(released):
    released.change(anchors={"ANCHOR_B": {"zone": "Zone_B"}}, zones={"Zone_C": {"nodes": ["pi"]}})
    released.remove_anchor("ANCHOR_C")
    desk = desk_with_model(released.site)
    found = answers(desk, lambda readings: [reading for reading in readings if reading.anchor != "ANCHOR_C"])
    assert accuracy(found) > 0.7
    assert "without the anchor ANCHOR_C, which has gone" in notice(desk)


def test_a_board_that_replaces_another_in_its_place_changes_nothing(released):
    before = answers(desk_with_model(released.site))
    released.rewrite("ANCHOR_C", "ANCHOR_Z")
    released.change(anchors={"ANCHOR_Z": {"formerly": ["ANCHOR_C"], "offset_db": 8}})
    desk = desk_with_model(released.site)

    def by_the_weaker_board(readings):
        return [Reading("ANCHOR_Z", r.rssi_dbm - 8, 4) if r.anchor == "ANCHOR_C" else r for r in readings]

    assert answers(desk, by_the_weaker_board) == before
    assert not notice(desk)


def test_an_offset_decides_which_anchor_the_rule_takes_for_the_strongest(ward):
    ward.change(anchors={"ANCHOR_B": {"offset_db": -8}})
    desk = Desk(ward.site)
    (window,) = desk.row(1, 5, 1, {"A": -64, "B": -60})
    assert (window.zone, window.anchor, window.readings[1].rssi_dbm) == ("Zone_A", "ANCHOR_A", -68)
    assert desk.calls[0].room == "Bedroom 1"


def test_a_renamed_room_is_answered_by_its_new_name(released):
    before = answers(desk_with_model(released.site))
    released.rewrite("Dining room", "Restaurant")
    desk = desk_with_model(released.site)
    expected = [place.room.replace("Dining room", "Restaurant") for place, _ in before]
    assert [place.room for place, _ in answers(desk)] == expected
    assert "Restaurant" in expected
    assert not notice(desk)


def test_a_room_that_has_gone_is_never_the_answer(released):
    released.change(zones={"Zone_C": {"rooms": ["Bedroom 2"]}})
    desk = desk_with_model(released.site)
    assert {place.room for place, _ in answers(desk)} == set(released.site.layout.rooms)
    assert "Dining room, which has gone" in notice(desk)


def test_a_new_room_with_its_own_anchor_is_named_before_any_survey(released):
    released.change(
        zones={"Zone_C": {"rooms": ["Bedroom 2", "Dining room", "Annexe"]}},
        anchors={"ANCHOR_D": {"zone": "Zone_C", "room": "Annexe"}},
    )
    desk = desk_with_model(released.site)
    desk.rows(10, 1, 5, 1, {"D": -50, "C": -62, "B": -85})
    assert (desk.calls[0].room, desk.calls[0].runner_up) == ("Annexe", "Bedroom 2")
    assert "cannot name the new room Annexe" in notice(desk)


def node_examples(site, node="Zone_C"):
    task = get_task("room")
    with ZoneStore(site.store(node)) as store:
        examples = task.examples(task.load(store), Plan("room", site.layout, make_settings("room", {})))
    return examples.select(examples.trainable)


def test_a_room_keeps_its_survey_through_two_renames(surveyed):
    def dining(name):
        with Spool(surveyed.site) as spool:
            coverage = spool.coverage()[name]
        return coverage, (node_examples(surveyed.site).label == surveyed.site.layout.rooms.index(name)).sum()

    before = dining("Dining room")
    surveyed.rewrite("Dining room", "Restaurant")
    surveyed.site.remember_building()
    surveyed.rewrite("Restaurant", "Café")
    assert dining("Café") == before
    assert before[1] > 30


def test_moving_an_anchor_retires_only_its_own_old_signals(surveyed):
    before = node_examples(surveyed.site)
    surveyed.change(anchors={"ANCHOR_B": {"room": "Corridor"}})
    after = node_examples(surveyed.site)
    old, new = (examples.source.track[examples.index] for examples in (before, after))
    assert np.array_equal(after.label, before.label)
    assert np.array_equal(new[:, :, [0, 2]], old[:, :, [0, 2]])
    assert old[:, PACKETS, 1].any()
    assert not new[:, PACKETS, 1].any()
    assert new[:, DEAD, 1].all()


def test_kits_carry_what_has_changed_and_when(surveyed):
    surveyed.rewrite("Dining room", "Restaurant")
    surveyed.change(anchors={"ANCHOR_B": {"room": "Corridor"}})
    cli("provision", surveyed.root)
    layout = load_site(surveyed.root / "kits/node-Zone_A").layout
    assert layout.present_name("Dining room") == "Restaurant"
    assert layout.anchors[1].since_ms == pytest.approx(time.time() * 1000, abs=60_000)


def test_an_exported_survey_is_the_recording_that_was_played(surveyed, tmp_path):
    cli("labels", "export", tmp_path / "out", "--site", surveyed.root)
    exported = read_recording([tmp_path / "out"])
    assert exported.layout == RECORDING.layout
    for walk, played in zip(exported.walks, RECORDING.walks, strict=True):
        assert walk.labels == played.labels
        assert [(w.time_ms, w.status, set(w.readings)) for w in walk.windows] == [
            (w.time_ms, w.status, set(w.readings)) for w in played.windows
        ]
    assert (
        "already holds" in cli("labels", "export", tmp_path / "out", "--site", surveyed.root, ok=False).stderr
    )

from dataclasses import replace

import numpy as np
import pytest
from helpers import T0, cli, spool_windows

from gateway_bridge.delivery.label_import import import_labels
from gateway_bridge.location.rooms import Locator
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.readers.recording import read_recording
from mibes.tasks.radio.examples import as_dataset as radio_dataset
from mibes.tasks.radio.simulation.buildings import HOME, WARD
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks
from mibes.tasks.radio.tracks import DEAD, PACKETS
from mibes.tasks.room.decoding import Decoders
from mibes.tasks.room.scoring import answers
from mibes.zone_store.store import ZoneStore
from mibes_lab.federation.baselines import held_out_examples, logits_of, run_in_process

task = get_task("room")


def plan_for(layout, hold_out=None, **changes):
    return Plan("room", layout, make_settings("room", changes), hold_out=hold_out)


def test_features_from_the_zones_stores_equal_those_from_the_whole_recording(ward):
    recording = as_recording(simulate_walks(seed=5, walks=2, minutes=10, loss=0.6))
    walks, plan = recording.timeline(T0), plan_for(recording.layout)
    spool_windows(ward.site, [window for walk in walks for window in walk.windows])
    import_labels(ward.site, [label for walk in walks for label in walk.labels])
    whole = task.examples(radio_dataset(recording).whole, plan)
    for place, node in enumerate(plan.layout.nodes):
        with ZoneStore(ward.site.store(node)) as store:
            own = task.examples(task.load(store), plan)
        own, expected = own.select(own.trainable), whole.select(whole.trainable & (whole.node == place))
        assert len(own) > 100
        assert np.array_equal(own.label, expected.label)
        assert np.array_equal(task.unscaled(own, plan), task.unscaled(expected, plan))
        assert np.array_equal(own.source.came_from[own.index], expected.source.came_from[expected.index])


def test_features_look_only_backwards():
    seconds = simulate_walks(seed=5, walks=1, minutes=2)["walk-1"]
    short, full = (radio_dataset(as_recording({"w": part})) for part in (seconds[:50], seconds))
    early, both = (
        task.unscaled(task.examples(d.whole, plan_for(d.layout)), plan_for(d.layout)) for d in (short, full)
    )
    assert np.array_equal(early, both[: len(early)])


def test_the_answer_changes_only_for_a_clear_lead():
    decoder, rooms = Decoders(plan_for(WARD.layout, smoothing=1, margin=0.4)).new(), []
    for second_room in (0, 0.6, 0.69, 0.75, 0.4, 0.2):
        decoder.step(np.float32([1 - second_room, second_room]))
        rooms.append(decoder.room)
    assert rooms == [0, 0, 0, 1, 1, 0]


def test_the_answer_goes_next_door_sooner_than_across_the_building():
    plan = replace(plan_for(WARD.layout), facts={"neighbours": [[0, 1], [1, 2], [2, 3], [3, 4], [4, 5]]})

    def seconds_to_reach(room):
        decoder = Decoders(plan).new()
        for _ in range(30):
            decoder.step(np.eye(6)[0] + 0.01)
        seconds = 0
        while decoder.room != room and seconds < 20:
            decoder.step(np.eye(6)[room] + 0.2)
            seconds += 1
        return seconds

    assert seconds_to_reach(1) + 2 <= seconds_to_reach(5) < 10


def test_the_simulated_home_has_the_size_of_a_real_one(tmp_path):
    cli("simulate", tmp_path, "--home", "--minutes", 2)
    recording = read_recording([tmp_path])
    layout = recording.layout
    assert (len(HOME.rooms), len(layout.anchors), len(layout.zones), len(recording.walks)) == (36, 12, 4, 30)
    storeys = [{HOME.rooms[label.room].storey for label in walk.labels} for walk in recording.walks]
    assert {0, 1} in storeys


def test_a_whole_home_is_learned_and_survives_the_loss_of_an_anchor(data):
    dataset = task.read([data / "rooms/simulated-home"])
    plan = plan_for(dataset.layout, hold_out=(dataset.groups[-1],))
    state, examples = run_in_process(dataset.nodes, plan), held_out_examples(dataset, plan)

    def accuracy():
        return task.scoring.metrics(task.scoring.tally(examples, logits_of(state, examples), plan), plan)[
            "accuracy"
        ]

    whole = accuracy()
    examples.source.track[:, PACKETS, 0] = 0
    examples.source.track[:, DEAD, 0] = 1
    assert whole >= 0.86
    assert whole - 0.05 <= accuracy() < whole


def test_the_rule_that_is_scored_is_the_one_that_the_bridge_runs(ward):
    recording = as_recording(simulate_walks(seed=5, walks=1, minutes=10))
    plan = plan_for(recording.layout)
    examples = task.examples(radio_dataset(recording).whole, plan)
    scored = [plan.layout.rooms[room] for room in answers(examples, None, plan)[0]]
    locator = Locator(ward.site)
    windows = recording.walks[0].windows
    for window in windows:
        locator.add(window, window.time_ms / 1000)
        assert locator.place_of(window.tag).room == scored[(window.time_ms - windows[0].time_ms) // 1000]
    assert len(set(scored)) == 3


def test_a_real_house_is_learned_even_with_an_anchor_dead(data):
    dataset = task.read([data / "rooms/sphere-a", data / "rooms/sphere-dead-anchor"])
    plan = plan_for(dataset.layout, hold_out=tuple(dataset.groups[-2:]))
    state, examples = run_in_process(dataset.nodes, plan), held_out_examples(dataset, plan)
    alive, dead = (examples.select(examples.group == walk) for walk in plan.hold_out)
    assert task.scoring.metrics(task.scoring.tally(alive, None, plan), plan)["accuracy"] == pytest.approx(
        0.62, abs=0.01
    )
    assert (
        task.scoring.metrics(task.scoring.tally(alive, logits_of(state, alive), plan), plan)["accuracy"]
        > 0.96
    )
    assert (
        task.scoring.metrics(task.scoring.tally(dead, logits_of(state, dead), plan), plan)["accuracy"] > 0.7
    )

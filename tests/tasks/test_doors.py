"""The virtual door: its scores, its networks, and the bridge's live answers."""

import csv

import numpy as np
import pytest
from desk import Desk
from exits import INDOORS, exits_of
from helpers import T0, cli, spool_windows

from client_app.main import app
from gateway_bridge.delivery.label_import import import_labels
from gateway_bridge.location.doors import Doorways
from gateway_bridge.location.scoring import DoorScorer
from mibes.core.errors import MibesError
from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.release.released_model import Model
from mibes.learning.release.run_record import Run
from mibes.tasks.door import scoring as crossings
from mibes.tasks.door.dataset import DoorWalk, as_dataset
from mibes.tasks.radio.examples import Stretch
from mibes.tasks.radio.simulation.buildings import WARD_WITH_EXIT
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks, write_recording
from mibes.training.export import export_model
from mibes.training.network import Network
from mibes.zone_store.store import ZoneStore
from mibes_lab.federation.grid import InProcessGrid
from server_app.rounds import federate

task = get_task("door")
WALKS = simulate_walks(seed=4, walks=2, minutes=8, loss=0.4, floor=WARD_WITH_EXIT)
LOUNGE = {
    "lounge": {"room": "Lounge", "inside_anchor": "ANCHOR_B", "outside_anchor": "ANCHOR_C", "exit": True}
}
IN, OUT = {"B": -60, "C": -85}, {"B": -85, "C": -60}


@pytest.fixture
def exit_ward(ward):
    ward.change(
        zones={"Zone_B": {"rooms": ["Lounge", "Corridor", "Garden"]}},
        anchors={
            "EXIT_IN": {"zone": "Zone_B", "room": "Corridor"},
            "EXIT_OUT": {"zone": "Zone_B", "room": "Garden"},
        },
        doors={door.name: door.model_dump(exclude={"name"}) for door in WARD_WITH_EXIT.doors},
    )
    return ward


@pytest.mark.parametrize(
    ("answer", "found", "false", "delay_s"),
    [
        pytest.param("0000111111111111", 1, 0, 1, id="at-once"),
        pytest.param("0000000001111111", 1, 0, 6, id="at-the-limit"),
        pytest.param("0000000000111111", 0, 1, None, id="too-late"),
        pytest.param("0000101111111111", 1, 2, 1, id="flicker"),
        pytest.param("1111000000000000", 0, 1, None, id="the-wrong-way"),
    ],
)
def test_a_crossing_is_found_once_and_every_other_change_is_false(answer, found, false, delay_s):
    truth = np.array([*"0000111111111111"], int)
    examples = Examples(truth, np.arange(16), truth, *[truth] * 5)
    scores = task.scoring.metrics(crossings.tally_of(examples, np.array([*answer], int)), None)
    assert (scores["crossings_found"], scores["false_per_hour"], scores.get("delay_s")) == (
        found,
        false * 225,
        delay_s,
    )


@pytest.mark.parametrize(
    ("network", "parameters"),
    # A gate has 200 * (inputs + 200 + 2) of them, and the linear layer 402.
    [
        ("lstm", 4 * 200 * 204 + 402),
        ("gru", 3 * 200 * 204 + 402),
        ("hybrid", 4 * 200 * 204 + 3 * 200 * 402 + 402),
    ],
)
def test_the_papers_networks_have_200_units(network, parameters):
    assert (
        Network(Plan("door", WARD_WITH_EXIT.layout, make_settings("door", {"network": network}))).weights.size
        == parameters
    )


def test_the_hybrid_runs_without_torch_at_any_batch_size():
    network = Network(
        plan := Plan("door", WARD_WITH_EXIT.layout, make_settings("door", {"network": "hybrid"}))
    )
    model = Model(export_model(plan, network.weights, Run(plan={}, simulated=True)))
    for batch in (1, 7):
        inputs = np.random.default_rng(0).normal(size=(batch, 32)).astype(np.float32)
        assert model.score(inputs) == pytest.approx(network.score(inputs), abs=1e-5)


def test_the_bridge_crosses_where_predict_does_and_the_future_changes_nothing(
    exit_ward, door_model, tmp_path
):
    write_recording(tmp_path / "walks", WALKS)
    rows = list(csv.DictReader(cli("predict", door_model, "--data", tmp_path / "walks").stdout.splitlines()))
    doorways, recording = Doorways(exit_ward.site, {}), as_recording(WALKS)
    scorer = DoorScorer(exit_ward.site)
    scorer.use(Model(door_model))
    total = 0
    for walk in recording.walks:
        inside = np.array([row["inside"] for row in rows if row["walk"] == walk.name], int)
        live = [c for window in walk.windows for c in doorways.take_answers(scorer.score([window], 0), 0)]
        expected = [at for at in crossings.changes(inside) if at > 10]
        assert [(c.time_ms - walk.windows[0].time_ms) // 1000 for c in live] == pytest.approx(expected, abs=2)
        total += len(live)
    assert total >= 3


def test_a_doors_node_gets_its_windows_and_labels_wherever_the_tag_is(exit_ward):
    site, recording = exit_ward.site, as_recording(WALKS)
    walks = recording.timeline(T0)
    spool_windows(site, [window for walk in walks for window in walk.windows])
    import_labels(site, [label for walk in walks for label in walk.labels])
    plan = Plan("door", site.layout, make_settings("door", {}))

    def taught(records):
        examples = task.examples(records, plan)
        examples = examples.select(examples.trainable)
        return np.column_stack([task.inputs(examples, plan), examples.label])

    with ZoneStore(site.store("Zone_B")) as doors, ZoneStore(site.store("Zone_A")) as other:
        np.testing.assert_allclose(
            taught(task.load(doors)), taught([DoorWalk(Stretch.of_walk(w)) for w in walks]), atol=1e-5
        )
        assert not len(taught(task.load(other)))


def test_one_door_spreads_its_walks_and_several_are_a_client_each():
    recording = as_recording(WALKS)
    assert [len(held) for held in as_dataset(recording).nodes.values()] == [1, 1]
    second = recording.layout.doors[0].model_copy(update={"name": "b", "inside_anchor": "ANCHOR_C"})
    layout = recording.layout.model_copy(update={"doors": (*recording.layout.doors, second)})
    dataset, plan = (
        as_dataset(type(recording)(layout, recording.walks, True)),
        Plan("door", layout, make_settings("door", {})),
    )
    flags = {
        node: set(task.inputs(task.examples(held, plan), plan)[:, -1]) for node, held in dataset.nodes.items()
    }
    assert flags == {"Zone_B": {0}, "Zone_C": {1}}


@pytest.mark.parametrize(
    ("at_risk", "is_exit", "alarms"), [(True, True, 1), (True, False, 0), (False, True, 0)]
)
def test_only_a_tag_at_risk_leaving_by_an_exit_alarms_even_across_a_restart(ward, at_risk, is_exit, alarms):
    ward.change(doors={"lounge": LOUNGE["lounge"] | {"exit": is_exit}}, tags={"1": {"at_risk": at_risk}})
    desk = Desk(ward.site)
    desk.rows(5, heard=OUT)
    desk.rows(6, heard=IN)
    assert (desk.calls, desk.engine.occupancy(desk.now)["lounge"]["inside"]) == ([], [1])
    desk.restart()
    desk.rows(12, heard=OUT)
    assert [(alarm.kind, alarm.room) for alarm in desk.calls] == [("door", "Bedroom 2")] * alarms
    assert desk.engine.occupancy(desk.now)["lounge"]["occupancy"] == 0


@pytest.mark.parametrize("heard", [{"C": -58}, {"B": -58, "C": -58}], ids=["lost packets", "in the doorway"])
def test_a_few_lost_packets_or_standing_in_the_doorway_is_no_exit(ward, heard):
    ward.change(doors=LOUNGE, tags={"1": {"at_risk": True}})
    desk = Desk(ward.site)
    desk.rows(5, heard=IN)
    desk.rows(9 if len(heard) == 1 else 300, heard=heard)
    assert desk.calls == []
    desk.rows(6, heard=OUT)
    assert [alarm.kind for alarm in desk.calls] == ["door"]


@pytest.mark.parametrize("seconds_in_range", [4, 6, 9, 13])
def test_someone_who_is_soon_out_of_every_anchors_range_has_still_left(ward, seconds_in_range):
    ward.change(doors=LOUNGE, tags={"1": {"at_risk": True}})
    desk = Desk(ward.site)
    desk.rows(5, heard=IN)
    for rssi in np.linspace(-60, -98, seconds_in_range):
        desk.row(heard={"C": round(rssi)})
    desk.wait(1)
    desk.wait(8)
    assert desk.calls == []
    desk.wait(2)
    assert [alarm.kind for alarm in desk.calls] == ["door"]
    desk.restart()
    desk.rows(20, heard=OUT)
    assert desk.count("raised", "door") == 1


@pytest.mark.parametrize("last_heard", [IN, {"A": -60}], ids=["at the door", "elsewhere"])
def test_a_tag_that_turns_back_and_then_falls_silent_has_not_left(ward, last_heard):
    ward.change(doors=LOUNGE, tags={"1": {"at_risk": True}})
    desk = Desk(ward.site)
    desk.rows(5, heard=IN)
    desk.rows(5, heard={"C": -60})
    desk.rows(10, heard=last_heard)
    desk.wait(1)
    desk.wait(30)
    assert desk.calls == []


def test_silence_is_no_exit_and_a_model_of_other_doors_leaves_the_rule(ward, door_model):
    ward.change(doors=LOUNGE, tags={"1": {"at_risk": True}})
    desk = Desk(ward.site)
    desk.door_scorer.use(Model(door_model))
    desk.rows(5, heard=IN)
    desk.rows(30, heard={"A": -60})
    assert (desk.calls, "model:door" in desk.faults) == ([], True)
    desk.wait(100)
    assert desk.engine.occupancy(desk.now)["lounge"]["occupancy"] == 0


def test_with_no_model_nobody_leaves_from_the_lounge_and_real_exits_are_caught():
    assert [exits_of(tag, 0.5, 3, INDOORS) for tag in range(1, 5)] == [([], [])] * 4
    went, said = exits_of(1, 1.5, 3, None)
    assert len(went) > 3
    assert said == pytest.approx(np.add(went, 6), abs=10)


def test_an_exit_that_cannot_be_watched_is_a_fault(ward):
    ward.change(doors=LOUNGE)
    desk = Desk(ward.site)

    def causes():
        return [alarm.text for alarm in desk.open if "is not watched" in alarm.text]

    desk.paper(1, "B", -60, "", 0)
    desk.wait(2)
    assert "only the strongest anchor" in causes()[0]
    for anchors, expected in (
        ("ABC", []),
        ("AB", ["The lounge exit is not watched: its anchor ANCHOR_C is not working."]),
    ):
        for _ in range(70):
            desk.beat(anchors)
            desk.row(heard={"A": -60})
        assert causes() == expected


def test_a_door_must_name_known_anchors(ward):
    with pytest.raises(MibesError, match=r"doors\.lounge: unknown anchor 'X'"):
        ward.change(doors={"lounge": LOUNGE["lounge"] | {"inside_anchor": "X"}})


def test_a_live_run_scores_a_model_in_use_that_was_trained_from_files(exit_ward, door_model):
    site, walks = exit_ward.site, as_recording(WALKS).timeline(T0)
    spool_windows(site, [window for walk in walks for window in walk.windows])
    import_labels(site, [label for walk in walks for label in walk.labels])
    grid = InProcessGrid(app, {node: {"store": str(site.store(node))} for node in site.layout.nodes})
    plan = Plan("door", site.layout, make_settings("door", {"rounds": 1, "steps": 5}), hold_out=("walk-2",))
    run = federate(
        grid, plan, site.layout.nodes, Run(plan={}, simulated=True), rivals={"in-use": Model(door_model)}
    ).run
    assert list(run.rounds[0].nodes) == ["Zone_B"]
    assert run.in_use["crossings"] == run.metrics["crossings"] > 0

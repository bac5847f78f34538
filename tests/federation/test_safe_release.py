from dataclasses import replace

import numpy as np
import pytest
from helpers import cli
from hypothesis import given
from hypothesis import strategies as st
from tapped import Tapped, metric, train, weights

from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.run_record import Run
from server_app.checkpoints import read_checkpoint, write_checkpoint
from server_app.releases import Releases
from server_app.rounds import federate
from strategies import outlier_limits as bounding
from strategies.weighting import Counts, Weighting, node_weights


@pytest.fixture(scope="module")
def rooms(recording):
    return get_task("room").read([recording])


def test_the_bounds_leave_the_worked_example_alone():
    counts = [Counts("A", 2000, 100), Counts("B", 900, 360), Counts("C", 300, 270)]
    bounded = bounding.bounded_weights(
        node_weights(bounding.bounded_counts(counts), Weighting.SEVERITY, beta=0.7)
    )
    assert bounded == pytest.approx([0.179, 0.293, 0.529], abs=5e-4)


@given(st.lists(st.floats(0, 1e9), min_size=3, max_size=40).filter(lambda raw: sum(raw) > 1))
def test_bounded_weights_are_shares_within_the_bound(raw):
    bounded = bounding.bounded_weights(np.array(raw) / sum(raw))
    assert bounded.sum() == pytest.approx(1)
    assert 0 <= bounded.min() <= bounded.max() <= min(0.75, 10 / len(raw)) + 1e-9


def test_one_nodes_absurd_moments_are_dropped():
    honest = [[100.0], [-7000.0], [2500.0]]
    assert bounding.bounded_moments(np.array([honest, honest, [[1e9], [1e20], [1e30]]])).tolist() == [
        honest,
        honest,
        [[0]] * 3,
    ]


@pytest.mark.parametrize("bounds", [True, False])
def test_one_node_with_huge_updates_and_absurd_counts_cannot_wreck_the_model(rooms, bounds):
    noise = np.random.default_rng(0)

    def lie(name, reply):
        if name == "ANCHOR_C" and "model" in reply.content:
            weights(lambda w: np.float32(w + noise.normal(0, 50, w.shape)))(reply.content)
            for key in ("num-examples", "num-severe"):
                metric(key, 10**9)(reply.content)

    state, _ = train(rooms, lie, hold_out=("walk-4",), rounds=4, steps=100, bounds=bounds)
    recall = np.diag(state.run.confusion) / np.sum(state.run.confusion, axis=1)
    honest_rooms = [rooms.layout.rooms.index(room) for room in ("Bedroom 1", "Bathroom", "Lounge")]
    assert (recall[honest_rooms].mean() > 0.85) == bounds
    assert ("ANCHOR_C" in state.run.rounds[-1].bounded) == bounds


def test_a_resumed_run_ends_with_the_same_model(rooms, tmp_path):
    plan = Plan(
        "room", rooms.layout, make_settings("room", {"rounds": 4, "steps": 10, "momentum": 0.3}), hold_out=()
    )

    def run(**options):
        return federate(
            Tapped(rooms, lambda *_: None), plan, rooms.layout.nodes, Run(plan={}, simulated=True), **options
        )

    whole = run(on_round=lambda state: write_checkpoint(tmp_path / str(len(state.run.rounds)), state))
    for number in (2, 4):
        assert np.array_equal(run(resume=read_checkpoint(tmp_path / str(number))).weights, whole.weights)


def test_the_nodes_score_the_model_in_use_and_a_worse_one_is_not_released(rooms, room_model, ward):
    releases = Releases(ward.site, "room")
    releases.add(room_model.read_bytes())
    plan = Plan("room", rooms.layout, make_settings("room", {"rounds": 3, "steps": 60}), hold_out=("walk-4",))
    run = Run(plan={}, simulated=True)
    federate(Tapped(rooms, lambda *_: None), plan, rooms.layout.nodes, run, in_use=releases.rival(plan))
    assert run.rule["accuracy"] < run.metrics["accuracy"] < run.in_use["accuracy"]
    assert "and the model in use" in releases.consider(b"new", run)
    assert releases.rival(replace(plan, layout=plan.layout.model_copy(update={"rooms": ("Attic",)}))) is None


@pytest.mark.parametrize(
    ("ours", "rule", "decision"),
    [
        ({}, {}, "too little from any validation walk"),
        ({"accuracy": 0.6}, {"accuracy": 0.6}, "and the rule"),
        ({"accuracy": 0.7}, {"accuracy": 0.6}, "version 1"),
    ],
)
def test_a_first_model_must_beat_the_rule(ward, room_model, ours, rule, decision):
    releases = Releases(ward.site, "room")
    assert decision in releases.consider(
        room_model.read_bytes(), Run(plan={}, simulated=True, metrics=ours, rule=rule)
    )
    assert (releases.in_use() is not None) == (decision == "version 1")


def test_models_are_listed_and_rolled_back(ward, room_model):
    releases = Releases(ward.site, "room")
    cli("models", "add", room_model, "--site", ward.root)
    releases.add(room_model.read_bytes().replace(b"ANCHOR_C", b"anchor_c"))
    assert [line.endswith("IN USE") for line in cli("models", "--site", ward.root).stdout.splitlines()] == [
        False,
        True,
    ]
    for options, expected in (((), 1), ((), None), (("--to", 2), 2)):
        cli("models", "--site", ward.root, "rollback", "room", *options)
        assert releases.in_use() == expected

from dataclasses import replace

import numpy as np
import pytest
from helpers import cli
from hypothesis import given
from hypothesis import strategies as st
from tapped import Tapped, count, is_training, move, train

from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.release.released_model import Model
from mibes.learning.release.releases import Releases
from mibes.learning.release.run_record import Run
from mibes.learning.splits import is_validation_group
from mibes.training.export import export_model
from mibes_lab.reports.run_report import Result
from server_app.checkpoints import read_checkpoint, write_checkpoint
from server_app.main import site_plan
from server_app.release_check import ReleaseCheck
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


@pytest.mark.parametrize("bounds", [True, False])
def test_one_node_with_huge_updates_and_absurd_counts_cannot_wreck_the_model(rooms, bounds):
    noise = np.random.default_rng(0)

    def lie(name, reply):
        if name == "Zone_C" and is_training(reply):
            move(lambda w: np.float32(w + noise.normal(0, 50, w.shape)))(reply.content)
            for key in ("num-examples", "num-severe"):
                count(key, 10**9)(reply.content)

    state, _ = train(rooms, lie, hold_out=("walk-4",), network="mlp", rounds=4, steps=100, bounds=bounds)
    recall = np.diag(state.run.confusion) / np.sum(state.run.confusion, axis=1)
    honest_rooms = [rooms.layout.rooms.index(room) for room in ("Bedroom 1", "Bathroom", "Lounge")]
    assert (recall[honest_rooms].mean() > 0.85) == bounds
    assert ("Zone_C" in state.run.rounds[-1].refused) == bounds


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


def consider(rooms, site, meddle=lambda name, reply: None, **changes):
    """Train as a site's server does, and return its decision."""
    check = ReleaseCheck(Releases(site, "room"), site.layout)
    state, _ = train(rooms, meddle, hold_out=("walk-4",), rivals=check.rivals(), **changes)
    return check.consider(export_model(state.plan, state.weights, state.run), state.plan, state.run)


def test_a_model_that_is_worse_than_the_one_in_use_is_not_released(rooms, room_model, ward):
    Releases(ward.site, "room").add(room_model.read_bytes())
    assert "and the model in use" in consider(rooms, ward.site, network="mlp", rounds=3, steps=60)


def test_a_release_needs_a_quorum_of_scores_and_names_who_was_missing(rooms, ward):
    def lose_two_closing_replies(name, reply):
        return name == "Zone_A" or reply.metadata.message_type != "evaluate"

    decision = consider(rooms, ward.site, lose_two_closing_replies)
    assert "needs the scores of 2 nodes, and Zone_B did not answer in time; Zone_C did not" in decision
    assert Releases(ward.site, "room").in_use() is None


def test_a_report_names_a_node_whose_scores_are_missing(rooms):
    state, _ = train(
        rooms,
        lambda name, reply: name != "Zone_B" or reply.metadata.message_type != "evaluate",
        hold_out=("walk-4",),
    )
    notes = " ".join(Result.of_live_run(state.run).notes)
    assert "The scores were counted without every node: Zone_B did not answer in time." in notes
    assert "for the start that was solved from their sums" in notes


def test_a_model_that_was_rolled_back_stays_out_until_a_person_says_otherwise(rooms, ward):
    releases = Releases(ward.site, "room")
    assert consider(rooms, ward.site) == "Released as version 1."
    releases.roll_back()
    for seed in (42, 1):
        assert "was rolled back" in consider(rooms, ward.site, seed=seed)
    assert releases.in_use() is None
    releases.roll_back(to=1)
    assert (releases.in_use(), releases.rolled_back()) == (1, [])


def test_a_model_that_lacks_the_rooms_of_an_absent_node_is_not_released(rooms, room_model, ward):
    Releases(ward.site, "room").add(room_model.read_bytes())
    assert "solved and scored without Zone_C" in consider(
        rooms, ward.site, lambda name, reply: name != "Zone_C"
    )
    unsurveyed = {
        node: [
            replace(
                part, labels=[label._replace(room=label.room.replace("Lounge", "?")) for label in part.labels]
            )
            for part in held
        ]
        for node, held in rooms.nodes.items()
    }
    assert "no examples of Lounge" in consider(replace(rooms, nodes=unsurveyed), ward.site)


def test_the_standing_validation_groups_are_not_trained_on_when_others_are_held_out(rooms, ward):
    config = {"task": "room", "settings": "", "rounds": 0, "hold-out": '"walk-1"'}
    plan = site_plan(ward.site, config)
    examples = get_task("room").examples(rooms.whole, plan)
    standing = next(
        name for name in (f"survey-{number}" for number in range(99)) if is_validation_group(name)
    )
    examples = replace(examples, group=np.where(examples.group == "walk-2", standing, examples.group))
    trained_on = set(examples.group[get_task("room").divide(examples, plan).training])
    assert trained_on
    assert not trained_on & {"walk-1", standing}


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
    run = Run(plan={}, simulated=True, metrics=ours, rule=rule, scored_by=["Zone_A"])
    model = Model(room_model)
    assert decision in ReleaseCheck(releases, ward.site.layout).consider(model.contents, model.plan, run)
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

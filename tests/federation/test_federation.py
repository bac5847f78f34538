"""The real strategies and ClientApp, on the in-process grid."""

import json
from dataclasses import replace

import numpy as np
import pytest
from flwr.app import Array, ConfigRecord
from tapped import metric, train, weights

from client_app.main import holding
from mibes.core.errors import MibesError
from mibes.learning.lookup import get_task
from mibes.learning.splits import is_validation_group
from mibes.tasks.radio.examples import as_dataset as radio_dataset
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks, write_gateway_log

TAGS = (40321, 40322, 51007)


@pytest.fixture(scope="module")
def walks():
    simulated = simulate_walks(seed=3, walks=3, minutes=6)
    return {
        f"walk-of-{tag}": [s._replace(tag=tag) for s in walk]
        for tag, walk in zip(TAGS, simulated.values(), strict=True)
    }


@pytest.fixture(scope="module")
def rooms(walks):
    return radio_dataset(as_recording(walks))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        pytest.param(weights(lambda w: np.append(w[1:], np.nan)), "NaN", id="nan"),
        pytest.param(weights(lambda w: w[1:]), "wrong shape", id="shape"),
        pytest.param(weights(lambda w: w + 1e30), "beyond", id="huge"),
        pytest.param(metric("num-examples", 0), "impossible counts", id="no-examples"),
        pytest.param(metric("num-examples", 10**12), "impossible counts", id="too-many"),
        pytest.param(metric("num-severe", 10**6), "impossible counts", id="more-severe-than-all"),
        pytest.param(metric("num-severe", -1), "impossible counts", id="negative"),
        pytest.param(lambda content: content.pop("model"), "no readable model", id="missing"),
    ],
)
def test_a_bad_update_is_refused_by_name_and_the_others_carry_on(rooms, spoil, reason):
    state, _ = train(
        rooms,
        lambda name, reply: spoil(reply.content) if name == "Zone_B" and "model" in reply.content else None,
    )
    for done in state.run.rounds:
        assert reason in done.refused["Zone_B"]
        assert list(done.nodes) == ["Zone_A", "Zone_C"]
    assert np.isfinite(state.weights).all()


def test_a_round_below_quorum_leaves_the_model_alone(rooms):
    seen = []

    def lose_two_in_round_two(name, reply):
        seen.append(name)
        return name == "Zone_A" or seen.count(name) != 2

    state, _ = train(rooms, lose_two_in_round_two, strategy="fedavg")
    assert [done.counted for done in state.run.rounds] == [True, False]
    assert state.run.rounds[1].absent == dict.fromkeys(["Zone_B", "Zone_C"], "did not answer in time")
    assert np.array_equal(state.weights, train(rooms, strategy="fedavg", rounds=1)[0].weights)


def test_a_run_with_no_valid_round_fails(rooms):
    with pytest.raises(MibesError, match=r"No round had its quorum.*Zone_B did not answer"):
        train(rooms, lambda name, reply: name == "Zone_A")


def test_a_node_cannot_claim_another_zone(rooms):
    def claim(name, reply):
        reply.content["config"] = ConfigRecord({"node": "Zone_A.spare", "zone": "Zone_A"})

    assert np.array_equal(train(rooms, claim)[0].weights, train(rooms)[0].weights)


def test_a_zone_with_no_data_rests_and_one_with_one_class_trains(rooms):
    one_room = [
        replace(s, labels=[label for label in s.labels if label.room == "Lounge"])
        for s in rooms.nodes["Zone_B"]
    ]
    done = train(replace(rooms, nodes=rooms.nodes | {"Zone_A": [], "Zone_B": one_room}))[0].run.rounds[-1]
    assert list(done.nodes) == ["Zone_B", "Zone_C"]
    assert "no labelled records" in done.resting["Zone_A"]


def test_rooms_are_not_learned_from_seven_column_rows(rooms):
    def bare(stretch):
        return replace(
            stretch, windows=[(window._replace(readings=()), own) for window, own in stretch.windows]
        )

    with pytest.raises(MibesError, match="only seven-column rows"):
        train(replace(rooms, nodes={node: list(map(bare, held)) for node, held in rooms.nodes.items()}))


def test_each_node_gets_one_message_a_round_and_one_to_close(rooms):
    state, grid = train(rooms, strategy="fedprox", rounds=3, hold_out=("walk-of-51007",))
    assert [message.metadata.message_type for message in grid.sent] == ["train"] * 9 + ["evaluate"] * 3
    assert all(
        "accuracy" in done.metrics and done.bytes_up > 3 * state.weights.nbytes for done in state.run.rounds
    )


def test_held_out_walks_have_no_effect_on_the_model(rooms, walks):
    others = radio_dataset(as_recording({name: walks[name] for name in rooms.groups[:2]}))
    assert np.array_equal(train(rooms, hold_out=(rooms.groups[2],))[0].weights, train(others)[0].weights)


def test_about_one_group_in_five_is_set_aside_for_good():
    assert sum(is_validation_group(f"walk-{number}") for number in range(2000)) == pytest.approx(400, abs=50)


def test_the_four_strategies_give_four_models(rooms):
    models = [
        train(rooms, strategy=name)[0].weights.tobytes()
        for name in ("fedavg", "fedprox", "hier-fl", "sa-hfl")
    ]
    assert len(set(models)) == 4


@pytest.mark.parametrize("task", ["room", "status"])
def test_no_message_to_the_server_holds_a_row_or_a_tag_id(task, rooms, walks, tmp_path):
    write_gateway_log(tmp_path / "log.csv", walks)
    dataset = rooms if task == "room" else get_task("status").read([tmp_path / "log.csv"])
    changes = {"inputs": "paper"} if task == "status" else {}
    state, grid = train(dataset, task=task, hold_out=tuple(dataset.groups[-1:]), **changes)
    tally = (get_task(task).scoring.size(state.plan),)
    # Every shape follows from the plan, so nothing can grow with the number of rows.
    allowed = {
        ("model", "weights"): state.weights.shape,
        ("scores", "model"): tally,
        ("scores", "rule"): tally,
        ("moments", "classes"): (len(get_task(task).classes(state.plan)),),
        ("moments", "values"): (3, 4),
        **{("metrics", key): () for key in ("num-examples", "num-severe", "loss")},
    }
    assert len(grid.replies) == 3 * (1 + 2 + 1)
    for reply in grid.replies:
        for name, record in reply.content.items():
            for key, value in record.items():
                numbers = value.numpy() if isinstance(value, Array) else np.array(value)
                assert numbers.shape == allowed[name, key]
                assert not np.isin(numbers, TAGS).any()


def test_an_exceptions_text_stays_on_the_node(rooms):
    def source(context, plan):
        if context.node_config["name"] == "Zone_C":
            raise ValueError("tag 40321 in Bathroom")
        return holding(rooms.nodes[context.node_config["name"]], plan)

    state, grid = train(rooms, source=source)
    assert {reply.error.reason for reply in grid.replies if reply.has_error()} == {"see this node's log"}
    assert "40321" not in json.dumps(state.run.model_dump()["rounds"][0]["refused"])

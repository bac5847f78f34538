"""The real strategies and ClientApp, on the in-process grid."""

import json
from dataclasses import replace

import numpy as np
import pytest
from flwr.app import Array, ConfigRecord
from tapped import Tapped, count, is_training, move, train

from client_app.work import holding
from mibes.core.errors import MibesError
from mibes.learning.lookup import get_task
from mibes.learning.scoring import softmax
from mibes.learning.splits import is_validation_group
from mibes.tasks.radio.examples import as_dataset as radio_dataset
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks, write_gateway_log
from mibes_lab.federation.baselines import logits_of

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
        pytest.param(move(lambda w: np.append(w[1:], np.nan)), "NaN", id="nan"),
        pytest.param(move(lambda w: w[1:]), "wrong shape", id="shape"),
        pytest.param(move(lambda w: w + 1e30), "beyond", id="huge"),
        pytest.param(move(lambda w: w + 1000), "longer than a node may make", id="far"),
        pytest.param(count("num-examples", 0), "impossible counts", id="no-examples"),
        pytest.param(count("num-examples", 10**12), "impossible counts", id="too-many"),
        pytest.param(count("num-severe", 10**6), "impossible counts", id="more-severe-than-all"),
        pytest.param(count("num-severe", -1), "impossible counts", id="negative"),
        pytest.param(lambda content: content["sums"].pop("move"), "no readable move", id="missing"),
    ],
)
def test_a_bad_update_is_refused_by_name_and_the_others_carry_on(rooms, spoil, reason):
    state, _ = train(
        rooms,
        lambda name, reply: spoil(reply.content) if name == "Zone_B" and is_training(reply) else None,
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
    twice = replace(dataset, nodes={node: held + held for node, held in dataset.nodes.items()})
    _, larger = train(twice, task=task, hold_out=tuple(dataset.groups[-1:]), **changes)
    assert len(grid.replies) == 3 * (len(state.run.rounds) + 2 + (task == "room"))
    for reply, from_twice_the_rows in zip(grid.replies, larger.replies, strict=True):
        for name, record in reply.content.items():
            for key, value in record.items():
                assert _numbers(value).shape == _numbers(from_twice_the_rows.content[name][key]).shape
                assert not np.isin(_numbers(value), TAGS).any()


def _numbers(value):
    return value.numpy() if isinstance(value, Array) else np.array(value)


def test_the_start_from_the_nodes_sums_is_the_one_that_pooling_would_give(rooms):
    clean = {"most_loss": 0, "short_share": 0, "dead_share": 0, "offset_db": 0, "learning_rate": 1e-12}
    one_node = rooms.layout.model_copy(
        update={
            "anchors": tuple(anchor.model_copy(update={"node": "All"}) for anchor in rooms.layout.anchors)
        }
    )
    pooled = replace(rooms, layout=one_node, nodes={"All": rooms.whole})
    federated, together = (train(dataset, **clean)[0] for dataset in (rooms, pooled))
    assert federated.plan.facts == together.plan.facts
    examples = get_task("room").examples(rooms.whole, federated.plan)
    ours, theirs = (softmax(logits_of(state, examples)[:, :-2]) for state in (federated, together))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize("masked", [False, True])
def test_the_start_waits_for_a_node_that_has_just_restarted(rooms, monkeypatch, masked):
    """Flower lists such a node as connected, then as away, and only then lets it back in."""
    usual, _ = train(rooms, masked=masked)
    is_dead = True
    looks_while_away = 0
    all_nodes = Tapped.get_nodes

    def connected(grid):
        nonlocal looks_while_away
        looks_while_away -= 1
        return [node for node in all_nodes(grid) if node.name != "Zone_C" or looks_while_away < 0]

    def lose_the_first_answer(name, reply):
        nonlocal is_dead, looks_while_away
        if name != "Zone_C" or not is_dead:
            return True
        is_dead = False
        looks_while_away = 4
        return False

    monkeypatch.setattr(Tapped, "get_nodes", connected)
    state, _ = train(rooms, lose_the_first_answer, masked=masked, join_timeout_s=30)
    assert not is_dead
    assert state.run.start.absent == {}
    np.testing.assert_allclose(state.weights, usual.weights, atol=1e-4)


def test_the_start_finds_that_every_room_opens_onto_the_corridor(rooms):
    plan = train(rooms)[0].plan
    pairs = [{plan.layout.rooms[place] for place in pair} for pair in plan.facts["neighbours"]]
    assert all({"Corridor", room} in pairs for room in plan.layout.rooms if room != "Corridor")
    assert {"Bedroom 1", "Dining room"} not in pairs


def test_a_node_withholds_its_own_nan(rooms):
    def source(context, plan):
        held = holding(rooms.nodes[context.node_config["name"]], plan)
        if context.node_config["name"] == "Zone_C":
            held.examples.source.track[:] = np.nan
        return held

    state, _ = train(rooms, source=source, network="mlp")
    assert "withheld its answer, which had NaN" in state.run.rounds[0].refused["Zone_C"]


def test_an_exceptions_text_stays_on_the_node(rooms):
    def source(context, plan):
        if context.node_config["name"] == "Zone_C":
            raise ValueError("tag 40321 in Bathroom")
        return holding(rooms.nodes[context.node_config["name"]], plan)

    state, grid = train(rooms, source=source)
    assert {reply.error.reason for reply in grid.replies if reply.has_error()} == {"see this node's log"}
    assert "40321" not in json.dumps(state.run.model_dump()["rounds"][0]["refused"])

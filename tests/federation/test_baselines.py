"""FedAdam, SCAFFOLD and fine-tuning. Expected values are worked out by hand, in the comments."""

from dataclasses import replace

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp import strategy as flowers
from tapped import is_training, train

from client_app.control import Control
from client_app.memory import MemoryInProcess
from mibes.learning.lookup import get_task
from mibes.learning.simulator import SimulationOptions, get_simulator
from mibes.training.network import Network
from mibes_lab.federation.baselines import fine_tuned
from strategies.rules import FedAdam
from strategies.server_step import next_control
from strategies.weighting import Counts, Weighting, node_weights


@pytest.fixture(scope="module")
def stays(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "stays.csv"
    get_simulator("table").write(path, SimulationOptions(people=600))
    return get_task("table").read([path])


def test_fedadam_by_hand():
    rule, memory = FedAdam(rate=0.1), {}
    # The mean is 0.1 and the square 0.01. The rate is 0.1 * sqrt(1 - 0.99^2) / (1 - 0.9^2) = 0.0742460.
    first = rule.step(np.zeros(1), np.ones(1), memory, 1)
    assert first == pytest.approx(0.0742460 * 0.1 / 0.101)
    # The mean is 0.09 - 0.2 and the square 0.0099 + 0.04. The rate is 0.1 * sqrt(0.029701) / 0.271 = 0.0635940.
    second = rule.step(first, np.full(1, -2.0), memory, 2)
    assert second - first == pytest.approx(0.0635940 * -0.11 / (0.0499**0.5 + 0.001), rel=1e-5)


def test_fedadam_follows_flowers_own():
    def reply(weights, examples):
        arrays = ArrayRecord({"w": Array(weights)})
        content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": examples})})
        return Message(content, metadata=Metadata(1, "1", 1, 1, "", "", 0, 60, "train"))

    rng = np.random.default_rng(0)
    ours = theirs = rng.normal(size=20)
    rule, memory = FedAdam(rate=0.1), {}
    flower = flowers.FedAdam(eta=0.1, fraction_train=0.0)
    for server_round in range(1, 8):
        moves = rng.normal(size=(2, 20))
        flower.configure_train(server_round, ArrayRecord({"w": Array(theirs)}), ConfigRecord(), None)
        replies = [reply(theirs + moves[0], 30), reply(theirs + moves[1], 10)]
        theirs = flower.aggregate_train(server_round, replies)[0]["w"].numpy()
        ours = rule.step(ours, [0.75, 0.25] @ moves, memory, server_round)
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_scaffold_by_hand():
    """Two equal nodes that, left alone, move by +4 and by -2 at a rate of 1."""
    memories = MemoryInProcess(), MemoryInProcess()
    shared = np.zeros(1)
    all_moves = []
    for server_round, rate in enumerate((1.0, 0.5, 0.5), start=1):
        moves = []
        for memory, pull in zip(memories, (4, -2), strict=True):
            control = Control(memory, "table", 7, server_round - 1, shared.astype(np.float32))
            moves.append(pull * rate + control.correction(rate))
            control.offer(moves[-1], rate, server_round)
        shared = next_control(shared, np.mean(moves, axis=0), rate, present_share=1)
        all_moves.append(np.concatenate(moves).tolist())
    # The shared variate is then 1. The corrections are (1 - 4) / 2 and (1 + 2) / 2, so both make the mean move.
    assert all_moves == [[4, -2], [0.5, 0.5], [0.5, 0.5]]


def test_a_move_that_was_lost_leaves_a_nodes_variate_as_it_was():
    memory = MemoryInProcess()
    shared = np.ones(1, np.float32)
    Control(memory, "table", 7, 0, shared).offer(np.full(1, 5, np.float32), 1.0, server_round=1)
    assert Control(memory, "table", 7, 0, shared).correction(1.0) == 1
    assert Control(memory, "table", 7, 1, shared).correction(1.0) == 1 - 4
    # With half of the examples present, the shared one goes half way from 1 to 3.
    assert next_control(np.ones(1), np.full(1, 3.0), 1.0, present_share=0.5) == 2


def test_scaffold_starts_as_fedavg_and_then_draws_the_nodes_together(stays):
    def spreads(strategy):
        moves = []

        def keep(_, reply):
            if is_training(reply):
                moves.append(reply.content["sums"]["move"].numpy())

        train(stays, keep, task="table", strategy=strategy, network="linear", learning_rate=0.01, batch=600)
        return np.reshape(moves, (2, len(stays.nodes), -1)).std(axis=1).mean(axis=1)

    plain, corrected = spreads("fedavg"), spreads("scaffold")
    assert corrected[0] == plain[0]
    assert corrected[1] < plain[1] / 2


def test_fine_tuning_by_hand(stays):
    """AdamW's first step moves each weight by the learning rate, against the sign of its gradient."""
    task = get_task("table")
    state, _ = train(stays, task="table", network="linear")
    plan = state.plan.with_settings(steps=1, batch=4096, learning_rate=0.04, weight_decay=0.0)
    examples = task.examples(stays.nodes["West"], plan)
    inputs = task.inputs(examples, plan)
    errors = 1 / (1 + np.exp(-Network(plan, state.weights).score(inputs)[:, 0])) - examples.label
    gradient = np.append(errors @ inputs, errors.sum())
    tuned = fine_tuned(replace(state, plan=plan), examples)
    assert tuned.weights - state.weights == pytest.approx(-0.04 / 4 * np.sign(gradient), abs=1e-4)


def test_normalised_severity_by_hand():
    counts = [Counts("A", 900, 9), Counts("B", 100, 3)]
    # The severe shares 0.01 and 0.03 become 0.25 and 0.75, so the weights are 0.175 + 0.27 and 0.525 + 0.03.
    assert node_weights(counts, Weighting.SEVERITY, beta=0.7, normalised=True) == pytest.approx(
        [0.445, 0.555]
    )

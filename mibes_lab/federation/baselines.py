"""The ways of training that every figure compares: federated, each node alone, and all data pooled.

All three are the same federation on the in-process grid. They differ in who holds which records.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from client_app.main import make_app
from client_app.work import Holding, holding
from mibes.learning import splits
from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task
from mibes.learning.plan import Plan
from mibes.learning.privacy.private_runs import FEWEST_AT_A_NODE
from mibes.learning.release.run_record import Run
from mibes.learning.task import NO_RECORDS, Dataset
from mibes.training.local_round import train_locally
from mibes.training.network import Network
from mibes_lab.federation.grid import InProcessGrid, Mishaps
from server_app.rounds import State, federate

Shares = Mapping[str, Examples]  # by node

SURELY_ENOUGH = 3 * FEWEST_AT_A_NODE  # groups, for a node whose count of them has noise in it
FINE_TUNING_RATE = 0.25  # of the first round's
TURN = 300  # examples that one node answers in a row


def run_in_process(
    holdings: Mapping[str, Any],
    plan: Plan[Any],
    run: Run | None = None,
    on_round: Callable[[State], None] = lambda state: None,
) -> State:
    """A federation of nodes that hold the records in `holdings`."""
    held = {name: holding(records, plan) for name, records in holdings.items()}
    app = make_app(lambda context, _: held[str(context.node_config["name"])])
    grid = InProcessGrid(app, {name: {"name": name} for name in holdings})
    return federate(grid, plan, list(holdings), run or Run(plan={}, simulated=False), on_round)


def run_on_shares(
    deal: Callable[[int], Shares],
    plan: Plan[Any],
    on_round: Callable[[State], None] = lambda state: None,
    mishaps: Mishaps | None = None,
) -> State:
    """A federation whose nodes train on what `deal` gives them for each round, and hold nothing back."""
    run, deal = Run(plan={}, simulated=False), lru_cache(1)(deal)
    app = make_app(
        lambda context, _: Holding(deal(len(run.rounds))[str(context.node_config["name"])], NO_RECORDS)
    )
    grid = InProcessGrid(app, {name: {"name": name} for name in deal(0)}, mishaps)
    return federate(grid, replace(plan, hold_out=()), list(deal(0)), run, on_round)


def natural_shares(training: Examples, plan: Plan[Any]) -> dict[str, Examples]:
    shares = {node: training.select(training.node == place) for place, node in enumerate(plan.layout.nodes)}
    return {node: share for node, share in shares.items() if len(share)}


def held_out_examples(dataset: Dataset[Any], plan: Plan[Any]) -> Examples:
    examples = get_task(plan.task).examples(dataset.whole, plan)
    return examples.select(splits.held_out(examples, plan.hold_out))


def logits_of(state: State, examples: Examples) -> NDArray[np.float32]:
    return get_task(state.plan.task).logits(examples, state.plan, Network(state.plan, state.weights).score)


def pooled_logits(training: Examples, test: Examples, plan: Plan[Any], nodes: int) -> NDArray[np.float32]:
    """One node with every record, and as many steps as `nodes` take together."""
    steps = plan.settings.steps * (1 if plan.settings.epsilon else nodes)  # a private step sees every group
    alone = plan.alone().with_settings(steps=steps)
    return logits_of(run_on_shares(lambda _: {"pooled": training}, alone), test)


def local_logits(shares: Shares, test: Examples, plan: Plan[Any]) -> NDArray[np.float32] | None:
    """From a model for each node, trained on its records alone. None if no node has enough."""
    return _by_own_node(
        shares, test, plan, lambda name: run_on_shares(lambda _: {name: shares[name]}, plan.alone())
    )


def fine_tuned_logits(shares: Shares, test: Examples, state: State) -> NDArray[np.float32] | None:
    return _by_own_node(shares, test, state.plan, lambda name: fine_tuned(state, shares[name]))


def fine_tuned(state: State, share: Examples) -> State:
    """The global model after one more round at one node, at a lower rate, with nothing to hold it to the others."""
    plan = state.plan.with_settings(learning_rate=FINE_TUNING_RATE * state.plan.settings.learning_rate)
    network = Network(plan, state.weights)
    training = share.select(get_task(plan.task).divide(share, plan).training)
    rng = np.random.default_rng(plan.settings.seed)
    train_locally(network, training, plan, server_round=1, proximal_mu=0.0, centre=state.weights, rng=rng)
    return replace(state, weights=network.weights)


def _by_own_node(
    shares: Shares, test: Examples, plan: Plan[Any], model_of: Callable[[str], State]
) -> NDArray[np.float32] | None:
    """Each example is answered by its own node's model or, where that has none, by each node's in turn."""
    task = get_task(plan.task)
    own_plan = replace(plan, hold_out=())
    fewest_groups = SURELY_ENOUGH if plan.settings.epsilon else 1
    names = [
        name
        for name, share in shares.items()
        if len(np.unique(share.group[task.divide(share, own_plan).training])) >= fewest_groups
    ]
    if not names:
        return None
    owners = np.array([names.index(node) if node in names else -1 for node in plan.layout.nodes])[test.node]
    turns = np.unique(test.group, return_inverse=True)[1] + np.arange(len(test)) // TURN
    owners = np.where(owners >= 0, owners, turns % len(names))
    answers = [logits_of(model_of(names[place]), test.select(owners == place)) for place in np.unique(owners)]
    return np.concatenate(answers)[np.argsort(np.argsort(owners, kind="stable"))]

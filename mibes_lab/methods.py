"""The ways of training that every figure compares: federated, each node alone, and all data pooled.

All three are the same federation on the in-process grid. They differ in who holds which records.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from client_app.main import make_app
from mibes.examples import Examples
from mibes.network import Network
from mibes.plan import Plan
from mibes.runs import Run
from mibes.tasks import get_task
from mibes.tasks.base import Dataset
from mibes_lab.grid import InProcessGrid
from server_app.rounds import State, federate


def run_in_process(
    holdings: Mapping[str, Any],
    plan: Plan[Any],
    run: Run | None = None,
    on_round: Callable[[State], None] = lambda state: None,
) -> State:
    """A federation of nodes that hold the records in `holdings`."""
    app = make_app(lambda context, task: holdings[str(context.node_config["name"])])
    grid = InProcessGrid(app, {name: {"name": name} for name in holdings})
    return federate(grid, plan, list(holdings), run or Run(plan={}, simulated=False), on_round)


def held_out_examples(dataset: Dataset[Any], plan: Plan[Any]) -> Examples:
    examples = get_task(plan.task).examples(dataset.whole, plan)
    return examples.select(plan.held_out(examples.group))


def logits_of(state: State, examples: Examples) -> NDArray[np.float32]:
    return get_task(state.plan.task).logits(examples, state.plan, Network(state.plan, state.weights).score)


def pooled_logits(dataset: Dataset[Any], plan: Plan[Any]) -> NDArray[np.float32]:
    """One node with every record, and as many steps as all the nodes take together."""
    alone = plan.alone().with_settings(steps=plan.settings.steps * len(dataset.nodes))
    return logits_of(run_in_process({"pooled": dataset.whole}, alone), held_out_examples(dataset, plan))


def local_logits(dataset: Dataset[Any], plan: Plan[Any]) -> NDArray[np.float32]:
    """Each example is answered by its own node's model. A node with nothing to learn from has no opinion."""
    task, examples = get_task(plan.task), held_out_examples(dataset, plan)
    logits = np.zeros((len(examples), task.output_count(plan)), np.float32)
    for place, node in enumerate(plan.layout.nodes):
        own, rows = task.examples(dataset.nodes[node], plan), examples.node == place
        if rows.any() and (own.trainable & ~plan.held_out(own.group)).any():
            logits[rows] = logits_of(
                run_in_process({node: dataset.nodes[node]}, plan.alone()), examples.select(rows)
            )
    return logits

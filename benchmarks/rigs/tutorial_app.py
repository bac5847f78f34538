"""The baseline for round_time.py: our model and stores, in the style of Flower's PyTorch tutorial."""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from torch.utils.data import DataLoader, TensorDataset

from mibes.learning import splits
from mibes.learning.lookup import get_task, plan_from_dict
from mibes.learning.plan import Plan
from mibes.training.networks import mlp
from mibes.zone_store.store import ZoneStore

client, server, task = ClientApp(), ServerApp(), get_task("room")


def load(message: Message, context: Context, *, training: bool) -> tuple[torch.nn.Module, DataLoader[Any]]:
    plan = plan_from_dict(json.loads(str(message.content["config"]["plan"])))
    with ZoneStore(Path(str(context.node_config["store"]))) as store:
        examples = task.examples(task.load(store), plan)
    examples = examples.select(examples.trainable & (splits.held_out(examples, plan.hold_out) != training))
    rng = np.random.default_rng() if training else None
    if rng is not None:
        examples = examples.select(
            rng.integers(len(examples), size=plan.settings.steps * plan.settings.batch)
        )
    model = network(plan)
    model.load_state_dict(message.content.array_records["arrays"].to_torch_state_dict())
    rows = TensorDataset(torch.from_numpy(task.inputs(examples, plan, rng)), torch.from_numpy(examples.label))
    return model, DataLoader(rows, batch_size=plan.settings.batch, shuffle=training)


def network(plan: Plan[Any]) -> torch.nn.Module:
    torch.set_num_threads(1)
    return mlp(task.input_count(plan), task.output_count(plan))


@client.train()
def train(message: Message, context: Context) -> Message:
    model, loader = load(message, context, training=True)
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    for inputs, labels in loader:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimiser.step()
    content = {
        "arrays": ArrayRecord(model.state_dict()),
        "metrics": MetricRecord({"num-examples": len(loader)}),
    }
    return Message(RecordDict(content), reply_to=message)


@client.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    model, loader = load(message, context, training=False)
    with torch.no_grad():
        right = torch.cat([model(inputs).argmax(1) == labels for inputs, labels in loader])
    metrics = MetricRecord({"accuracy": right.float().mean().item(), "num-examples": len(right)})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    config = ConfigRecord({"plan": context.run_config["plan"]})
    plan = plan_from_dict(json.loads(str(config["plan"])))
    arrays, started_s = ArrayRecord(network(plan).state_dict()), time.monotonic()
    result = FedAvg(min_available_nodes=3).start(grid, arrays, plan.settings.rounds, 600, config, config)
    timing = {"seconds": time.monotonic() - started_s, "scored": len(result.evaluate_metrics_clientapp)}
    Path(str(context.run_config["out"])).write_text(json.dumps(timing))

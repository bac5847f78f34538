"""The ClientApp. It reads its own store, and answers with weights, counts and moments only."""

import gc
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable
from flwr.common.constant import ErrorCode

from mibes.core.errors import MibesError
from mibes.learning import flower_keys as keys
from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task, plan_from_dict
from mibes.learning.plan import Plan
from mibes.learning.released_model import Model
from mibes.learning.scaling import moments
from mibes.learning.splits import stable_hash
from mibes.learning.task import Calibrated, Scorer, Standardised, Task
from mibes.zone_store.store import ZoneStore

log = logging.getLogger(__name__)

Holding = tuple[Examples, str]  # a node's examples, and what to say if none can be trained on
Source = Callable[[Context, Plan[Any]], Holding]


def holding(records: Any, plan: Plan[Any]) -> Holding:
    task = get_task(plan.task)
    return task.examples(records, plan), task.shortage(records)


def from_store(context: Context, plan: Plan[Any]) -> Holding:
    if "store" not in context.node_config:
        raise MibesError("""Start the SuperNode with --node-config 'store="SITE/state/zones/NODE.db"'.""")
    with ZoneStore(Path(str(context.node_config["store"]))) as store:
        return holding(get_task(plan.task).load(store), plan)


@dataclass(frozen=True)
class Work:
    """What one message asks for, and what this node has to answer it with."""

    plan: Plan[Any]
    task: Task[Any, Any]
    training: Examples
    validation: Examples
    held_out: Examples
    shortage: str | None

    def scores(self, scorer: Scorer) -> ArrayRecord:
        logits = self.task.logits(self.held_out, self.plan, scorer)
        model = self.task.scoring.tally(self.held_out, logits, self.plan)
        rule = self.task.scoring.tally(self.held_out, None, self.plan)
        return ArrayRecord({keys.MODEL_TALLY: Array(model), keys.RULE_TALLY: Array(rule)})


def keep_errors_here(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    """Flower would send the server an exception's text, which may quote a record."""
    try:
        return call_next(message, context)
    except Exception:
        log.exception("The ClientApp failed")
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "see this node's log"), reply_to=message)


@cache
def _import_torch() -> None:
    """Every message pays for this, and the collector's sweeps over torch's objects are a fifth of it."""
    gc.disable()
    import_module("torch")
    gc.freeze()
    gc.enable()


def make_app(source: Source) -> ClientApp:
    app = ClientApp(mods=[keep_errors_here])

    def prepare(message: Message, context: Context) -> Work:
        config = message.content.config_records[keys.CONFIG]
        return work_for(plan_from_dict(json.loads(str(config[keys.PLAN]))), context)

    def work_for(plan: Plan[Any], context: Context) -> Work:
        task = get_task(plan.task)
        examples, lack = source(context, plan)
        parts = task.divide(examples, plan)
        training = examples.select(
            np.repeat(np.arange(len(examples)), parts.training * task.emphasis(examples, plan))
        )
        shortage: str | None = None
        if not len(training):
            shortage = keys.ALL_HELD_OUT if examples.trainable.any() else lack
        if plan.repeats:
            training = training.repeated(plan.repeats)
        return Work(
            plan, task, training, examples.select(parts.validation), examples.select(parts.held_out), shortage
        )

    @app.query(keys.DESCRIBE)
    def describe(message: Message, context: Context) -> Message:
        work = prepare(message, context)
        described: dict[str, Any] = {
            keys.CLASSES: np.bincount(work.training.label, minlength=len(work.task.classes(work.plan)))
        }
        if isinstance(work.task, Standardised):
            described[keys.VALUES] = moments(work.task.unscaled(work.training, work.plan))
        arrays = ArrayRecord({key: Array(values.astype(np.float64)) for key, values in described.items()})
        return Message(RecordDict({keys.MOMENTS: arrays}), reply_to=message)

    @app.train()
    def train(message: Message, context: Context) -> Message:
        """Score the model that arrived, then train it. One message does both, as each costs a process."""
        _import_torch()
        from mibes.training.local_round import train_locally
        from mibes.training.network import Network

        work = prepare(message, context)
        model = message.content.array_records[keys.MODEL]
        network = Network(work.plan, model[keys.WEIGHTS].numpy())
        reply = RecordDict({keys.SCORES: work.scores(network.score)})
        if work.shortage:
            reply[keys.NOTE] = ConfigRecord({keys.CODE: work.shortage})
            return Message(reply, reply_to=message)
        config: dict[str, Any] = dict(message.content.config_records[keys.CONFIG])
        rng = np.random.default_rng(
            [work.plan.settings.seed, config[keys.ROUND], stable_hash(config[keys.NODE])]
        )
        loss = train_locally(
            network,
            work.training,
            work.plan,
            server_round=config[keys.ROUND],
            proximal_mu=config[keys.PROXIMAL_MU],
            centre=model.get(keys.CENTRE, model[keys.WEIGHTS]).numpy(),
            rng=rng,
        )
        reply[keys.MODEL] = ArrayRecord({keys.WEIGHTS: Array(network.weights)})
        reply[keys.METRICS] = MetricRecord(
            {keys.EXAMPLES: len(work.training), keys.SEVERE: int(work.training.severe.sum()), keys.LOSS: loss}
        )
        return Message(reply, reply_to=message)

    def scorer_in(message: Message, plan: Plan[Any]) -> Scorer:
        _import_torch()
        from mibes.training.network import Network

        return Network(plan, message.content.array_records[keys.MODEL][keys.WEIGHTS].numpy()).score

    @app.query(keys.CALIBRATE)
    def calibrate(message: Message, context: Context) -> Message:
        work = prepare(message, context)
        if not isinstance(work.task, Calibrated):
            raise MibesError(f"{work.plan.task} has no thresholds to choose.")
        tally = work.task.calibration_tally(work.validation, scorer_in(message, work.plan), work.plan)
        return Message(
            RecordDict({keys.SCORES: ArrayRecord({keys.MODEL_TALLY: Array(tally)})}), reply_to=message
        )

    @app.evaluate()
    def evaluate(message: Message, context: Context) -> Message:
        work = prepare(message, context)
        scores = work.scores(scorer_in(message, work.plan))
        if isinstance(released := message.content.config_records[keys.CONFIG].get(keys.IN_USE), bytes):
            model = Model(released)
            layout = model.plan.layout.rehomed(work.plan.layout)
            rival = work_for(replace(model.plan, layout=layout, hold_out=work.plan.hold_out), context)
            scores[keys.IN_USE_TALLY] = rival.scores(model.score)[keys.MODEL_TALLY]
        return Message(RecordDict({keys.SCORES: scores}), reply_to=message)

    return app


app = make_app(from_store)

"""Run the rounds. A live federation and an in-process one differ only in the Grid."""

import json
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MessageType
from flwr.serverapp import Grid
from numpy.typing import NDArray

from mibes.core.errors import MibesError, Rejected
from mibes.learning import flower_keys as keys
from mibes.learning.lookup import get_task
from mibes.learning.plan import Plan
from mibes.learning.run_record import Run
from mibes.learning.scaling import combine
from mibes.learning.task import Calibrated, Standardised
from mibes.training.network import Network
from strategies.outlier_limits import CLASS_TIMES, bounded_moments, bounded_totals
from strategies.screening import read_class_counts, read_moments, read_tally
from strategies.server_step import ServerState
from strategies.strategy import ZonedStrategy
from strategies.weighting import class_repeats

log = logging.getLogger(__name__)

POLL_S = 0.25
GIVE_UP_AFTER = 3  # rounds without a quorum, before any has counted


@dataclass(frozen=True)
class State:
    """A run as it stands after a round."""

    run: Run
    plan: Plan[Any]
    weights: NDArray[np.float32]
    memory: ServerState


def federate(
    grid: Grid,
    plan: Plan[Any],
    nodes: Sequence[str],
    run: Run,
    on_round: Callable[[State], None] = lambda state: None,
    *,
    resume: State | None = None,
    in_use: bytes | None = None,
    start: NDArray[np.float32] | None = None,
) -> State:
    """Train as `plan` says, writing the account into `run`. Raises if no round reaches its quorum.

    `in_use` is a released model, which the nodes then score beside the new one. `start` replaces the
    seed's starting weights.
    """
    task, settings = get_task(plan.task), plan.settings
    strategy = ZonedStrategy(plan, nodes)
    run.headline = task.scoring.headline
    if resume:
        strategy.rounds, strategy.memory = resume.run.rounds, resume.memory
    run.rounds = strategy.rounds
    _wait_for_nodes(grid, strategy, nodes, settings.join_timeout_s)
    plan = resume.plan if resume else _described(grid, strategy, plan)
    run.plan = dict(plan.as_dict())
    config = ConfigRecord({keys.PLAN: json.dumps(plan.as_dict())})
    network = Network(plan, resume.weights if resume else start)
    strategy.trainable_count = network.trainable_count
    state = State(run, plan, network.weights, strategy.memory)
    arrays = ArrayRecord({keys.WEIGHTS: Array(state.weights)})

    for number in range(len(run.rounds) + 1, settings.rounds + 1):
        started_s = time.monotonic()
        replies = exchange(
            grid, strategy.configure_train(number, arrays, config, grid), settings.round_timeout_s
        )
        merged, _ = strategy.aggregate_train(number, replies)
        arrays = arrays if merged is None else merged
        latest = run.rounds[-1]
        latest.seconds = time.monotonic() - started_s
        if number > 1:
            run.rounds[-2].metrics = task.scoring.metrics(strategy.tallies[0], plan)
        state = State(run, plan, arrays[keys.WEIGHTS].numpy(), strategy.memory)
        on_round(state)
        hopeless = len(latest.resting) == len(nodes) or number in (GIVE_UP_AFTER, settings.rounds)
        if hopeless and not any(done.counted for done in run.rounds):
            raise MibesError(
                f"No round had its quorum of {latest.quorum} usable updates: {'; '.join(latest.remarks())}."
            )
        if not latest.counted:
            _wait_for_nodes(grid, strategy, nodes, settings.join_timeout_s)

    plan = _calibrated(grid, strategy, plan, arrays)
    state, run.plan = replace(state, plan=plan), dict(plan.as_dict())
    config = ConfigRecord({keys.PLAN: json.dumps(plan.as_dict())})
    if in_use:
        config[keys.IN_USE] = in_use
    closing = strategy.configure_evaluate(settings.rounds, arrays, config, grid)
    strategy.aggregate_evaluate(settings.rounds, exchange(grid, closing, settings.round_timeout_s))
    run.metrics, run.rule, run.in_use, *_ = [
        *(task.scoring.metrics(tally, plan) for tally in strategy.tallies),
        {},
    ]
    run.rounds[-1].metrics, run.scored_by = run.metrics, strategy.scored_by
    run.confusion = task.scoring.confusion(strategy.tallies[0], plan).tolist()
    return state


def exchange(grid: Grid, messages: Iterable[Message], timeout_s: float) -> list[Message]:
    """As `Grid.send_and_receive`, which sleeps 3 s between looks and times itself by the wall clock."""
    deadline_s = time.monotonic() + timeout_s
    waiting = {message_id for message_id in grid.push_messages(list(messages)) if message_id}
    replies: list[Message] = []
    while waiting:
        replies += grid.pull_messages(waiting)
        waiting -= {reply.metadata.reply_to_message_id for reply in replies}
        if not waiting or time.monotonic() >= deadline_s:
            break
        time.sleep(POLL_S)
    return replies


def _wait_for_nodes(grid: Grid, strategy: ZonedStrategy, nodes: Sequence[str], timeout_s: float) -> None:
    """Until all are connected or the time is up. Whoever comes later joins the next round."""
    deadline_s = time.monotonic() + timeout_s
    while len(online := strategy.online(grid)) < len(nodes) and time.monotonic() < deadline_s:
        time.sleep(2 * POLL_S)
    if not online and not any(done.counted for done in strategy.rounds):
        raise MibesError(
            f"None of {', '.join(nodes)} connected within {timeout_s:g} s. Start `mibes node` for each."
        )


def _described(grid: Grid, strategy: ZonedStrategy, plan: Plan[Any]) -> Plan[Any]:
    """The plan with its scale and its class repeats, from the nodes' summed moments and counts."""
    task = get_task(plan.task)
    columns = task.standardised_count(plan) if isinstance(task, Standardised) else 0
    classes = len(task.classes(plan))
    if not columns and not plan.settings.balance:
        return plan
    config = ConfigRecord({keys.PLAN: json.dumps(plan.as_dict())})
    questions = strategy.ask(grid, f"{MessageType.QUERY}.{keys.DESCRIBE}", config)
    parts, counts = [], [np.zeros(classes)]
    for name, reply in strategy.answers(exchange(grid, questions, plan.settings.round_timeout_s)):
        try:
            if reply is not None:
                parts += [read_moments(reply, columns)] if columns else []
                counts.append(read_class_counts(reply, classes))
        except Rejected as refusal:
            log.warning("Describing the data: refused %s, which %s.", name, refusal)
    if columns and not parts:
        raise MibesError("No node described its data, so the inputs cannot be scaled. See the nodes' logs.")
    by_node, summed = np.array(counts), np.array(parts)
    if plan.settings.bounds:
        by_node, summed = bounded_totals(by_node, CLASS_TIMES), bounded_moments(summed) if columns else summed
    # A class that nobody has reported may belong to a node that joins late.
    repeats = tuple(np.where(by_node.any(axis=0), class_repeats(by_node.sum(axis=0)), 1).tolist())
    scale = combine(summed) if columns else None
    return replace(plan, scale=scale, repeats=repeats if plan.settings.balance else None)


def _calibrated(grid: Grid, strategy: ZonedStrategy, plan: Plan[Any], arrays: ArrayRecord) -> Plan[Any]:
    """The plan with its thresholds, from the final model's counts on the nodes' validation groups."""
    task = get_task(plan.task)
    if not isinstance(task, Calibrated):
        return plan
    size = task.calibration_size(plan)
    config = ConfigRecord({keys.PLAN: json.dumps(plan.as_dict())})
    questions = strategy.ask(grid, f"{MessageType.QUERY}.{keys.CALIBRATE}", config, arrays)
    parts = [np.zeros(size)]
    for name, reply in strategy.answers(exchange(grid, questions, plan.settings.round_timeout_s)):
        try:
            parts += [] if reply is None else [read_tally(reply, keys.MODEL_TALLY, size)]
        except Rejected as refusal:
            log.warning("Choosing thresholds: refused %s, which %s.", name, refusal)
    counts = bounded_totals(np.array(parts)) if plan.settings.bounds else np.array(parts)
    return replace(plan, thresholds=task.thresholds(counts.sum(axis=0), plan))

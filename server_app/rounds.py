"""Run the rounds. A live federation and an in-process one differ only in the Grid."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from flwr.app import Array, ArrayRecord, ConfigRecord
from flwr.serverapp import Grid

from mibes.core.errors import MibesError
from mibes.learning.messages import flower_keys as keys
from mibes.learning.plan import Plan
from mibes.learning.privacy.private_runs import check_noise
from mibes.learning.privacy.private_scoring import nodes_scoring
from mibes.learning.release.released_model import Model
from mibes.learning.release.run_record import Run
from mibes.training.network import Network
from server_app import questions
from server_app.masking import Masking, in_one_process
from strategies.collection import Collection, OpenCollection
from strategies.masked_collection import MaskedCollection
from strategies.question import Question, Totals
from strategies.roster import Roster
from strategies.server_step import ServerState, Vector
from strategies.strategy import ZonedStrategy

ATTEMPTS = 3  # at a question that is asked only once in a run, and at the first round that counts

Collect = Callable[[Question], Collection]


@dataclass(frozen=True)
class State:
    """A run as it stands after a round."""

    run: Run
    plan: Plan[Any]
    weights: Vector
    memory: ServerState


def federate(
    grid: Grid,
    plan: Plan[Any],
    nodes: Sequence[str],
    run: Run,
    on_round: Callable[[State], None] = lambda state: None,
    *,
    resume: State | None = None,
    rivals: Mapping[str, Model] = {},
    start: Vector | None = None,
    masking: Masking = in_one_process,
) -> State:
    """Train as `plan` says, writing the account into `run`. Raises if no round reaches its quorum.

    `rivals` are released models, which the nodes score beside the new one. `start` replaces the starting weights.
    """
    check_noise(plan)
    roster = Roster(grid, nodes)
    run.headline = nodes_scoring(plan).headline
    roster.wait_for_all(plan.settings.join_timeout_s)
    run.unmasked_because = masking(len(roster.online()))
    run.masked = not run.unmasked_because
    collect = partial(MaskedCollection if run.masked else OpenCollection, roster)
    ask = partial(_ask, collect, run)
    if resume:
        for name in ("id", "start", "start_metrics", "rounds"):
            setattr(run, name, getattr(resume.run, name))
        state = replace(resume, run=run)
    elif roster.online():
        if start is None or not (plan.scale or plan.facts):  # weights mean something only at their own scale
            plan = questions.described(ask, plan)
        plan, weights = questions.solved(ask, plan, run) if start is None else (plan, start)
        state = State(run, plan, weights, ServerState())
    else:
        waited = f"within {plan.settings.join_timeout_s:g} s"
        raise MibesError(f"None of {', '.join(nodes)} connected {waited}. Start `mibes node` for each.")

    run.plan = dict(state.plan.as_dict())
    state = _train(roster, collect, state, on_round)
    plan = questions.calibrated(ask, state.plan, state.weights)
    run.plan = dict(plan.as_dict())
    questions.score(ask, plan, state.weights, rivals, run)
    return replace(state, plan=plan)


def _train(roster: Roster, collect: Collect, state: State, on_round: Callable[[State], None]) -> State:
    run = state.run
    settings = state.plan.settings
    strategy = ZonedStrategy(state.plan, run, collect, Network(state.plan).trainable_count)
    strategy.memory = state.memory
    for number in range(len(run.rounds) + 1, settings.rounds + 1):
        started_s = time.monotonic()
        arrays = ArrayRecord({keys.WEIGHTS: Array(state.weights)})
        messages = strategy.configure_train(number, arrays, ConfigRecord(), roster.grid)
        merged, _ = strategy.aggregate_train(number, roster.exchange(messages, settings.round_timeout_s))
        if merged is not None:
            state = replace(state, weights=merged[keys.WEIGHTS].numpy(), memory=strategy.memory)
        latest = run.rounds[-1]
        latest.seconds = time.monotonic() - started_s
        on_round(state)

        is_last_chance = len(latest.resting) == len(roster.nodes) or number in (ATTEMPTS, settings.rounds)
        if is_last_chance and not any(done.counted for done in run.rounds):
            raise questions.no_quorum(latest)
        if not latest.counted:
            roster.wait_for_return(latest.absent, settings.join_timeout_s)
    return state


def _ask(collect: Collect, run: Run, question: Question) -> Totals:
    """A node that misses such a question cannot make up for it in the next round, so it gets more chances."""
    collection = collect(replace(question, config={keys.RUN: run.id}))
    totals = collection.gather(ATTEMPTS)
    for _ in range(ATTEMPTS - 1):
        is_worth_repeating = totals.attendance.absent or (
            totals.attendance.failure and totals.attendance.refused
        )
        if totals.has_quorum or not is_worth_repeating or not collection.may_ask_again:
            break
        collection.roster.wait_for_return(totals.attendance.absent, question.plan.settings.join_timeout_s)
        collection = collect(question)
        totals = collection.gather()
    return totals

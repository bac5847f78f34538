"""A node's answers under differential privacy. All that depends on its records has noise, and is paid for."""

import math
from collections.abc import Callable

import numpy as np
from flwr.app import MessageType
from numpy.typing import NDArray

from client_app.answers import cut_to_length, schema
from client_app.ledger import Allowance, BudgetSpent
from client_app.request import Answer, Request
from client_app.work import Work
from mibes.core.errors import Rejected
from mibes.learning.messages import flower_keys as keys
from mibes.learning.privacy import private_scoring
from mibes.learning.privacy.private_runs import FEWEST_AT_A_NODE, needs_private_scale
from mibes.learning.privacy.private_scale import histograms
from mibes.learning.privacy.private_scoring import PrivateScoring
from mibes.learning.privacy.small_groups import HELD_OUT, TRAINING
from mibes.learning.task import OwnColumns, Standardised, Sums
from mibes.privacy.accounting import cost_of
from mibes.privacy.noise import noised

# Shares of a run's allowance
COUNTS_SHARE = 0.03  # the rest of the training account goes to the rounds
SCALE_SHARE = 0.25  # of what is left, where the scale of the inputs has to be found
SCORES_SHARE = 1 / 3  # so that the closing question can be asked again


def answer(question: str, request: Request) -> Answer:
    is_about_columns = question in (keys.SCHEMA, keys.DESCRIBE)
    if question not in QUESTIONS or (is_about_columns and not isinstance(request.work.task, OwnColumns)):
        raise Rejected(keys.NOT_WITH_NOISE)
    work_out, zeros = QUESTIONS[question]
    allowance = _allowance(request)
    try:
        groups, severe = _counts(request.work, allowance)
        if groups < FEWEST_AT_A_NODE:
            return Answer(zeros(request), 0, 0, {keys.SHORTAGE: keys.FEW_GROUPS})
        return Answer(work_out(request, allowance, groups), groups, severe, request.note)
    except BudgetSpent:
        return Answer(zeros(request), 0, 0, {keys.SHORTAGE: keys.BUDGET_SPENT})


def _allowance(request: Request) -> Allowance:
    plan = request.work.plan
    privacy = request.home.privacy
    asked = cost_of(plan.settings.epsilon, plan.settings.delta)
    most_epsilon = privacy.budget or privacy.epsilon_for(plan.task)
    budget = cost_of(most_epsilon) if most_epsilon else asked
    return Allowance(request.home.memory, plan.task, request.config[keys.RUN], asked, budget)


def _counts(work: Work, allowance: Allowance) -> tuple[int, int]:
    """Of groups, and of those with a severe example. A group is counted as one kind or the other."""
    if counts := allowance.counts:
        return counts
    training = work.distinct
    severe = len(np.unique(training.group[training.severe]))
    exact = np.array([len(np.unique(training.group)) - severe, severe])
    others, severe = noised(exact, 1, allowance.spend(TRAINING, COUNTS_SHARE)).round().astype(int).tolist()
    groups = max(others + severe, 0)
    allowance.counts = counts = groups, min(max(severe, 0), groups)
    return counts


def _schema(request: Request, allowance: Allowance, groups: int) -> Sums:
    """It costs nothing, as with `epsilon` it has only the columns' names and kinds, which are taken to be public."""
    return schema(request)


def _no_schema(request: Request) -> Sums:
    return {name: np.zeros_like(values) for name, values in schema(request).items()}


def _describe(request: Request, allowance: Allowance, groups: int) -> Sums:
    exact = _histograms(request)
    cost = allowance.spend(TRAINING, (1 - COUNTS_SHARE) * SCALE_SHARE)
    return {keys.HISTOGRAMS: noised(exact, math.sqrt(len(exact)), cost)}


def _no_description(request: Request) -> Sums:
    return {keys.HISTOGRAMS: np.zeros_like(_histograms(request))}


def _histograms(request: Request) -> NDArray[np.float64]:
    """Of each group's first example."""
    work = request.work
    if not isinstance(work.task, Standardised) or not needs_private_scale(work.plan):
        raise Rejected(keys.NOT_WITH_NOISE)
    firsts = np.unique(work.distinct.group, return_index=True)[1]
    return histograms(work.task.unscaled(work.distinct.select(firsts), work.plan))


def _train(request: Request, allowance: Allowance, groups: int) -> Sums:
    from mibes.training.private_round import train_privately

    plan = request.work.plan
    network = request.network()
    sent = network.weights
    rounds_share = (1 - COUNTS_SHARE) * (1 - SCALE_SHARE * needs_private_scale(plan))
    train_privately(
        network,
        request.work.distinct,
        plan,
        server_round=request.config[keys.ROUND],
        proximal_mu=request.config[keys.PROXIMAL_MU],
        group_count=groups,
        cost=allowance.spend(TRAINING, rounds_share / plan.settings.rounds),
    )
    move = network.weights - sent
    if plan.settings.bounds:
        cut_to_length(move, groups, request)
    return {keys.MOVE: move, keys.MOVE_LENGTH: np.array([np.linalg.norm(move)])}


def _no_move(request: Request) -> Sums:
    return {keys.MOVE: np.zeros_like(request.network().weights), keys.MOVE_LENGTH: np.zeros(1)}


def _evaluate(request: Request, allowance: Allowance, groups: int) -> Sums:
    contestants = request.contestants()
    cost = allowance.spend(HELD_OUT, SCORES_SHARE)
    bound = private_scoring.BOUND * math.sqrt(len(contestants))
    return {
        keys.TALLY + name: noised(work.tally(scorer), bound, cost)
        for name, (work, scorer) in contestants.items()
    }


def _no_scores(request: Request) -> Sums:
    size = PrivateScoring().size(request.work.plan)
    return {keys.TALLY + name: np.zeros(size) for name in request.contestants()}


# How to work out each answer, and what a node that rests sends instead
QUESTIONS: dict[str, tuple[Callable[[Request, Allowance, int], Sums], Callable[[Request], Sums]]] = {
    keys.SCHEMA: (_schema, _no_schema),
    keys.DESCRIBE: (_describe, _no_description),
    MessageType.TRAIN: (_train, _no_move),
    MessageType.EVALUATE: (_evaluate, _no_scores),
}

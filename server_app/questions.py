"""What the server asks before the first round and after the last, and what it makes of the totals."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from flwr.app import MessageType

from mibes.core.errors import MibesError
from mibes.learning.lookup import get_task
from mibes.learning.messages import flower_keys as keys
from mibes.learning.plan import Plan
from mibes.learning.privacy import private_scale
from mibes.learning.privacy.private_runs import needs_private_scale
from mibes.learning.privacy.private_scoring import nodes_scoring
from mibes.learning.privacy.small_groups import FEWEST_PEOPLE
from mibes.learning.release.released_model import Model
from mibes.learning.release.run_record import Attendance, Run
from mibes.learning.scaling import scale_of
from mibes.learning.task import Calibrated, OwnColumns, Shapes, Solved, Standardised
from mibes.training.network import Network
from strategies.question import Question, Totals
from strategies.server_step import Vector
from strategies.weighting import class_repeats

Ask = Callable[[Question], Totals]


def no_quorum(attendance: Attendance) -> MibesError:
    remarks = "; ".join(attendance.remarks())
    return MibesError(f"No round had its quorum of {attendance.quorum} usable updates: {remarks}.")


def described(ask: Ask, plan: Plan[Any]) -> Plan[Any]:
    """The plan with its columns, its scale and its class repeats."""
    task = get_task(plan.task)
    settings = plan.settings
    if isinstance(task, OwnColumns):
        totals = _with_quorum(ask(Question(_query(keys.SCHEMA), plan, {keys.SCHEMA: task.schema_shape()})))
        plan = replace(plan, facts=task.facts_of_schema(totals.sums[keys.SCHEMA], plan))
    columns = task.standardised_count(plan) if isinstance(task, Standardised) else 0
    usual_scale = task.usual_scale(plan) if isinstance(task, Standardised) else None
    if settings.epsilon and needs_private_scale(plan):
        totals = _with_quorum(
            ask(Question(_query(keys.DESCRIBE), plan, {keys.HISTOGRAMS: (columns, private_scale.BINS)}))
        )
        return replace(plan, scale=private_scale.scale_of_histograms(totals.sums[keys.HISTOGRAMS]))
    if settings.epsilon:
        return replace(plan, scale=usual_scale)
    if not columns and not settings.balance:
        return plan
    shapes: Shapes = {keys.CLASSES: (len(task.classes(plan)),)}
    if columns:
        shapes[keys.MOMENTS] = (3, columns)
    totals = _with_quorum(ask(Question(_query(keys.DESCRIBE), plan, shapes)))
    if columns:
        moments = totals.sums[keys.MOMENTS]
        if not moments.any() and usual_scale is None:
            raise MibesError(
                f"No node has {FEWEST_PEOPLE} people to train on, so the inputs cannot be scaled."
            )
        plan = replace(plan, scale=scale_of(moments) if moments.any() else usual_scale)
    if settings.balance:
        counts = totals.sums[keys.CLASSES]
        # A class that nobody has reported may belong to a node that joins late.
        repeats = np.where(counts > 0, class_repeats(counts) ** settings.balance_power, 1)
        plan = replace(plan, repeats=tuple(repeats.tolist()))
    return plan


def solved(ask: Ask, plan: Plan[Any], run: Run) -> tuple[Plan[Any], Vector]:
    """The starting weights, solved if the task can do that, and the plan with what else the sums show."""
    task = get_task(plan.task)
    network = Network(plan)
    if isinstance(task, Solved) and not plan.settings.epsilon and (shapes := task.start_shapes(plan)):
        totals = _with_quorum(ask(Question(_query(keys.START), plan, shapes)))
        run.start = totals.attendance
        network.solvable.solve(totals.sums, plan)
        plan = replace(plan, facts=task.facts(totals.sums, plan))
    return plan, network.weights


def calibrated(ask: Ask, plan: Plan[Any], weights: Vector) -> Plan[Any]:
    """The plan with its thresholds, from the final model's counts on the nodes' validation groups."""
    task = get_task(plan.task)
    if not isinstance(task, Calibrated) or plan.settings.epsilon:
        return plan
    shapes: Shapes = {keys.CALIBRATION: (task.calibration_size(plan),)}
    totals = ask(Question(_query(keys.CALIBRATE), plan, shapes, weights))
    return replace(plan, thresholds=task.thresholds(totals.sums[keys.CALIBRATION], plan))


def score(ask: Ask, plan: Plan[Any], weights: Vector, rivals: Mapping[str, Model], run: Run) -> None:
    """Have the nodes score the final model, the rule and the rivals on the same records. The scores go into `run`."""
    scoring = nodes_scoring(plan)
    plans = {keys.MODEL: plan, keys.RULE: plan} | {name: model.plan for name, model in rivals.items()}
    shapes: Shapes = {keys.TALLY + name: (scoring.size(its_plan),) for name, its_plan in plans.items()}
    contents = {name: model.contents for name, model in rivals.items()}
    totals = ask(Question(MessageType.EVALUATE, plan, shapes, weights, rivals=contents))

    metrics = {
        name: scoring.metrics(totals.sums[keys.TALLY + name], its_plan) for name, its_plan in plans.items()
    }
    run.closing = totals.attendance
    run.scored_by = sorted([*totals.counts, *totals.attendance.resting])
    run.metrics = run.rounds[-1].metrics = metrics.pop(keys.MODEL)
    run.rule = metrics.pop(keys.RULE)
    run.in_use = metrics.pop(keys.IN_USE, {})
    run.rolled_back = metrics
    run.confusion = scoring.confusion(totals.sums[keys.TALLY + keys.MODEL], plan).tolist()


def _query(name: str) -> str:
    return f"{MessageType.QUERY}.{name}"


def _with_quorum(totals: Totals) -> Totals:
    if not totals.has_quorum:
        raise no_quorum(totals.attendance)
    return totals

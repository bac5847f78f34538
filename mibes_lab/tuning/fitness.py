"""How good some settings are: a federated run, scored on validation groups. Test groups take no part."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mibes.core.errors import MibesError
from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task, make_settings, read_dataset
from mibes.learning.plan import Plan
from mibes.learning.settings import Settings
from mibes.learning.task import Calibrated
from mibes_lab.federation.baselines import Shares, logits_of, natural_shares, run_on_shares
from mibes_lab.training import held_back


class TuningData(NamedTuple):
    plan: Plan[Any]
    shares: Shares
    validation: Examples
    simulated: bool


@lru_cache(1)
def ground(
    task_name: str, paths: tuple[Path, ...], hold_out: tuple[str, ...], settings: Settings
) -> TuningData:
    """The test groups are those that `train` would hold back. A task with no validation part of its own
    gives up the last fifth of the others."""
    task = get_task(task_name)
    dataset = read_dataset(task_name, paths, settings)
    plan = dataset.plan(task_name, settings, held_back(dataset, hold_out, task.group_word))
    examples = task.examples(dataset.whole, plan)
    parts = task.divide(examples, plan)
    validation, usable = parts.validation, parts.usable
    if not isinstance(task, Calibrated):
        others = [group for group in dataset.groups if group not in (plan.hold_out or ())]
        validation = np.isin(examples.group, others[-max(1, round(len(others) / 5)) :])
        usable = usable & ~validation
    if not validation.any() or not (parts.training & ~validation).any():
        raise MibesError(
            f"Tuning needs more {task.group_word}s: some to train on, some to validate on, and some to test."
        )
    return TuningData(
        plan, natural_shares(examples.select(usable), plan), examples.select(validation), dataset.simulated
    )


def fitness(
    task_name: str,
    paths: tuple[Path, ...],
    hold_out: tuple[str, ...],
    start: Settings,
    changes: Mapping[str, Any],
) -> float | None:
    """The metric by which studies compare. None if the run failed, or the metric is undefined."""
    scoring = get_task(task_name).scoring
    plan, shares, validation, _ = ground(task_name, paths, hold_out, start)
    plan = replace(plan, settings=make_settings(task_name, changes))
    try:
        state = run_on_shares(lambda _: shares, plan)
    except MibesError:
        return None
    tally = scoring.tally(validation, logits_of(state, validation), plan)
    return scoring.metrics(tally, plan).get(scoring.compared)

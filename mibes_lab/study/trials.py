"""One arm on one fold."""

from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.task import Dataset, Lossy
from mibes_lab.federation import baselines as methods
from mibes_lab.federation.grid import Mishaps
from mibes_lab.federation.result_cache import ResultCache
from mibes_lab.study.design import Arm, Design
from mibes_lab.study.folds import Fold, deal, first_groups, folds, thinned
from mibes_lab.study.membership import suspects
from server_app.rounds import State


class StudyData(NamedTuple):
    dataset: Dataset[Any]
    plan: Plan[Any]
    examples: Examples
    folds: list[Fold]


@lru_cache(4)
def _read(task: str, paths: tuple[Path, ...], packet_loss: float) -> tuple[Dataset[Any], Examples]:
    reader = get_task(task)
    dataset = reader.read_with_loss(paths, packet_loss) if isinstance(reader, Lossy) else reader.read(paths)
    return dataset, reader.examples(dataset.whole, Plan(task, dataset.layout, make_settings(task, {})))


@lru_cache(8)
def _folds(
    task: str, paths: tuple[Path, ...], packet_loss: float, split: str, seed: int, most: int
) -> list[Fold]:
    dataset, examples = _read(task, paths, packet_loss)
    return folds(examples, split, dataset.layout, seed, most)


def setting(design: Design, arm: Arm) -> StudyData:
    data = design.task, design.paths, arm.packet_loss
    dataset, examples = _read(*data)
    plan = Plan(design.task, dataset.layout, arm.settings, hold_out=())
    return StudyData(dataset, plan, examples, _folds(*data, arm.split, arm.settings.seed, design.most_folds))


def forget_data() -> None:
    _read.cache_clear()
    _folds.cache_clear()


@dataclass(frozen=True)
class Trial:
    arm: Arm
    fold: int
    most_folds: int
    traced: bool  # scored after every round
    audited: bool  # for membership

    def cost(self) -> float:
        """Roughly, for the order of work and the time remaining."""
        return 1.0 if self.arm.settings.network == "mlp" else 3.0


def run_trial(design: Design, trial: Trial, cache: ResultCache) -> None:
    task, arm = get_task(design.task), trial.arm
    _, plan, examples, all_folds = setting(design, arm)
    held = all_folds[trial.fold].test
    rest, test = examples.select(~held), examples.select(held)
    if arm.events_kept < 1:
        rest = thinned(rest, arm.events_kept, np.random.default_rng([plan.settings.seed, trial.fold]))
    training = rest.select(task.divide(rest, plan).usable)
    if arm.groups_kept:
        training = first_groups(training, arm.groups_kept, plan)
    dealer = partial(deal, training, arm.partition, plan, trial.fold)
    arrays: dict[str, NDArray[Any]] = {}
    if arm.kind == "local":
        shares = {name: share for name, share in dealer(0).items() if len(share)}
        if (logits := methods.local_logits(shares, test, plan)) is None:
            raise MibesError(f"Fold {trial.fold + 1}: no node has enough to train on by itself.")
        arrays["logits"] = logits
    elif arm.kind == "pooled":
        arrays["logits"] = methods.pooled_logits(training, test, plan, len(dealer(0)))
    else:
        by_round = []

        def trace(state: State) -> None:
            if trial.traced:
                by_round.append(task.scoring.tally(test, methods.logits_of(state, test), state.plan))

        mishaps = Mishaps(
            arm.dropout, arm.update_loss, np.random.default_rng([plan.settings.seed, trial.fold])
        )
        if arm.dropout or arm.update_loss:  # the paper has no quorum
            plan = plan.with_settings(quorum=1e-9)
        try:
            state = methods.run_on_shares(dealer, plan, trace, mishaps)
        except MibesError as error:
            raise MibesError(f"Fold {trial.fold + 1}: {error}") from None
        traffic = np.mean([(done.bytes_down, done.bytes_up) for done in state.run.rounds], axis=0)
        arrays = {
            "logits": methods.logits_of(state, test),
            "by_round": np.array(by_round),
            "traffic": traffic,
        }
        if trial.audited:
            members = rest.select(np.isin(rest.group, training.group[task.divide(training, plan).training]))
            arrays["suspects"] = suspects(state, members, test, np.random.default_rng(plan.settings.seed))
    cache.save(trial, arrays)

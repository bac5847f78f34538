"""One arm on one fold."""

from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task, read_dataset
from mibes.learning.plan import Plan
from mibes.learning.scoring import Logits
from mibes.learning.settings import Settings
from mibes.learning.task import Dataset
from mibes_lab.federation import baselines as methods
from mibes_lab.federation.grid import Mishaps
from mibes_lab.federation.result_cache import ResultCache
from mibes_lab.studies.design import Arm, Design
from mibes_lab.studies.folds import Fold, deal, first_groups, folds, thinned
from mibes_lab.studies.membership import suspects
from server_app.rounds import State


class StudyData(NamedTuple):
    dataset: Dataset[Any]
    plan: Plan[Any]
    examples: Examples
    folds: list[Fold]


class _Source(NamedTuple):
    task: str
    paths: tuple[Path, ...]
    settings: Settings  # which say what a table's columns are
    packet_loss: float


@lru_cache(4)
def _read(source: _Source) -> tuple[Dataset[Any], Examples]:
    dataset = read_dataset(*source)
    return dataset, get_task(source.task).examples(
        dataset.whole, dataset.plan(source.task, source.settings, None)
    )


@lru_cache(8)
def _folds(source: _Source, split: str, most: int) -> list[Fold]:
    dataset, examples = _read(source)
    return folds(examples, split, dataset.layout, source.settings.seed, most)


def setting(design: Design, arm: Arm) -> StudyData:
    source = _Source(design.task, design.paths, design.arm().settings, arm.packet_loss)
    dataset, examples = _read(source)
    plan = dataset.plan(design.task, arm.settings, ())
    return StudyData(dataset, plan, examples, _folds(source, arm.split, design.most_folds))


def forget_data() -> None:
    _read.cache_clear()
    _folds.cache_clear()


@dataclass(frozen=True)
class Trial:
    arm: Arm
    seed: int
    fold: int
    most_folds: int
    traced: bool  # scored after every round
    audited: bool  # for membership

    def cost(self) -> float:
        """Roughly, for the order of work and the time remaining."""
        return 1.0 if self.arm.settings.network == "mlp" else 3.0


def run_trial(design: Design, trial: Trial, cache: ResultCache) -> None:
    try:
        cache.save(trial, _arrays(design, trial))
    except MibesError as error:
        raise MibesError(f"Fold {trial.fold + 1}: {error}") from None


def _arrays(design: Design, trial: Trial) -> dict[str, NDArray[Any]]:
    task = get_task(design.task)
    arm = trial.arm
    _, plan, examples, all_folds = setting(design, arm)
    plan = plan.with_settings(seed=trial.seed)
    is_test = all_folds[trial.fold].test
    rest = examples.select(~is_test)
    test = examples.select(is_test)
    if arm.events_kept < 1:
        rest = thinned(rest, arm.events_kept, np.random.default_rng([trial.seed, trial.fold]))
    training = rest.select(task.divide(rest, plan).usable)
    if arm.groups_kept:
        training = first_groups(training, arm.groups_kept, plan)
    dealer = partial(deal, training, arm.partition, arm.alpha, plan, trial.fold)
    shares = {name: share for name, share in dealer(0).items() if len(share)}
    if arm.kind == "local":
        return _required(methods.local_logits(shares, test, plan))
    if arm.kind == "pooled":
        return {"logits": methods.pooled_logits(training, test, plan, len(dealer(0)))}
    if arm.kind == "fine-tuned":
        return _required(methods.fine_tuned_logits(shares, test, methods.run_on_shares(dealer, plan)))

    by_round = []

    def trace(state: State) -> None:
        if trial.traced:
            by_round.append(task.scoring.tally(test, methods.logits_of(state, test), state.plan))

    mishaps = Mishaps(arm.dropout, arm.update_loss, np.random.default_rng([trial.seed, trial.fold]))
    if arm.dropout or arm.update_loss:  # the paper has no quorum
        plan = plan.with_settings(quorum=1e-9)
    state = methods.run_on_shares(dealer, plan, trace, mishaps)
    traffic = np.mean([(done.bytes_down, done.bytes_up) for done in state.run.rounds], axis=0)
    arrays = {"logits": methods.logits_of(state, test), "by_round": np.array(by_round), "traffic": traffic}
    arrays["notes"] = np.array(task.notes(state.plan), str)
    if trial.audited:
        members = rest.select(np.isin(rest.group, training.group[task.divide(training, plan).training]))
        arrays["suspects"] = suspects(state, members, test, np.random.default_rng(trial.seed))
    return arrays


def _required(logits: Logits | None) -> dict[str, NDArray[Any]]:
    if logits is None:
        raise MibesError("no node has enough to train on by itself.")
    return {"logits": logits}

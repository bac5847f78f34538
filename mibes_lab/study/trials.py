"""One arm on one fold. Its result is a file named after all that went into it, which is how a study resumes."""

import hashlib
import io
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.errors import MibesError
from mibes.examples import Examples
from mibes.files import write_atomically
from mibes.plan import Plan
from mibes.tasks import get_task
from mibes.tasks.base import Dataset
from mibes_lab import methods
from mibes_lab.grid import Mishaps
from mibes_lab.study.design import Arm, Design
from mibes_lab.study.dividing import Fold, deal, folds
from server_app.rounds import State


class Setting(NamedTuple):
    dataset: Dataset[Any]
    plan: Plan[Any]
    examples: Examples
    folds: list[Fold]


@lru_cache(8)
def _read(task: str, paths: tuple[Path, ...], packet_loss: float) -> Dataset[Any]:
    return get_task(task).read(paths, packet_loss)


@lru_cache(8)
def _setting(task: str, paths: tuple[Path, ...], arm: Arm, most_folds: int) -> Setting:
    dataset = _read(task, paths, arm.packet_loss)
    plan = Plan(task, dataset.layout, arm.settings)
    examples = get_task(task).examples(dataset.whole, plan)
    return Setting(dataset, plan, examples, folds(examples, arm.split, plan, most_folds))


def setting(design: Design, arm: Arm) -> Setting:
    return _setting(design.task, design.paths, arm, design.most_folds)


def forget_data() -> None:
    _read.cache_clear()
    _setting.cache_clear()


@dataclass(frozen=True)
class Trial:
    arm: Arm
    fold: int
    traced: bool  # scored after every round

    def path(self, folder: Path, provenance: str) -> Path:
        return folder / f"{hashlib.sha256(f'{provenance} {self!r}'.encode()).hexdigest()[:24]}.npz"

    def cost(self) -> float:
        """Roughly, for the order of work and the time remaining."""
        return 3.0 if self.arm.settings.network == "transformer" else 1.0


def run_trial(design: Design, trial: Trial, path: Path) -> None:
    task, arm = get_task(design.task), trial.arm
    _, plan, examples, all_folds = setting(design, arm)
    held = all_folds[trial.fold].test
    training, test = examples.select(examples.trainable & ~held), examples.select(held)
    dealer = partial(deal, training, arm.partition, plan, trial.fold)
    arrays: dict[str, NDArray[Any]] = {}
    if arm.kind == "local":
        arrays["logits"] = methods.local_logits(
            {name: share for name, share in dealer(0).items() if len(share)}, test, plan
        )
    elif arm.kind == "pooled":
        arrays["logits"] = methods.pooled_logits(training, test, plan, len(dealer(0)))
    else:
        by_round = []

        def trace(state: State) -> None:
            if trial.traced:
                by_round.append(task.tally(test, methods.logits_of(state, test), state.plan))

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
    contents = io.BytesIO()
    np.savez(contents, allow_pickle=False, **arrays)
    write_atomically(path, contents.getvalue())

"""A site's numbered models, and the decision whether a new one takes over."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.learning.lookup import get_task
from mibes.learning.model_sync import VERSIONS
from mibes.learning.plan import Plan
from mibes.learning.released_model import FILE_NAME, Model
from mibes.learning.run_record import Run
from mibes.site import Site
from mibes.training.export import weights_in

WARM_RATE_SHARE = 0.05


class Releases:
    def __init__(self, site: Site, task: str) -> None:
        self.folder = site.models(task) / VERSIONS
        self._in_use, self._task = site.models(task) / FILE_NAME, get_task(task)

    def versions(self) -> dict[int, Path]:
        return dict(
            sorted((int(path.stem), path) for path in self.folder.glob("*.onnx") if path.stem.isdecimal())
        )

    def in_use(self) -> int | None:
        contents = self._in_use.read_bytes() if self._in_use.exists() else None
        return next(
            (n for n, path in reversed(self.versions().items()) if path.read_bytes() == contents), None
        )

    def add(self, contents: bytes) -> int:
        number = max(self.versions(), default=0) + 1
        write_atomically(self.folder / f"{number:04}.onnx", contents)
        self.use(number)
        return number

    def use(self, number: int | None) -> None:
        """None leaves the site with the rule."""
        if number is None:
            self._in_use.unlink(missing_ok=True)
        elif number in self.versions():
            write_atomically(self._in_use, Model(self.versions()[number]).contents)
        else:
            raise MibesError(f"There is no version {number}. See `mibes models`.")

    def roll_back(self) -> int | None:
        if (present := self.in_use()) is None:
            raise MibesError("No released model is in use, so there is nothing to roll back.")
        earlier = max((number for number in self.versions() if number < present), default=None)
        self.use(earlier)
        return earlier

    def rival(self, plan: Plan[Any]) -> bytes | None:
        """The model in use, unless it is broken or was made for the ward as it used to be."""
        try:
            model = Model(self._in_use)
        except MibesError:
            return None
        return None if model.misfit(plan.task, plan.layout) else model.contents

    def consider(self, contents: bytes, run: Run) -> str:
        """Release the model if it earned that. Returns the decision, in words."""
        ours = self._task.scoring.merit(run.metrics)
        if ours is None:
            word = self._task.group_word
            return f"Not released: the zones have too little from any validation {word} to show whether it is better."
        for name, metrics in (("the rule", run.rule), ("the model in use", run.in_use)):
            if (theirs := self._task.scoring.merit(metrics)) is not None and ours <= theirs:
                return f"Not released: it scores {ours:.3f}, and {name} {theirs:.3f}."
        return f"Released as version {self.add(contents)}."


def starting_point(plan: Plan[Any], in_use: bytes | None) -> tuple[Plan[Any], NDArray[np.float32] | None]:
    """For a task that goes on from the model in use: that model's weights, and a plan that moves them gently."""
    task = get_task(plan.task)
    if in_use is None or not task.warm_start:
        return plan, None
    model = Model(in_use)
    gentle = plan.with_settings(
        **task.network_sizes(model.plan), learning_rate=WARM_RATE_SHARE * plan.settings.learning_rate
    )
    return gentle, weights_in(model)

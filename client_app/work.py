"""A node's examples, divided as a plan says."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task
from mibes.learning.messages import flower_keys as keys
from mibes.learning.plan import Plan
from mibes.learning.privacy.private_scoring import nodes_scoring
from mibes.learning.scoring import Tally
from mibes.learning.splits import Parts
from mibes.learning.task import Scorer, Task


class Holding(NamedTuple):
    examples: Examples
    shortage: str  # what to say if none of them can be trained on


def holding(records: Any, plan: Plan[Any]) -> Holding:
    task = get_task(plan.task)
    return Holding(task.examples(records, plan), task.shortage(records))


@dataclass(frozen=True)
class Work:
    plan: Plan[Any]
    held: Holding

    @property
    def task(self) -> Task[Any, Any]:
        return get_task(self.plan.task)

    @cached_property
    def _parts(self) -> Parts:
        return self.task.divide(self.held.examples, self.plan)

    @cached_property
    def distinct(self) -> Examples:
        """Each training example, once."""
        return self.held.examples.select(self._parts.training)

    @cached_property
    def training(self) -> Examples:
        """Each training example, as often as training shows it."""
        times = self._parts.training * self.task.emphasis(self.held.examples, self.plan)
        shown = self.held.examples.select(np.repeat(np.arange(len(times)), times))
        return shown.repeated(self.plan.repeats) if self.plan.repeats else shown

    @cached_property
    def validation(self) -> Examples:
        return self.held.examples.select(self._parts.validation)

    @cached_property
    def held_out(self) -> Examples:
        return self.held.examples.select(self._parts.held_out)

    @property
    def shortage(self) -> str | None:
        """Why there is nothing to train on, as a code."""
        if len(self.training):
            return None
        return keys.ALL_HELD_OUT if self.held.examples.trainable.any() else self.held.shortage

    def tally(self, scorer: Scorer | None) -> Tally:
        """Of the held-out examples, as answered by `scorer` or else by the rule."""
        logits = self.task.logits(self.held_out, self.plan, scorer) if scorer else None
        return nodes_scoring(self.plan).tally(self.held_out, logits, self.plan)

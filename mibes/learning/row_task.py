"""The easy way to a new task: each example is a row of numbers, with a label of 0 or 1."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Layout
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.plan import Plan
from mibes.learning.scoring import probability
from mibes.learning.settings import Settings
from mibes.learning.study_hints import Candidates
from mibes.learning.task import Dataset, Inputs, Scorer, Standardised, Task
from mibes.readers.simulated import is_simulated


class Rows(NamedTuple):
    values: NDArray[np.float64]  # a column for each of the task's `columns`. NaN is a blank
    label: NDArray[np.int64]  # UNLABELLED where it is not known
    group: NDArray[np.str_]  # such as the person whom the row is about
    node: NDArray[np.str_]  # the name of the node that would hold it

    def select(self, rows: NDArray[np.bool_]) -> "Rows":
        return Rows._make(column[rows] for column in self)


class RowSettings(Settings):
    rounds: int = 6
    steps: int = 200
    learning_rate: float = 3e-3


class RowTask(Standardised[Any], Task[Any, Rows]):
    """A subclass names its `columns`, and says how to `read_rows` from files and `load` them from a store."""

    settings_type = RowSettings
    predict_columns = ("row", "probability", "answer")
    columns: ClassVar[tuple[str, ...]]

    @abstractmethod
    def read_rows(self, paths: Sequence[Path]) -> Rows: ...

    def read(self, paths: Sequence[Path]) -> Dataset[Rows]:
        rows = self.read_rows(paths)
        layout = Layout(bare_nodes=tuple(np.unique(rows.node).tolist()))
        by_node = {node: rows.select(rows.node == node) for node in layout.nodes}
        groups = list(dict.fromkeys(rows.group.tolist()))
        return Dataset(layout, rows, by_node, groups, simulated=any(map(is_simulated, paths)))

    def examples(self, records: Rows, plan: Plan[Any]) -> Examples:
        names, places = np.unique(records.node, return_inverse=True)
        nodes = {node: place for place, node in enumerate(plan.layout.nodes)}
        return Examples.of_rows(
            records.values,
            records.label,
            records.group,
            node=np.array([nodes.get(name, 0) for name in names.tolist()], np.int64)[places],
        )

    def standardised_count(self, plan: Plan[Any]) -> int:
        return len(self.columns)

    def input_count(self, plan: Plan[Any]) -> int:
        return len(self.columns)

    def inputs(self, examples: Examples, plan: Plan[Any], rng: np.random.Generator | None = None) -> Inputs:
        return plan.scaled(examples.source[examples.index])

    def candidates(self, records: Rows, plan: Plan[Any]) -> Candidates:
        known = records.select(records.label != UNLABELLED)
        columns = dict(zip(self.columns, known.values.T, strict=True))
        return Candidates(known.label, known.group, columns, signals=frozenset(self.columns))

    def predict(self, paths: Sequence[Path], plan: Plan[Any], scorer: Scorer) -> Iterator[Sequence[object]]:
        examples = self.examples(self.read_rows(paths), plan)
        probabilities = probability(self.logits(examples, plan, scorer)[:, 0])
        for row, chance in enumerate(probabilities.tolist(), start=1):
            yield row, f"{chance:.6f}", self.classes(plan)[chance >= 0.5]

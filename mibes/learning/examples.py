"""The form in which every task hands its records to training and scoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

UNLABELLED = -1
UNASSIGNED, TRAINING, VALIDATION, TEST = range(4)  # the parts of a fixed split
COLUMNS = {
    "index": np.int64,
    "label": np.int64,
    "trainable": bool,
    "severe": bool,
    "group": str,
    "node": np.int64,
    "part": np.int8,
}


@dataclass(frozen=True)
class Examples:
    """Moments to decide on, in time order. Inputs are built on demand from `source[index]` and its past."""

    source: Any  # an array, or a task's own object with an `nbytes`
    index: NDArray[np.int64]
    label: NDArray[np.int64]  # UNLABELLED for moments that only lead up to labelled ones
    trainable: NDArray[np.bool_]
    severe: NDArray[np.bool_]
    group: NDArray[np.str_]  # never split between training and testing, and never sent to the server
    node: NDArray[np.int64]  # position in `layout.nodes` of the node whose own model would answer
    part: NDArray[np.int8]  # where the data itself says what its groups are for

    @classmethod
    def of_rows(
        cls, rows: NDArray[Any], label: NDArray[np.int64], group: NDArray[np.str_], node: NDArray[np.int64]
    ) -> Self:
        """Each row is an example by itself. Every class but the first is severe."""
        return cls(
            source=rows,
            index=np.arange(len(rows)),
            label=label,
            trainable=label != UNLABELLED,
            severe=label > 0,
            group=group,
            node=node,
            part=np.full(len(rows), UNASSIGNED, np.int8),
        )

    def __len__(self) -> int:
        return len(self.index)

    def blocks(self, size: int) -> Iterator[Self]:
        return (self.select(slice(start, start + size)) for start in range(0, len(self), size))

    def select(self, rows: NDArray[Any] | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in COLUMNS})

    def repeated(self, by_class: Sequence[float]) -> Self:
        """Each example as often as its class says. A fraction is made up over the examples in turn."""
        totals = np.floor(np.cumsum(np.array(by_class)[self.label]) + 1e-6).astype(np.int64)
        return self.select(np.repeat(np.arange(len(self)), np.diff(totals, prepend=0)))

    def rows_by_group(self) -> list[NDArray[np.int64]]:
        """Each group's rows, in their order."""
        order = np.argsort(self.group, kind="stable")
        starts = np.unique(self.group[order], return_index=True)[1]
        return np.split(order, starts)[1:]

    def runs(self) -> list[slice]:
        """The stretches of consecutive moments. A decoder starts afresh with each."""
        starts = np.flatnonzero(np.diff(self.index, prepend=-2) != 1).tolist()
        return [slice(start, end) for start, end in pairwise([*starts, len(self)])]

    @classmethod
    def join(cls, parts: Sequence[Self], empty: NDArray[Any]) -> Self:
        """`empty` is a source with no rows, which gives the shape when there are no parts."""
        offsets = np.cumsum([0, *(len(part.source) for part in parts)])
        moved = [
            replace(part, index=part.index + offset) for part, offset in zip(parts, offsets, strict=False)
        ]
        columns = {
            name: np.concatenate([np.zeros(0, kind), *(getattr(part, name) for part in moved)])
            for name, kind in COLUMNS.items()
        }
        return cls(source=np.concatenate([empty, *(part.source for part in parts)]), **columns)

"""A table that has been read. Every row knows its line, so that every complaint can name it."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mibes.core.cells import is_blank, number
from mibes.core.errors import MibesError, Rejected
from mibes.readers.columns import SAME, Found, Unit

log = logging.getLogger(__name__)
T = TypeVar("T")


class Problem(NamedTuple):
    line: int
    reason: str
    detail: str


@dataclass(frozen=True)
class Coded(Generic[T]):
    """A column whose rows share a few values. Row `n` has `values[codes[n]]`."""

    codes: NDArray[np.int32]
    values: list[T]

    def array(self, kind: type = np.float64) -> NDArray[Any]:
        return np.array(self.values, kind)[self.codes]

    def rows_by_value(self) -> dict[T, NDArray[np.intp]]:
        by_code = np.argsort(self.codes, kind="stable")
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.values)))
        return dict(zip(self.values, np.split(by_code, ends)[:-1], strict=True))

    def first_row_of(self, value: T) -> int:
        return int(np.argmax(self.codes == self.values.index(value)))


@dataclass
class Table:
    path: Path
    lines: NDArray[np.int32]
    # Only the columns that the file has. One whose cells are all numbers or blank holds floats, and any other text.
    cells: dict[str, NDArray[Any]]
    header: dict[str, Found] = field(default_factory=dict)  # empty if the file has none
    units: dict[str, Unit] = field(default_factory=dict)  # where a heading names one
    preamble: list[Problem] = field(default_factory=list)  # a title or boot text above the table
    rejected: list[Problem] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def fail(self, row: int, cause: object) -> MibesError:
        return MibesError(f"{self.path}:{self.lines[row]}: {cause}")

    def select(self, rows: NDArray[Any]) -> "Table":
        return replace(
            self, lines=self.lines[rows], cells={name: cells[rows] for name, cells in self.cells.items()}
        )

    def texts(self, column: str) -> Coded[str]:
        """In the order in which they first appear. A column that the file lacks is all blanks."""
        import pandas as pd

        if column not in self.cells:
            return Coded(np.zeros(len(self), np.int32), [""] if len(self) else [])
        codes, values = pd.factorize(self.cells[column], use_na_sentinel=False)
        return Coded(codes.astype(np.int32), list(map(_as_text, values.tolist())))

    def coded(self, column: str, parser: Callable[[str, str], T]) -> Coded[T]:
        """Each distinct cell is parsed once, and equal values share a code. The first bad cell stops the command."""
        texts = self.texts(column)
        codes_by_value: dict[T, int] = {}
        new_codes = []
        for text in texts.values:
            try:
                value = parser(text, column)
            except Rejected as error:
                raise self.fail(texts.first_row_of(text), error) from None
            new_codes.append(codes_by_value.setdefault(value, len(codes_by_value)))
        return Coded(np.array(new_codes, np.int32)[texts.codes], list(codes_by_value))

    def parse(self, column: str, parser: Callable[[str, str], T]) -> list[T]:
        """A value for each row."""
        coded = self.coded(column, parser)
        return [coded.values[code] for code in coded.codes.tolist()]

    def numbers(self, column: str) -> NDArray[np.float64]:
        """In the column's own unit. A blank is NaN."""
        values = self.cells.get(column)
        if values is None or values.dtype == object:
            values = self.coded(column, number_or_blank).array()
        unit = self.units.get(column, SAME)
        return values if unit == SAME else values * unit.factor + unit.offset

    def required_numbers(self, column: str) -> NDArray[np.float64]:
        values = self.numbers(column)
        if (is_missing := np.isnan(values)).any():
            raise self.fail(int(is_missing.argmax()), f"{column} is blank")
        return values


def joined(parts: Sequence[Table]) -> Table:
    """One file's chunks as a whole. Each gives up its columns as they are copied, to spare memory."""
    cells = {name: np.concatenate([part.cells.pop(name) for part in parts]) for name in list(parts[0].cells)}
    return replace(
        parts[0],
        lines=np.concatenate([part.lines for part in parts]),
        cells=cells,
        rejected=[problem for part in parts for problem in part.rejected],
    )


def number_or_blank(text: str, column: str) -> float:
    return np.nan if is_blank(text) else number(text, column)


def warn(path: Path, problems: Iterable[Problem], most: int = 20) -> None:
    problems = sorted(problems)
    for problem in problems[:most]:
        log.warning("%s:%d: %s", path, problem.line, problem.detail)
    if len(problems) > most:
        log.warning("%s: and %d more lines with problems", path, len(problems) - most)


def _as_text(cell: str | float) -> str:
    if isinstance(cell, str):
        return cell.strip()
    return "" if np.isnan(cell) else repr(cell)

"""Tell a column of numbers from one of categories, and hold a whole table compactly."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mibes.core import cells
from mibes.core.cells import folded
from mibes.core.errors import MibesError
from mibes.readers.table_rows import DECIMAL_COMMA, GROUPED
from mibes.tasks.table import cell_kinds
from mibes.tasks.table.files import chunks_of

MOST_CELLS = 200_000_000
LARGEST = 1e30  # so that a square still fits a sum


class Column(NamedTuple):
    heading: str
    values: NDArray[np.float32]  # numbers, or positions in `categories`. NaN is a blank
    categories: list[str] | None  # each as it was first spelt. None for a column of numbers


@dataclass(frozen=True)
class Columns:
    by_name: dict[str, Column]  # by folded heading
    length: int
    labels: Column | None = None  # kept with them only until the nodes have agreed on the classes

    @property
    def nbytes(self) -> int:
        return sum(column.values.nbytes for column in self.by_name.values())

    def __len__(self) -> int:
        return self.length


class _Builder:
    """A column's chunks. Text is kept as codes, and whether it was all numbers after all is settled at the end."""

    def __init__(self, heading: str) -> None:
        self._heading = heading
        self._parts: list[tuple[NDArray[np.float32], list[str] | None]] = []
        self._stray: tuple[str, str] | None = None  # where the first cell that is no number is, and its text

    def add(self, chunk: "pd.Series[float]", path: Path, *, is_text: bool) -> None:
        if chunk.dtype.kind in "iuf" and not is_text:
            self._parts.append((self._checked(chunk.to_numpy(np.float64), chunk.index, path), None))
            return
        codes, distinct = pd.factorize(chunk)
        texts = [cell_kinds.as_text(value) for value in distinct]
        numbers = (
            None
            if is_text
            else self._as_numbers(texts, lambda place: f"{path}:{chunk.index[(codes == place).argmax()]}")
        )
        if numbers is None:
            categories = [cell_kinds.with_decimal_point(text) for text in texts]
            self._parts.append((np.where(codes < 0, np.nan, codes).astype(np.float32), categories))
        else:
            self._parts.append((self._checked(np.array([*numbers, np.nan])[codes], chunk.index, path), None))

    def add_blanks(self, count: int) -> None:
        self._parts.append((np.full(count, np.nan, np.float32), None))

    def finish(self, *, must_be_numbers: bool) -> Column:
        parts, self._parts = self._parts, []
        if all(texts is None for _, texts in parts):
            return Column(self._heading, np.concatenate([values for values, _ in parts]), None)
        spellings: dict[str, tuple[int, str]] = {}
        recoded = []
        for values, texts in parts:
            if texts is None:
                codes, numbers = pd.factorize(values)
                values, texts = np.where(codes < 0, np.nan, codes), [f"{number:.7g}" for number in numbers]
            places = [
                spellings.setdefault(folded(text), (len(spellings), text))[0] if text else np.nan
                for text in texts
            ]
            recoded.append(np.array([*places, np.nan], np.float32)[np.nan_to_num(values, nan=-1).astype(int)])
        categories = [text for _, text in spellings.values()]
        column = Column(self._heading, np.concatenate(recoded), categories)
        if self._stray and not must_be_numbers and cell_kinds.are_dates(categories):
            return Column(self._heading, np.full_like(column.values, np.nan), None)
        if self._stray and (must_be_numbers or cell_kinds.are_mostly_numbers(categories)):
            raise MibesError(
                f"{self._stray[0]}: {self._heading} is a column of numbers, but has {cells.quoted(self._stray[1])}. "
                "Leave only a number in each cell."
                + ("" if must_be_numbers else " Or name the column in category_columns or ignore_columns.")
            )
        return column

    def _as_numbers(self, texts: list[str], place_of: Callable[[int], str]) -> list[float] | None:
        commas = [text for text in texts if DECIMAL_COMMA.fullmatch(text)]
        numbers = [cell_kinds.as_number(text) for text in texts]
        if None in numbers:
            place = numbers.index(None)
            self._stray = self._stray or (place_of(place), texts[place])
            return None
        if commas and all(map(GROUPED.fullmatch, commas)):
            raise MibesError(
                f"{place_of(texts.index(commas[0]))}: the comma in {self._heading} {commas[0]!r} could be "
                "decimal or thousands. Save numbers without grouping."
            )
        return [number for number in numbers if number is not None]

    def _checked(
        self, numbers: NDArray[np.floating], lines: "pd.Index[int]", path: Path
    ) -> NDArray[np.float32]:
        if (is_huge := np.abs(numbers) > LARGEST).any():
            raise MibesError(
                f"{path}:{lines[int(is_huge.argmax())]}: {self._heading} is too large, or is infinite."
            )
        return numbers.astype(np.float32)


def read_columns(
    paths: Sequence[Path],
    expected: Collection[str],
    as_text: Collection[str],
    as_numbers: Collection[str] = (),
    wanted: Callable[[str], bool] = lambda name: True,
) -> Columns:
    """Several files are one table, in which a column that one of them lacks is blank. Names are folded headings.

    A column of ids or dates comes back blank, unless it was asked for as text or as numbers.
    """
    builders: dict[str, _Builder] = {}
    length = 0
    for path in paths:
        for chunk in chunks_of(path, expected, as_text):
            headings = {folded(heading): heading for heading in chunk.columns if wanted(folded(heading))}
            for name, heading in headings.items():
                if name not in builders:
                    builders[name] = _Builder(heading)
                    builders[name].add_blanks(length)
                if cell_kinds.names_an_id(heading) and name not in (*as_text, *as_numbers):
                    builders[name].add_blanks(len(chunk))
                else:
                    builders[name].add(chunk[heading], path, is_text=name in as_text)
            for name in builders.keys() - headings.keys():
                builders[name].add_blanks(len(chunk))
            length += len(chunk)
            if length * len(builders) > MOST_CELLS or length >= 2**24:
                raise MibesError(f"{path}: a table may have {MOST_CELLS:,} cells, and {2**24:,} rows.")
    if not length:
        raise MibesError(f"{paths[0]}: has no rows.")
    columns = {name: builder.finish(must_be_numbers=name in as_numbers) for name, builder in builders.items()}
    return Columns(columns, length)

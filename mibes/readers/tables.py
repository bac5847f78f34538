"""Make rows of a table out of text, the way people save one."""

import csv
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mibes.core.cells import is_blank, number, quoted
from mibes.core.errors import MibesError, Rejected

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_LINE = 8192
DELIMITERS = ";\t|,"  # in a tie the comma loses, as it may be a decimal mark
# The time that the Arduino IDE's and PlatformIO's serial monitors put before each line.
MONITOR_STAMP = re.compile(r"^\d\d:\d\d:\d\d[.:]\d{3} -?> ")
HEARTBEATS = ("#MG1", "#MH1")  # in a capture of our gateway's output
NUMBER = re.compile(r"[-+−]?\d[\d.,]*([eE][-+]?\d+)?")
DECIMAL_COMMA = re.compile(r"[-+−]?\d*,\d+")
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Column:
    name: str
    aliases: tuple[str, ...] = ()
    numeric: bool = False
    required: bool = True


class Problem(NamedTuple):
    line: int
    reason: str
    detail: str


@dataclass
class Table:
    path: Path
    cells: dict[str, list[str]]  # an absent column is all blanks
    headings: dict[str, str] = field(default_factory=dict)  # column to the heading it had, if any
    lines: list[int] = field(default_factory=list)
    preamble: list[Problem] = field(default_factory=list)  # a title or boot text above the table
    rejected: list[Problem] = field(default_factory=list)

    def fail(self, row: int, cause: object) -> MibesError:
        return MibesError(f"{self.path}:{self.lines[row]}: {cause}")

    def parse(self, column: str, parser: Callable[[str, str], T]) -> list[T]:
        """A whole column's values. The first bad cell stops the command."""
        values: dict[str, T] = {}
        for text in dict.fromkeys(self.cells[column]):
            try:
                values[text] = parser(text, column)
            except Rejected as error:
                raise self.fail(self.cells[column].index(text), error) from None
        return list(map(values.__getitem__, self.cells[column]))

    def measurements(self, column: str) -> NDArray[np.float64]:
        """A blank is NaN."""
        return np.array(
            self.parse(column, lambda text, name: np.nan if is_blank(text) else number(text, name))
        )


def warn(path: Path, problems: Iterable[Problem], most: int = 20) -> None:
    problems = sorted(problems)
    for problem in problems[:most]:
        log.warning("%s:%d: %s", path, problem.line, problem.detail)
    if len(problems) > most:
        log.warning("%s: and %d more lines with problems", path, len(problems) - most)


def split(line: str, delimiter: str = ",") -> list[str]:
    """One line's cells. Lines are split singly, so that a stray quote in noise cannot swallow later rows."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    plain = line.replace("\r", " ").replace("\n", " ")
    return [cell.strip() for cell in next(csv.reader([plain], delimiter=delimiter, skipinitialspace=True))]


class TableParser:
    """Remembers a file's separator and header from one chunk to the next."""

    def __init__(self, path: Path, columns: Sequence[Column]) -> None:
        self._path, self._columns = path, columns
        self._names = {_plain(alias): c.name for c in columns for alias in (c.name, *c.aliases)}
        self._numeric = any(column.numeric and column.required for column in columns)
        self._usual = self._places = {column.name: place for place, column in enumerate(columns)}
        self._width, self._least = len(columns), sum(column.required for column in columns)
        self._required = self._least
        self._headings: dict[str, str] = {}
        self._delimiter, self._next_line, self._started = "", 1, False

    def read(self, text: str, wanted: re.Pattern[str] | None = None) -> Table:
        lines = [
            (at, MONITOR_STAMP.sub("", line) if line[2:3] == ":" else line)
            for at, line in enumerate(text.split("\n"), start=self._next_line)
            if not wanted or wanted.search(line)
        ]
        lines = [(at, line) for at, line in lines if line.strip() and not line.startswith(HEARTBEATS)]
        self._next_line += text.count("\n")
        if not self._delimiter:
            sample = lines[:200] + lines[:: len(lines) // 200 + 1]
            self._delimiter = _delimiter([line for _, line in sample], self._names, self._least)
        table = Table(self._path, {column.name: [] for column in self._columns})
        rows: list[tuple[str, ...]] = []

        for at, line in lines:
            cells = split(line[:MAX_LINE], self._delimiter)
            if not (filled := len(cells) - cells.count("")):
                continue
            has_number = any(map(NUMBER.fullmatch, cells))
            if not has_number and _is_header(cells, self._names):
                self._keep(rows, table)
                self._take_header(at, cells, table)
            elif filled < self._fewest or (
                self._numeric and not (has_number and (self._started or self._is_row(cells)))
            ):
                if self._started:
                    table.rejected.append(Problem(at, "noise", f"not a row, left out: {quoted(line)}"))
                else:
                    table.preamble.append(Problem(at, "preamble", f"skipped above the table: {quoted(line)}"))
                continue
            elif len(cells) < self._least or any(cells[self._width :]) or len(line) > MAX_LINE:
                expected = self._least if len(cells) < self._least else self._width
                cause = f"has {len(cells)} fields where {expected} are expected"
                table.rejected.append(Problem(at, "field_count", f"{cause}, left out: {quoted(line)}"))
            elif line.count('"') % 2 and len(cells) < len(self._headings):
                cause = "has a line break inside a cell, or a stray quote"
                table.rejected.append(Problem(at, "field_count", f"{cause}, left out: {quoted(line)}"))
            else:
                table.lines.append(at)
                rows.append(tuple(cells))
            self._started = True

        self._keep(rows, table)
        table.headings = self._headings
        _mend_decimal_commas(
            table, [column.name for column in self._columns if column.numeric], self._delimiter
        )
        return table

    def require_rows(self, table: Table) -> None:
        if not table.lines and (table.rejected or not table.headings):
            expected = ", ".join(column.name for column in self._columns if column.required)
            first = min(table.rejected or table.preamble, default=Problem(1, "empty", "the file is empty"))
            raise MibesError(
                f"{self._path}:{first.line}: {first.detail}. No row was found: expected CSV, saved as UTF-8, "
                f"with the columns {expected}."
            )

    @property
    def _fewest(self) -> int:
        """Filled cells in a row. One alone is a title or noise, unless a header says that the rest may be blank."""
        return min(2, self._required) if self._headings else 2

    def _is_row(self, cells: list[str]) -> bool:
        """A title may well hold one number, so a table without a header starts at a line with more."""
        needed = min(2, sum(column.numeric and column.required for column in self._columns))
        return sum(1 for cell in cells if NUMBER.fullmatch(cell)) >= needed

    def _take_header(self, at: int, cells: list[str], table: Table) -> None:
        places = _places(f"{self._path}:{at}", cells, self._names, self._columns)
        if not self._numeric and not self._headings:  # with no number to go by, a title passed for a row
            table.preamble += [Problem(n, "preamble", "skipped above the header") for n in table.lines]
            table.lines, table.cells = [], {name: [] for name in table.cells}
        self._headings = {name: _plain(cells[place]) for name, place in places.items()}
        self._least = max(places[column.name] for column in self._columns if column.required) + 1
        self._places, self._width = places, len(cells)
        # Later rows may be longer than a header that stops short.
        if list(places.items()) == list(self._usual.items())[: len(cells)]:
            self._places, self._width = self._usual, max(len(cells), len(self._columns))

    def _keep(self, rows: list[tuple[str, ...]], table: Table) -> None:
        found = list(zip_longest(*rows, fillvalue=""))
        for name, column in table.cells.items():
            place = self._places.get(name, len(found))
            column += found[place] if place < len(found) else [""] * len(rows)
        rows.clear()


@lru_cache(1024)
def _plain(heading: str) -> str:
    """`RSSI (dBm)` and `rssi_dbm` are the same heading."""
    return re.sub(r"[^a-z0-9]", "", heading.lower())


def _is_header(cells: list[str], names: dict[str, str]) -> bool:
    return len({names.get(_plain(cell)) for cell in cells} - {None}) >= 2


def _delimiter(sample: list[str], names: dict[str, str], needed: int) -> str:
    def rows(delimiter: str) -> Iterator[list[str]]:
        return (split(line[:MAX_LINE], delimiter) for line in sample)

    present = [delimiter for delimiter in DELIMITERS if any(delimiter in line for line in sample)] or [","]
    headed = [delimiter for delimiter in present if any(_is_header(row, names) for row in rows(delimiter))]
    return max(headed or present, key=lambda delimiter: sum(len(row) >= needed for row in rows(delimiter)))


def _places(
    where: str, header: list[str], names: dict[str, str], columns: Sequence[Column]
) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, heading in enumerate(header):
        name = names.get(_plain(heading))
        if name is None:
            continue
        if name in places:
            raise MibesError(
                f"{where}: both {header[places[name]]!r} and {heading!r} could be {name}. Keep one."
            )
        places[name] = place
    missing = [column.name for column in columns if column.required and column.name not in places]
    if missing:
        raise MibesError(f"{where}: the header has no {' or '.join(missing)} column.")
    return places


def _mend_decimal_commas(table: Table, numeric: list[str], delimiter: str) -> None:
    """Rewrite decimal commas as points, unless a mark could as well be grouping thousands."""
    marked = [name for name in numeric if "," in "".join(table.cells[name])]
    cells = [
        (name, row, text) for name in marked for row, text in enumerate(table.cells[name]) if "," in text
    ]
    commas = [(name, row, text) for name, row, text in cells if DECIMAL_COMMA.fullmatch(text)]
    if not commas:
        return
    points = [
        (name, row, text) for name in numeric for row, text in enumerate(table.cells[name]) if "." in text
    ]
    doubtful = [cell for cell in points if GROUPED.fullmatch(cell[2])]
    if delimiter != ";" and all(GROUPED.fullmatch(text) for _, _, text in commas):
        doubtful = commas
    if doubtful:
        name, row, text = doubtful[0]
        cause = f"the mark in {name} {text!r} could be decimal or thousands. Save numbers without grouping."
        raise table.fail(row, cause)
    for name, row, text in commas:
        table.cells[name][row] = text.replace(",", ".")

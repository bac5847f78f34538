"""Read a table the way people save one. Every reader of users' files goes through here."""

import csv
import gzip
import logging
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from mibes.cells import quoted
from mibes.errors import MibesError, Rejected

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_CHARACTERS = 256 * 2**20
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
        values: list[T] = []
        try:
            for text in self.cells[column]:
                values.append(parser(text, column))
        except Rejected as error:
            raise self.fail(len(values), error) from None
        return values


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


def read_table(path: Path, columns: Sequence[Column]) -> Table:
    """Rows of `path` under the names in `columns`, which is also the order assumed without a header."""
    lines = _read_lines(path)
    names = {_plain(alias): column.name for column in columns for alias in (column.name, *column.aliases)}
    needed = sum(column.required for column in columns)
    numeric = sum(column.numeric and column.required for column in columns)
    delimiter = _delimiter([line for _, line in lines[:200] + lines[:: len(lines) // 200 + 1]], names, needed)
    table = Table(path, {column.name: [] for column in columns})
    usual = {column.name: place for place, column in enumerate(columns)}
    places, width, least = usual, len(columns), needed

    for number, line in lines:
        cells = split(line[:MAX_LINE], delimiter)
        filled = len(cells) - cells.count("")
        if not filled:
            continue
        numbers = sum(1 for cell in cells if NUMBER.fullmatch(cell))
        if not numbers and _is_header(cells, names):
            places = _places(f"{path}:{number}", cells, names, columns)
            if not numeric and not table.headings:  # with no number to go by, a title passed for a row
                table.preamble += [Problem(n, "preamble", "skipped above the header") for n in table.lines]
                table.lines, table.cells = [], {column.name: [] for column in columns}
            table.headings = {name: _plain(cells[place]) for name, place in places.items()}
            width, least = len(cells), max(places[column.name] for column in columns if column.required) + 1
            if (
                list(places.items()) == list(usual.items())[:width]
            ):  # later rows may be longer than the header
                places, width = usual, max(width, len(columns))
            continue
        started = bool(table.headings or table.lines or table.rejected)
        if filled < 2 or numbers < min(numeric, 1 if started else 2):
            if started:
                table.rejected.append(Problem(number, "noise", f"not a row, left out: {quoted(line)}"))
            else:
                table.preamble.append(Problem(number, "preamble", f"skipped above the table: {quoted(line)}"))
        elif len(cells) < least or any(cells[width:]) or len(line) > MAX_LINE:
            cause = f"has {len(cells)} fields where {least if len(cells) < least else width} are expected"
            table.rejected.append(Problem(number, "field_count", f"{cause}, left out: {quoted(line)}"))
        else:
            table.lines.append(number)
            for name, column in table.cells.items():
                place = places.get(name, len(cells))
                column.append(cells[place] if place < len(cells) else "")

    if not table.lines and (table.rejected or not table.headings):
        expected = ", ".join(column.name for column in columns if column.required)
        first = min(table.rejected or table.preamble, default=Problem(1, "empty", "the file is empty"))
        raise MibesError(
            f"{path}:{first.line}: {first.detail}. No row was found: expected CSV, saved as UTF-8, "
            f"with the columns {expected}."
        )
    _mend_decimal_commas(table, [column.name for column in columns if column.numeric], delimiter)
    return table


def _read_lines(path: Path) -> list[tuple[int, str]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise MibesError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(text) > MAX_CHARACTERS:
        raise MibesError(f"{path}: holds more than {MAX_CHARACTERS // 2**20} MB of text. Split it.")
    lines = enumerate((MONITOR_STAMP.sub("", line) for line in text.split("\n")), start=1)
    return [(number, line) for number, line in lines if line.strip() and not line.startswith(HEARTBEATS)]


def _plain(heading: str) -> str:
    """`RSSI (dBm)` and `rssi_dbm` are the same heading."""
    return re.sub(r"[^a-z0-9]", "", heading.lower())


def _is_header(cells: list[str], names: dict[str, str]) -> bool:
    return len({names.get(_plain(cell)) for cell in cells} - {None}) >= 2


def _delimiter(sample: list[str], names: dict[str, str], needed: int) -> str:
    def fit(delimiter: str) -> tuple[bool, int]:
        rows = [split(line[:MAX_LINE], delimiter) for line in sample]
        return any(_is_header(row, names) for row in rows), sum(len(row) >= needed for row in rows)

    return max(DELIMITERS, key=fit)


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
    cells = [
        (name, row, text) for name in numeric for row, text in enumerate(table.cells[name]) if "," in text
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

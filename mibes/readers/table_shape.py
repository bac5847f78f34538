"""Work out from a file's first lines how its table was saved: its separator, its header, and where its rows begin."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mibes.core.cells import quoted
from mibes.core.errors import MibesError
from mibes.readers.columns import Column, Found, Headings
from mibes.readers.tables import Problem
from mibes.wire.framing import MAX_LINE, split

SAMPLE_LINES = 200
DELIMITERS = ";\t|,"  # in a tie the comma loses, as it may be a decimal mark
HEARTBEATS = ("#MG1", "#MH1")  # in a capture of our gateway's output
NUMBER = re.compile(r"[-+−]?\.?\d")  # how a number or a date begins
NOT_UTF8 = "is not UTF-8 text. Save it as CSV UTF-8."

# The time that a terminal program puts before each line. A date that is the row's own first cell does not match,
# as it is followed by the separator or by a time zone.
_STAMP = r"(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:[.:]\d+)?"
LOGGER_STAMP = re.compile(
    rf"""^(?:
        \[{_STAMP}\][ ]?  # Tera Term, minicom and tio
      | {_STAMP}[ ]-?>[ ]  # the serial monitors of Arduino and PlatformIO
      | {_STAMP}\t(?=[^\t\n]*,[^\t\n]*$)  # CoolTerm
      | {_STAMP}[ ](?=[\w\#])(?![A-Z]{{1,5}}\b|[ap]m\b)
    )""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class Shape:
    columns: Sequence[Column]
    delimiter: str
    places: dict[str, int]
    width: int  # the most cells that a row may have
    header: dict[str, Found]  # empty if the file has none
    unused: tuple[str, ...] = ()  # headings

    @cached_property
    def least(self) -> int:
        """The fewest cells that a row may have."""
        return 1 + max((self.places[column.name] for column in self.columns if column.required), default=0)

    @cached_property
    def numeric_places(self) -> list[int]:
        return [self.places[c.name] for c in self.columns if c.numeric and c.name in self.places]

    @cached_property
    def needs_numbers(self) -> bool:
        return any(column.numeric and column.required for column in self.columns)

    def count_numbers(self, cells: Sequence[str]) -> int:
        return sum(1 for place in self.numeric_places if place < len(cells) and NUMBER.match(cells[place]))


@dataclass(frozen=True)
class Opening:
    shape: Shape
    preamble: list[Problem]
    lines_above_rows: int


def read_opening(path: Path, lines: Sequence[str], columns: Sequence[Column]) -> Opening:
    """`lines` are the file's first. Raises if no table begins in them."""
    headings = Headings(columns)
    filled = [(number, line[:MAX_LINE]) for number, line in enumerate(lines, start=1) if line.strip()]
    delimiter = _delimiter([line for _, line in filled], headings, columns)
    by_position = Shape(columns, delimiter, _usual_places(columns), len(columns), header={})
    preamble: list[Problem] = []
    first_row: Opening | None = None
    above: tuple[int, list[str]] = 0, []

    for number, line in filled:
        cells = split(line, delimiter)
        if not any(cells) or line.startswith(HEARTBEATS):
            continue
        if is_header(cells, headings):
            return Opening(headed_shape(cells, by_position, f"{path}:{number}"), preamble, number)
        if first_row is None and _is_first_row(cells, by_position):
            first_row = Opening(by_position, preamble.copy(), number - 1)
            if by_position.needs_numbers:
                _refuse_unknown_header(path, *above, cells, by_position)
                return first_row
            above = number, cells  # with no number to go by, this may be a title or an unknown header
        elif first_row is None:
            above = number, cells
        elif number > first_row.lines_above_rows + SAMPLE_LINES:
            break
        preamble.append(Problem(number, "preamble", f"skipped above the table: {quoted(line)}"))

    if first_row is None:
        raise no_rows(path, lines, preamble, columns)
    if headings.count_known(above[1]):
        headings.find(above[1], f"{path}:{above[0]}")  # it raises, naming what this header lacks
    return first_row


def is_header(cells: Sequence[str], headings: Headings) -> bool:
    return headings.count_known(cells) >= 2


def headed_shape(header: Sequence[str], saved_as: Shape, where: str) -> Shape:
    columns = saved_as.columns
    found = Headings(columns).find(header, where)
    places = {name: column.place for name, column in found.items()}
    unused = tuple(
        heading for place, heading in enumerate(header) if heading and place not in places.values()
    )
    width = len(header)
    is_in_usual_order = places == _usual_places(columns[:width]) and len(places) == width
    if is_in_usual_order and all(column.unheaded for column in columns[width:]):
        places = _usual_places(columns)
        width = len(columns)
    return Shape(columns, saved_as.delimiter, places, width, found, unused)


def no_rows(
    path: Path, lines: Sequence[str], problems: Sequence[Problem], columns: Sequence[Column]
) -> MibesError:
    if any("\ufffd" in line or "\0" in line for line in lines[:SAMPLE_LINES]):
        return MibesError(f"{path}: {NOT_UTF8}")
    first = min(problems, default=Problem(1, "empty", "the file is empty"))
    expected = ", ".join(column.name for column in columns if column.required)
    return MibesError(
        f"{path}:{first.line}: {first.detail}. No row was found: expected CSV with the columns {expected}."
    )


def _usual_places(columns: Sequence[Column]) -> dict[str, int]:
    return {column.name: place for place, column in enumerate(columns)}


def _is_first_row(cells: Sequence[str], shape: Shape) -> bool:
    """A title may well hold one number, so a table without a header starts at a line with more."""
    needed = min(2, sum(column.numeric and column.required for column in shape.columns))
    numbers = sum(1 for cell in cells if NUMBER.match(cell))
    return len(cells) >= shape.least and sum(map(bool, cells)) >= 2 and numbers >= needed


def _refuse_unknown_header(
    path: Path, number: int, above: Sequence[str], row: Sequence[str], shape: Shape
) -> None:
    """Columns under headings that are not known may be in any order, so they are never read by position."""
    is_like_a_header = sum(map(bool, above)) >= shape.least and len(above) == len(row)
    if is_like_a_header:
        names = ", ".join(column.name for column in shape.columns if column.required)
        raise MibesError(
            f"{path}:{number}: the header {quoted(','.join(above))} does not name the columns {names}."
        )


def _delimiter(lines: Sequence[str], headings: Headings, columns: Sequence[Column]) -> str:
    """One that makes a header of some line and, of those, the one that makes the most rows."""
    sample = [*lines[:SAMPLE_LINES], *lines[:: len(lines) // SAMPLE_LINES + 1]]
    needed = sum(column.required for column in columns)

    def merit(delimiter: str) -> tuple[bool, int]:
        rows = [split(line, delimiter) for line in sample]
        has_header = any(is_header(row, headings) for row in rows if not any(map(NUMBER.match, row)))
        return has_header, sum(len(row) >= needed for row in rows)

    present = [delimiter for delimiter in DELIMITERS if any(delimiter in line for line in sample)] or [","]
    return present[0] if len(present) == 1 else max(present, key=merit)

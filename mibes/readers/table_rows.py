"""Read a table's rows with pandas, once the lines that are not rows have been taken out and named."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.core.cells import BLANKS, quoted
from mibes.core.errors import MibesError, Rejected
from mibes.readers.columns import Headings
from mibes.readers.table_shape import HEARTBEATS, NUMBER, Shape, headed_shape, is_header
from mibes.readers.tables import Problem, Table, number_or_blank
from mibes.wire.framing import MAX_LINE, split

BLANK_SPELLINGS = sorted({*BLANKS, *map(str.upper, BLANKS), *map(str.title, BLANKS), "NaN"})
DECIMAL_COMMA = re.compile(r"[-+−]?\d*,\d+([eE][-+]?\d+)?")
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}([.,]\d{3})+")
SUMMARY_WORDS = "a summary of the rows"
SUMMARY = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)  # a row that a spreadsheet adds
LARGE_EXPONENT = re.compile(r"\+(?:09|1\d)")
ROUNDED = re.compile(r"\d([.,]\d{0,7})?e\+(09|1\d)", re.IGNORECASE)  # a Unix time, as a spreadsheet saves one


def read_rows(path: Path, shape: Shape, text: str, first_line: int) -> Table:
    """`text` is whole lines from below the header."""
    text = text if text.endswith("\n") or not text else text + "\n"
    try:
        return _Chunk(path, shape, text, first_line).read(trust_quotes=True)
    except _RunawayQuote:
        return _Chunk(path, shape, text, first_line).read(trust_quotes=False)


class _RunawayQuote(Exception):
    """A quote in the middle of a cell made pandas join two lines."""


class _Chunk:
    def __init__(self, path: Path, shape: Shape, text: str, first_line: int) -> None:
        self._path = path
        self._shape = shape
        self._text = text
        self._first_line = first_line
        self._headings = Headings(shape.columns)
        self._lines: list[str] | None = None
        self._rejected: list[Problem] = []

    def read(self, *, trust_quotes: bool) -> Table:
        shape = self._shape
        contents = self._text.encode()
        is_regular = _regular_lines(contents, shape, trust_quotes=trust_quotes)
        last_line = self._text.rstrip().rpartition("\n")[2]
        if SUMMARY.fullmatch(split(last_line[:MAX_LINE], shape.delimiter)[0]):
            is_regular[self._text.rstrip().count("\n")] = False
        kept = np.arange(len(is_regular), dtype=np.int32)
        if not is_regular.all():
            contents, kept = self._without_other_lines(is_regular)

        cells = None if self._has_doubtful_spellings() else _parse(contents, shape, len(kept), numbers=True)
        has_text_for_numbers = cells is None
        cells = cells or _parse(contents, shape, len(kept), numbers=False) or {}
        units = {
            column.name: column.units[unit]
            for column in shape.columns
            if column.name in shape.header and (unit := shape.header[column.name].unit)
        }
        table = Table(
            self._path, self._first_line + kept, cells, shape.header, units, rejected=self._rejected
        )

        # Noise, an empty row or a repeated header can have the right number of cells, but has no number.
        doubtful = np.flatnonzero(~_has_a_number(table, shape))
        if others := [row for row in doubtful.tolist() if not self._is_row(int(kept[row]))]:
            table = table.select(np.delete(np.arange(len(table)), others))
        if has_text_for_numbers or any(column.numeric and column.as_text for column in shape.columns):
            _refuse_rounded_times(table, shape)
            _mend_decimal_commas(table, shape)
            _texts_to_numbers(table, shape)
        return table

    def _has_doubtful_spellings(self) -> bool:
        """Whether pandas might read a number that only its text shows to be rounded, or grouped in thousands."""
        may_be_rounded = "+" in self._text and LARGE_EXPONENT.search(self._text) is not None
        if self._shape.delimiter != ";":
            return may_be_rounded
        some_cells = re.split("[;\n]", self._text[:MAX_LINE])
        pointed = [cell for cell in some_cells if "." in cell and NUMBER.match(cell)]
        return may_be_rounded or (bool(pointed) and all(map(GROUPED.fullmatch, pointed)))

    def _line(self, place: int) -> str:
        self._lines = self._lines or self._text.split("\n")
        return self._lines[place]

    def _without_other_lines(self, is_regular: NDArray[np.bool_]) -> tuple[bytes, NDArray[np.int32]]:
        """The rows' text, and their places in the chunk. An irregular line that is a row is written out afresh."""
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._shape.delimiter, lineterminator="\n")
        kept = []
        for place, regular in enumerate(is_regular.tolist()):
            if regular:
                text.write(self._line(place) + "\n")
            elif self._is_row(place):
                writer.writerow(split(self._line(place), self._shape.delimiter)[: self._shape.width])
            else:
                continue
            kept.append(place)
        return text.getvalue().encode(), np.array(kept, np.int32)

    def _is_row(self, place: int) -> bool:
        """If it is not, and is neither empty nor expected, it is added to the rejected lines."""
        shape = self._shape
        line = self._line(place)
        number = self._first_line + place
        cells = split(line[:MAX_LINE], shape.delimiter)
        filled = sum(map(bool, cells))
        if not filled or line.startswith(HEARTBEATS):
            return False
        has_number = shape.count_numbers(cells) > 0
        if not has_number and is_header(cells, self._headings):
            self._check_repeated_header(cells, number)
            return False

        # One cell alone is a note or noise, unless a header says that the others may be blank.
        fewest = min(2, sum(column.required for column in shape.columns)) if shape.header else 2
        if SUMMARY.fullmatch(cells[0]):
            reason, cause = "noise", SUMMARY_WORDS
        elif filled < fewest or (shape.needs_numbers and not has_number) or "\0" in line:
            reason, cause = "noise", "not a row"
        elif len(cells) < shape.least:
            reason, cause = "field_count", f"has {len(cells)} fields where {shape.least} are expected"
        elif any(cells[shape.width :]) or len(line) > MAX_LINE:
            reason, cause = "field_count", f"has {len(cells)} fields where {shape.width} are expected"
        elif line.count('"') % 2 and len(cells) < len(shape.header):
            reason, cause = "field_count", "has a line break inside a cell, or a stray quote"
        else:
            return True
        self._rejected.append(Problem(number, reason, f"{cause}, left out: {quoted(line)}"))
        return False

    def _check_repeated_header(self, cells: list[str], number: int) -> None:
        shape = self._shape
        again = headed_shape(cells, shape, f"{self._path}:{number}")
        for name, found in again.header.items():
            unit = shape.header[name].unit if name in shape.header else found.unit
            if found.place != shape.places.get(name) or found.unit != unit:
                raise MibesError(
                    f"{self._path}:{number}: this header differs from the rows above it. Save them as two files."
                )


def _regular_lines(contents: bytes, shape: Shape, *, trust_quotes: bool) -> NDArray[np.bool_]:
    """Whether each line has a row's number of cells, and nothing that would trouble pandas."""
    characters = np.frombuffer(contents, np.uint8)
    ends = np.flatnonzero(characters == ord("\n"))

    def count_by_line(places: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.diff(np.searchsorted(places, ends), prepend=0)

    delimiters = np.flatnonzero(characters == ord(shape.delimiter))
    is_regular = np.diff(ends, prepend=0) <= MAX_LINE
    if b"\0" in contents:
        is_regular &= count_by_line(np.flatnonzero(characters == 0)) == 0
    if b'"' in contents:
        quotes = np.flatnonzero(characters == ord('"'))
        in_line = count_by_line(quotes)
        is_regular &= in_line % 2 == 0 if trust_quotes else in_line == 0
        before_line = np.cumsum(in_line) - in_line
        earlier_in_line = np.searchsorted(quotes, delimiters) - before_line[np.searchsorted(ends, delimiters)]
        delimiters = delimiters[earlier_in_line % 2 == 0]
    cells = count_by_line(delimiters) + 1
    return np.asarray(is_regular & (shape.least <= cells) & (cells <= shape.width))


def _parse(contents: bytes, shape: Shape, rows: int, *, numbers: bool) -> dict[str, NDArray[Any]] | None:
    """With `numbers`, numeric columns are read as such, and the result is None if any of their cells is not one."""
    import pandas as pd

    numeric = {
        str(shape.places[column.name])
        for column in shape.columns
        if numbers and column.numeric and not column.as_text and column.name in shape.places
    }
    wanted = [str(place) for place in shape.places.values()]
    header = shape.delimiter.join(map(str, range(shape.width))) + "\n"
    try:
        frame = pd.read_csv(
            io.BytesIO(header.encode() + contents),
            sep=shape.delimiter,
            usecols=wanted,
            dtype={place: np.float64 if place in numeric else object for place in wanted},
            na_values=dict.fromkeys(numeric, BLANK_SPELLINGS),
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=shape.delimiter != "\t",
            low_memory=False,
        )
    except pd.errors.ParserError:
        raise _RunawayQuote from None
    except ValueError:
        return None
    if len(frame) != rows:
        raise _RunawayQuote
    if any(np.isinf(frame[place].to_numpy()).any() for place in numeric):
        return None
    return {name: frame[str(place)].to_numpy() for name, place in shape.places.items()}


def _has_a_number(table: Table, shape: Shape) -> NDArray[np.bool_]:
    """False is only a doubt, which a look at the whole line settles."""
    found = np.zeros(len(table), bool)
    for column in shape.columns:
        if found.all():
            break
        if column.numeric and column.name in table:
            cells = table.cells[column.name]
            if cells.dtype == object:
                texts = table.texts(column.name)
                found |= np.array([text.lstrip("-")[:1].isdigit() for text in texts.values], bool)[
                    texts.codes
                ]
            else:
                found |= ~np.isnan(cells)
    return found


def _refuse_rounded_times(table: Table, shape: Shape) -> None:
    for column in shape.columns:
        if column.is_time and table.cells[column.name].dtype == object:
            texts = table.texts(column.name)
            if rounded := next(filter(ROUNDED.fullmatch, texts.values), None):
                cause = f"{column.name} {rounded!r} was rounded by a spreadsheet. Format it as a number."
                raise table.fail(texts.first_row_of(rounded), cause)


def _mend_decimal_commas(table: Table, shape: Shape) -> None:
    """Rewrite decimal commas as points, unless a mark could as well be grouping thousands."""
    names = [
        c.name for c in shape.columns if c.numeric and c.name in table and table.cells[c.name].dtype == object
    ]
    columns = {name: table.texts(name) for name in names}
    marked = [(name, text) for name in names for text in columns[name].values if "," in text or "." in text]
    commas = [(name, text) for name, text in marked if DECIMAL_COMMA.fullmatch(text)]
    doubtful = [(name, text) for name, text in marked if "." in text and GROUPED.fullmatch(text)]
    # Where semicolons separate the cells, a point may be grouping even if no comma shows it.
    is_only_grouped = shape.delimiter == ";" and len(doubtful) == len(marked)
    if not commas and not is_only_grouped:
        return
    if shape.delimiter != ";" and all(GROUPED.fullmatch(text) for _, text in commas):
        doubtful = commas
    if doubtful:
        name, text = doubtful[0]
        cause = f"the mark in {name} {text!r} could be decimal or thousands. Save numbers without grouping."
        raise table.fail(columns[name].first_row_of(text), cause)
    for name, texts in columns.items():
        mended = [text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text for text in texts.values]
        table.cells[name] = np.array(mended, object)[texts.codes]


def _texts_to_numbers(table: Table, shape: Shape) -> None:
    """A column with a cell that is no number stays text, and its reader says what is wrong."""
    for column in shape.columns:
        if column.numeric and not column.as_text and column.name in table:
            if table.cells[column.name].dtype != object:
                continue
            texts = table.texts(column.name)
            try:
                values = [number_or_blank(text, column.name) for text in texts.values]
            except Rejected:
                continue
            table.cells[column.name] = np.array(values, np.float64)[texts.codes]

"""Find and read users' tables, whole or a chunk at a time. Every reader of their files goes through here."""

import gzip
import logging
import re
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from mibes.core.errors import MibesError
from mibes.readers.columns import Column
from mibes.readers.table_rows import read_rows
from mibes.readers.table_shape import LOGGER_STAMP, NOT_UTF8, no_rows, read_opening
from mibes.readers.tables import Table, joined, warn
from mibes.wire.framing import MAX_LINE

log = logging.getLogger(__name__)

MAX_CHARACTERS = 256 * 2**20  # in a table that is read whole
CHUNK_CHARACTERS = 2**22
OPENING_LINES = 2000  # a table must begin within this many


def table_paths(folder: Path, word: str, *, required: bool = True) -> list[Path]:
    """A table may be split over files that share its first word."""
    name = re.compile(rf"{word}([-_ ].*)?\.(csv|tsv)(\.gz)?", re.IGNORECASE)
    paths = sorted(path for path in folder.iterdir() if name.fullmatch(path.name))
    for path in paths:
        if path.with_name(path.name + ".gz") in paths:
            raise MibesError(f"{folder}: has both {path.name} and {path.name}.gz. Keep one.")
    if not paths and (workbook := next(folder.glob(f"{word}.xls*"), None)):
        raise MibesError(f"{workbook}: {NOT_UTF8}")
    if required and not paths:
        raise MibesError(f"{folder}: has no {word}.csv or {word}.csv.gz.")
    return paths


def folder_tables(
    folder: Path, word: str, columns: Sequence[Column], *, required: bool = True
) -> Iterator[Table]:
    """Each file of such a table, whole, with a warning for what is left out."""
    named: set[str] = set()
    for path in table_paths(folder, word, required=required):
        table = read_table(path, columns, named)
        warn(path, table.preamble + table.rejected)
        yield table


def read_table(path: Path, columns: Sequence[Column], named: set[str] | None = None) -> Table:
    """Rows of `path` under the names in `columns`, which is also the order assumed without a header.

    Columns that are not used get a warning, unless they are in `named`, to which they are then added.
    """
    texts = text_chunks(path, MAX_CHARACTERS)
    return joined(list(parse_chunks(path, texts, columns, set() if named is None else named)))


def read_chunks(path: Path, columns: Sequence[Column], named: set[str] | None = None) -> Iterator[Table]:
    """For tables of any length, with a warning for what is left out. Without `named`, other columns are expected."""
    for table in parse_chunks(path, text_chunks(path), columns, named):
        warn(path, table.preamble + table.rejected)
        if len(table):
            yield table


def parse_chunks(
    path: Path, texts: Iterator[str], columns: Sequence[Column], named: set[str] | None
) -> Iterator[Table]:
    text = next(texts, "")
    is_stamped = any(map(LOGGER_STAMP.match, text.split("\n", OPENING_LINES)[:OPENING_LINES]))
    if is_stamped:
        texts = (LOGGER_STAMP.sub("", later) for later in texts)
        text = LOGGER_STAMP.sub("", text)
    lines = text.split("\n", OPENING_LINES)
    opening = read_opening(path, lines[:OPENING_LINES], columns)
    shape = opening.shape
    if named is not None and (unused := [heading for heading in shape.unused if heading not in named]):
        log.warning("%s: these columns are not used: %s.", path, ", ".join(map(repr, unused)))
        named.update(unused)

    preamble = opening.preamble
    first_line = opening.lines_above_rows + 1
    for text in chain(["\n".join(lines[opening.lines_above_rows :])], texts):
        table = read_rows(path, shape, text, first_line)
        if first_line == opening.lines_above_rows + 1 and not len(table) and table.rejected:
            raise no_rows(path, lines, table.rejected, columns)
        table.preamble = preamble
        yield table
        preamble = []
        first_line += text.count("\n")


def text_chunks(path: Path, most_characters: float = float("inf")) -> Iterator[str]:
    """Whole lines. Bytes that are not UTF-8 are marked, as a serial capture has noise between good rows."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    characters = 0
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            while text := file.read(CHUNK_CHARACTERS) + file.readline(2 * MAX_LINE):
                characters += len(text)
                if characters > most_characters:
                    raise MibesError(
                        f"{path}: holds more than {most_characters / 2**20:.0f} MB of text. Split it."
                    )
                yield text
    except (OSError, EOFError, zlib.error) as error:
        raise MibesError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


class Coverage:
    """The times that each file of a split table has for each subject. A stray copy shows as an overlap."""

    def __init__(self) -> None:
        self._spans: defaultdict[Hashable, dict[Path, list[tuple[float, float]]]] = defaultdict(dict)

    def add(self, path: Path, subject: Hashable, start: float, end: float, words: str) -> None:
        by_file = self._spans[subject]
        for other in by_file.keys() - {path}:
            for other_start, other_end in by_file[other]:
                is_same = (start, end) == (other_start, other_end)
                if is_same or (start < other_end and other_start < end):
                    raise MibesError(
                        f"{path.parent}: {other.name} and {path.name} both have {words} for the same time. "
                        "If one is a copy or an old version, move it out of the folder."
                    )
        by_file.setdefault(path, []).append((start, end))


def conflict(table: Table, row: int, subject: str, first_path: Path) -> MibesError:
    """For something that is listed twice, in different ways."""
    place = "above" if first_path == table.path else f"in {first_path.name}"
    return table.fail(row, f"{subject} is already listed {place}, differently.")

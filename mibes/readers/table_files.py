"""Find and read users' tables, whole or a chunk at a time. Every reader of their files goes through here."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from mibes.core.errors import MibesError
from mibes.readers.tables import MAX_LINE, Column, Table, TableParser, warn

MAX_CHARACTERS = 256 * 2**20
CHUNK_CHARACTERS = 2**21


def table_paths(folder: Path, word: str, *, required: bool = True) -> list[Path]:
    """A table may be split over files that share its first word."""
    pattern = re.compile(rf"{word}([-_ ].*)?\.(csv|tsv)(\.gz)?", re.IGNORECASE)
    paths = sorted(path for path in folder.iterdir() if pattern.fullmatch(path.name))
    if required and not paths:
        raise MibesError(f"{folder}: has no {word}.csv or {word}.csv.gz.")
    for path in paths:
        if path.with_name(path.name + ".gz") in paths:
            raise MibesError(f"{folder}: has both {path.name} and {path.name}.gz. Keep one.")
    return paths


def folder_table(
    folder: Path, word: str, columns: Sequence[Column], *, required: bool = True
) -> Iterator[Table]:
    """Such a table, a chunk at a time, with a warning for each line that is left out."""
    for path in table_paths(folder, word, required=required):
        yield from read_chunks(path, columns)


def read_table(path: Path, columns: Sequence[Column]) -> Table:
    """Rows of `path` under the names in `columns`, which is also the order assumed without a header."""
    reader, text = TableParser(path, columns), next(_texts(path, MAX_CHARACTERS))
    if len(text) > MAX_CHARACTERS:
        raise MibesError(f"{path}: holds more than {MAX_CHARACTERS // 2**20} MB of text. Split it.")
    table = reader.read(text)
    reader.require_rows(table)
    return table


def read_chunks(
    path: Path, columns: Sequence[Column], wanted: re.Pattern[str] | None = None
) -> Iterator[Table]:
    """For long tables. Past the first chunk, lines that lack `wanted` are passed over, which is far quicker."""
    reader = TableParser(path, columns)
    for place, text in enumerate(_texts(path, CHUNK_CHARACTERS)):
        table = reader.read(text, wanted if place else None)
        if not place:
            reader.require_rows(table)
        warn(path, table.preamble + table.rejected)
        if table.lines:
            yield table


def _texts(path: Path, characters: int) -> Iterator[str]:
    """Whole lines. There is always a first, even of an empty file."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            texts = iter(lambda: file.read(characters) + file.readline(2 * MAX_LINE), "")
            yield next(texts, "")
            yield from texts
    except (OSError, EOFError, zlib.error) as error:
        raise MibesError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None

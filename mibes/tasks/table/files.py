"""Read a table whose columns are not known beforehand, as people save it. It comes in chunks, to spare memory."""

import csv
import io
import logging
import re
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mibes.core.cells import folded
from mibes.core.errors import MibesError
from mibes.readers.table_files import OPENING_LINES, text_chunks
from mibes.readers.table_rows import BLANK_SPELLINGS, DECIMAL_COMMA, SUMMARY
from mibes.readers.table_shape import DELIMITERS, NOT_UTF8

log = logging.getLogger(__name__)

CHUNK_ROWS = 50_000
MOST_COLUMNS = 1000
FRAME_FILE = "frame.npz"
# "None" is an ordinary category, as of a treatment. Among numbers it is a blank all the same.
BLANKS = [spelling for spelling in BLANK_SPELLINGS if spelling.lower() != "none"]


class Opening(NamedTuple):
    delimiter: str
    headings: list[str]
    lines_above_rows: int
    has_decimal_commas: bool


def chunks_of(path: Path, expected: Collection[str], as_text: Collection[str]) -> Iterator[pd.DataFrame]:
    """Each is indexed by line. The header is the line with the most of `expected`. Both lists have folded headings."""
    if path.name == FRAME_FILE:
        with np.load(path) as arrays:
            frame = pd.DataFrame(
                {heading: arrays[f"arr_{place}"] for place, heading in enumerate(arrays["headings"])}
            )
        yield frame.set_axis(frame.index + 1)
        return
    if path.is_dir() or path.suffix.lower() in (".xlsx", ".xls"):
        raise MibesError(f"{path}: is not a CSV file. Give the table as CSV UTF-8.")
    opening = _opening(path, expected)
    try:
        with warnings.catch_warnings():
            # pandas only warns of a row with more cells than there are headings.
            warnings.simplefilter("error", pd.errors.ParserWarning)
            reader = pd.read_csv(
                path,
                sep=opening.delimiter,
                decimal="," if opening.has_decimal_commas else ".",
                encoding="utf-8-sig",
                skiprows=opening.lines_above_rows,
                names=opening.headings,
                index_col=False,
                dtype={heading: object for heading in opening.headings if folded(heading) in as_text},
                na_values=BLANKS,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=opening.delimiter != "\t",
                chunksize=CHUNK_ROWS,
                low_memory=False,
            )
            for chunk in reader:
                yield _only_rows(path, chunk.set_axis(chunk.index + opening.lines_above_rows + 1))
    except UnicodeError:
        raise MibesError(f"{path}: {NOT_UTF8}") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning, OSError, EOFError) as error:
        raise MibesError(f"{path}: cannot be read as a table: {str(error).strip()}") from None


def save_frame(frame: pd.DataFrame, folder: Path) -> Path:
    """For worker processes to read, which is many times quicker than CSV."""
    columns = [
        column.to_numpy(np.float64, na_value=np.nan)
        if column.dtype.kind in "iuf" and not (column.abs() > 2**53).any()
        else column.astype(object).fillna("").to_numpy(str)
        for _, column in frame.items()
    ]
    headings = _named([str(heading) for heading in frame.columns], "The DataFrame")
    np.savez(folder / FRAME_FILE, *columns, headings=np.array(headings))
    return folder / FRAME_FILE


def _opening(path: Path, expected: Collection[str]) -> Opening:
    lines = next(text_chunks(path), "").split("\n", OPENING_LINES)[:OPENING_LINES]
    if any("\ufffd" in line or "\0" in line for line in lines):
        raise MibesError(f"{path}: {NOT_UTF8}")
    splits = [
        (
            next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), []),
            delimiter,
            number,
        )
        for number, line in enumerate(lines[:50], start=1)
        for delimiter in DELIMITERS
    ]
    cells, delimiter, number = max(
        splits, key=lambda split: (len(set(map(folded, split[0])) & set(expected)), sum(map(bool, split[0])))
    )
    if not any(cells):
        raise MibesError(f"{path}: is empty.")
    if any(line.strip(DELIMITERS + " ") for line in lines[: number - 1]):
        log.warning("%s: what is above line %d is taken to be a title, and skipped.", path, number)
    sample = csv.reader(io.StringIO("\n".join(lines[number:]), newline=""), delimiter=delimiter)
    sample_cells = [cell.strip() for row in sample for cell in row] if delimiter != "," else []
    has_points = any(re.fullmatch(r"-?\d*\.\d+", cell) for cell in sample_cells)
    has_commas = any(map(DECIMAL_COMMA.fullmatch, sample_cells)) and not has_points
    return Opening(delimiter, _named(cells, f"{path}:{number}"), number, has_commas and delimiter == ";")


def _named(cells: list[str], where: str) -> list[str]:
    if len(cells) > MOST_COLUMNS:
        raise MibesError(f"{where}: has {len(cells):,} columns, and a table may have {MOST_COLUMNS:,}.")
    headings = [
        " ".join(cell.split()) or f"unnamed column {place}" for place, cell in enumerate(cells, start=1)
    ]
    names = [folded(heading) for heading in headings]
    if twice := [heading for heading, name in zip(headings, names, strict=True) if names.count(name) > 1]:
        raise MibesError(f"{where}: has two columns named {twice[0]!r}. Rename one.")
    return headings


def _only_rows(path: Path, chunk: pd.DataFrame) -> pd.DataFrame:
    """Without empty lines, a header that is repeated, and a spreadsheet's row of totals."""
    chunk = chunk.dropna(how="all")
    first, last = chunk.iloc[:, 0], chunk.iloc[:, -1]
    if first.dtype.kind in "iuf" or chunk.empty:
        return chunk
    is_other = (first == chunk.columns[0]) & (last.isna() | (last == chunk.columns[-1]))
    if SUMMARY.fullmatch(str(first.iloc[-1])) and (first == first.iloc[-1]).sum() == 1:
        log.warning("%s:%d: a summary of the rows, left out.", path, chunk.index[-1])
        is_other.iloc[-1] = True
    return chunk[~is_other]

"""Read the first sheet of an .xlsx workbook as if it had been saved as CSV."""

import csv
import io
import warnings
import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from mibes.core.errors import MibesError
from mibes.readers.columns import Column
from mibes.readers.table_files import parse_chunks
from mibes.readers.tables import Table, joined

MOST_UNPACKED_BYTES = 20 * 2**20
MOST_ROWS = 20_000
MOST_COLUMNS = 100


def read_workbook(path: Path, columns: Sequence[Column]) -> Table:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise MibesError(f"{path}: unpacks to more than {MOST_UNPACKED_BYTES // 2**20} MB.")
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # about styles
            sheet = load_workbook(file, read_only=True, data_only=True).worksheets[0]
            sheet.reset_dimensions()
            rows = [row[:MOST_COLUMNS] for row in islice(sheet.iter_rows(values_only=True), MOST_ROWS)]
    except (zipfile.BadZipFile, KeyError, IndexError, ValueError, SyntaxError):
        raise MibesError(
            f"{path}: is not a workbook that can be read. Save it as .xlsx, or as CSV."
        ) from None

    width = max(map(len, rows), default=0)
    text = io.StringIO()
    for row in rows:
        cells = ["" if cell is None else " ".join(str(cell).split()) for cell in row]
        csv.writer(text, lineterminator="\n").writerow(cells + [""] * (width - len(cells)))
    return joined(list(parse_chunks(path, iter([text.getvalue()]), columns, set())))

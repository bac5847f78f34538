"""Read a list of residents from a CSV file or a workbook."""

from pathlib import Path
from typing import Any

from gateway_bridge.people.register import MOST_PRESENT, Listed
from mibes.core import cells
from mibes.core.errors import MibesError
from mibes.core.layout import Layout
from mibes.readers.columns import Column
from mibes.readers.table_files import read_table
from mibes.readers.table_rows import SUMMARY_WORDS
from mibes.readers.tables import warn
from mibes.readers.workbook import read_workbook

MOST_BYTES = 2**20
COLUMNS = (
    Column("name", ("resident", "resident_name", "full_name")),
    Column("tag", ("tag_id", "tag_number", "tag_no", "pendant"), numeric=True, as_text=True),
    Column("bedroom", ("room",), required=False),
    Column("at_risk", ("risk",), required=False),
)
NOTHING_IMPORTED = "Each row needs a name and a tag number. Nothing was imported."
MARKS = {"y": "yes", "x": "yes", "✓": "yes", "n": "no"}


def read_list(path: Path, layout: Layout) -> list[Listed]:
    """All of it, or an error that names the line."""
    if path.stat().st_size > MOST_BYTES:
        raise MibesError(
            f"{path}: is larger than {MOST_BYTES // 2**20} MB, which no list of residents needs."
        )
    table = (read_workbook if path.suffix.lower() == ".xlsx" else read_table)(path, COLUMNS)
    if refused := [problem for problem in table.rejected if not problem.detail.startswith(SUMMARY_WORDS)]:
        raise MibesError(f"{path}:{refused[0].line}: {refused[0].detail}. {NOTHING_IMPORTED}")
    if not 0 < len(table) <= MOST_PRESENT:
        raise MibesError(f"{path}: has {len(table):,} residents, and a list may have 1 to {MOST_PRESENT:,}.")
    warn(path, table.preamble + table.rejected)

    def bedroom(text: str, column: str) -> str | None:
        return None if cells.is_blank(text) else layout.room_named(cells.identifier(text, column))

    names = table.parse("name", cells.name)
    tags = table.parse("tag", cells.tag)
    for what, values in (("name", [name.casefold() for name in names]), ("tag", tags)):
        seen: set[object] = set()
        for row, value in enumerate(values):
            if value in seen:
                raise table.fail(row, f"that {what} is listed twice. Nothing was imported.")
            seen.add(value)
    parsers: dict[str, Any] = {"bedroom": bedroom, "at_risk": _is_marked}
    details = {column: table.parse(column, parser) for column, parser in parsers.items() if column in table}
    return [
        Listed(name, tag, {column: values[row] for column, values in details.items()})
        for row, (name, tag) in enumerate(zip(names, tags, strict=True))
    ]


def imported_words(rows: list[Listed]) -> str:
    return f"Imported {len(rows)} resident{'' if len(rows) == 1 else 's'}."


def _is_marked(text: str, column: str) -> bool:
    return not cells.is_blank(text) and bool(cells.flag(MARKS.get(text.lower(), text), column))

"""One resident's records in a zone's store, to export or to erase.

Besides windows and labels, that is every row of every table that has the columns `tag` and `time_ms`. A task's
own tables are therefore covered with no code of theirs.
"""

import base64
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from mibes.core.records import Span
from mibes.core.salvage import rows_of
from mibes.core.times import HOUR_MS
from mibes.messaging.payloads import Delivery
from mibes.zone_store.windows import Windows

Tables = dict[str, list[dict[str, Any]]]

IN_SPAN = "tag = ? AND time_ms BETWEEN ? AND ?"
LABEL_IN_SPAN = "tag = ? AND end_ms > ? AND start_ms <= ?"
ADVISORY_IN_SPAN = "body ->> 'tag' = ? AND body ->> 'time_ms' BETWEEN ? AND ?"
ROWS_A_PART = 1000


def conditions(database: sqlite3.Connection) -> dict[str, str]:
    """By table. Each takes a span's three values."""
    query = """SELECT tables.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
        WHERE tables.type = 'table' AND columns.name IN ('tag', 'time_ms') GROUP BY 1 HAVING count(*) = 2"""
    timed = [name for (name,) in database.execute(query)]
    return dict.fromkeys(timed, IN_SPAN) | {"labels": LABEL_IN_SPAN, "advisories": ADVISORY_IN_SPAN}


def erase(database: sqlite3.Connection, span: Span) -> None:
    """Within the caller's transaction. The span is remembered, since records of it may still be on their way."""
    database.execute("INSERT OR IGNORE INTO erased VALUES (?,?,?)", span)
    Windows(database).erase(span)
    for table, condition in conditions(database).items():
        database.execute(f'DELETE FROM "{table}" WHERE {condition}', span)


def without(spans: Sequence[Span], delivery: Delivery) -> Delivery:
    def is_kept(tag: int, *times_ms: int) -> bool:
        return not any(span.holds(tag, time_ms) for span in spans for time_ms in times_ms)

    kept = {
        "windows": [held for held in delivery.windows if is_kept(held[0].tag, held[0].time_ms)],
        "labels": [
            label for label in delivery.labels if is_kept(label.tag, label.start_ms, label.end_ms - 1)
        ],
        "verdicts": [verdict for verdict in delivery.verdicts if is_kept(verdict.tag, verdict.time_ms)],
    }
    return delivery.model_copy(update=kept)


def exported(database: sqlite3.Connection, spans: Sequence[Span]) -> Iterator[Tables]:
    """In parts that each fit in a message. Binary values are in Base64."""
    windows = Windows(database)
    for span in spans:
        for hour in windows.hours_of(span):
            start_ms = max(hour * HOUR_MS, span.start_ms)
            end_ms = min((hour + 1) * HOUR_MS - 1, span.end_ms)
            yield {"windows": [window._asdict() for window, _ in windows.between(span.tag, start_ms, end_ms)]}
        for table, condition in conditions(database).items():
            rows = list(rows_of(database, f'SELECT * FROM "{table}" WHERE {condition}', *span))
            for start in range(0, len(rows), ROWS_A_PART):
                yield {table: list(map(_as_json, rows[start : start + ROWS_A_PART]))}


def _as_json(row: dict[str, Any]) -> dict[str, Any]:
    return {
        name: base64.b64encode(value).decode() if isinstance(value, bytes) else value
        for name, value in row.items()
    }

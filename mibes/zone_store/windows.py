"""The part of a zone's store that holds windows: a compressed row for each minute of each tag.

A row for each window would make an SD card write several times as much, both to store it and to delete it.
"""

import json
import logging
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterable

from pydantic_core import to_json

from mibes.core.records import WINDOW_MS, Reading, Span, Window
from mibes.core.zone_routing import CONTEXT_MS

log = logging.getLogger(__name__)

MINUTE_MS = 60_000

Held = tuple[Window, bool]  # with whether it is the node's own, and not only context

# Format 2 had a row for each window. Their minutes stay as plain text until they are next written or expire.
FROM_FORMAT_2 = f"""
    CREATE TABLE minutes (
        minute INTEGER NOT NULL, tag INTEGER NOT NULL, own INTEGER NOT NULL, alarmed INTEGER NOT NULL,
        body BLOB NOT NULL, UNIQUE (minute, tag)
    );
    INSERT INTO minutes
        SELECT time_ms / {MINUTE_MS} AS minute, tag, sum(own), max(status), json_group_array(json_array(
            json_array(time_ms, tag, zone, anchor, rssi_dbm, seq, status, json(readings), json(dead)), own
        )) FROM windows WHERE json_valid(readings) AND json_valid(dead) GROUP BY minute, tag;
    DROP TABLE windows
"""


class Windows:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, windows: Iterable[Held]) -> None:
        """Within the caller's transaction. A window that is already here changes only by becoming the node's own."""
        by_row: defaultdict[tuple[int, int], list[Held]] = defaultdict(list)
        for window, is_own in windows:
            by_row[window.time_ms // MINUTE_MS, window.tag].append((window, is_own))
        for (minute, tag), arrivals in sorted(by_row.items()):
            merged = _without_repeats([*self._read(tag, minute, minute), *arrivals])
            own = sum(is_own for _, is_own in merged)
            is_alarmed = any(window.status for window, _ in merged)
            body = zlib.compress(to_json(merged))
            self._database.execute(
                "REPLACE INTO minutes VALUES (?,?,?,?,?)", (minute, tag, own, is_alarmed, body)
            )

    def between(self, tag: int, start_ms: int, end_ms: int) -> list[Held]:
        """A tag's windows in time order, context included."""
        found = self._read(tag, start_ms // MINUTE_MS, end_ms // MINUTE_MS)
        return [(window, is_own) for window, is_own in found if start_ms <= window.time_ms <= end_ms]

    def own(self, most: int | None = None) -> list[Window]:
        """The newest `most`, or all, in order of tag and time."""
        found: list[Window] = []
        last_minute = None
        for minute, body in self._database.execute("SELECT minute, body FROM minutes ORDER BY minute DESC"):
            if most is not None and len(found) >= most and minute != last_minute:
                break
            found += [window for window, is_own in _decode(body) if is_own]
            last_minute = minute
        newest = sorted(found, key=lambda window: -window.time_ms)[:most]
        return sorted(newest, key=lambda window: (window.tag, window.time_ms))

    def hours_of(self, span: Span) -> list[int]:
        """Counted from 1970, in which the tag has windows."""
        query = "SELECT DISTINCT minute / 60 FROM minutes WHERE tag = ? AND minute BETWEEN ? AND ? ORDER BY 1"
        found = self._database.execute(
            query, (span.tag, span.start_ms // MINUTE_MS, span.end_ms // MINUTE_MS)
        )
        return [hour for (hour,) in found]

    def erase(self, span: Span) -> None:
        """Within the caller's transaction. Its first and last minutes may also hold another wearer's windows."""
        first, last = span.start_ms // MINUTE_MS, span.end_ms // MINUTE_MS
        edges = [held for minute in {first, last} for held in self._read(span.tag, minute, minute)]
        self._database.execute(
            "DELETE FROM minutes WHERE tag = ? AND minute BETWEEN ? AND ?", (span.tag, first, last)
        )
        self.add(held for held in edges if not span.holds(span.tag, held[0].time_ms))

    def count_own(self) -> int:
        return int(self._database.execute("SELECT total(own) FROM minutes").fetchone()[0])

    def expire(self, keep_ms: float, now_ms: int) -> None:
        """Delete old minutes, but none with an alarm, a label, or the lead-up to a label.

        Age counts from the newest minute where that is earlier than now, so a replay of old records is kept.
        """
        (newest,) = self._database.execute("SELECT coalesce(max(minute), 0) FROM minutes").fetchone()
        before_ms = min((newest + 1) * MINUTE_MS, now_ms) - keep_ms
        statement = f"""
            DELETE FROM minutes WHERE minute < ? AND NOT alarmed AND NOT EXISTS (
                SELECT 1 FROM labels WHERE labels.tag = minutes.tag AND room != ''
                AND minute BETWEEN (start_ms - {CONTEXT_MS}) / {MINUTE_MS} AND (end_ms + {WINDOW_MS}) / {MINUTE_MS}
            )"""
        with self._database:
            self._database.execute(statement, (before_ms // MINUTE_MS,))

    def _read(self, tag: int, first_minute: int, last_minute: int) -> list[Held]:
        query = "SELECT body FROM minutes WHERE minute BETWEEN ? AND ? AND tag = ? ORDER BY minute"
        rows = self._database.execute(query, (first_minute, last_minute, tag))
        return [held for (body,) in rows for held in _decode(body)]


def _without_repeats(windows: Iterable[Held]) -> list[Held]:
    """In time order."""
    by_key: dict[tuple[int, int, str], Held] = {}
    for window, is_own in windows:
        key = window.time_ms, window.status, window.anchor
        first, was_own = by_key.get(key, (window, False))
        by_key[key] = first, was_own or is_own
    return [by_key[key] for key in sorted(by_key)]


def _decode(body: bytes | str) -> list[Held]:
    windows = []
    try:
        for (*head, readings, dead), is_own in json.loads(
            body if isinstance(body, str) else zlib.decompress(body)
        ):
            window = Window._make((*head, tuple(map(Reading._make, readings)), tuple(dead)))
            windows.append((window, bool(is_own)))
    except (ValueError, TypeError, zlib.error):
        log.warning("Left out a minute of stored windows that is damaged.")
        return []
    return sorted(windows, key=lambda held: held[0].time_ms)

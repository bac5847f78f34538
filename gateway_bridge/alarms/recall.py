"""Read the alarm log back, whatever state its two files are in.

Nothing here writes, so a bridge starts at once on a disk that is slow, full or read-only.
"""

import csv
import heapq
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

from gateway_bridge.alarms.journal import MIGRATIONS, NO_ALARM, WRITES, is_intact, journal_paths
from gateway_bridge.alarms.lifecycle import REMEMBERED_CLOSED
from gateway_bridge.alarms.records import ALARM_JSON, Alarm
from mibes.core.cells import for_spreadsheet
from mibes.core.database import STORAGE_ERRORS, check_format, open_read_only
from mibes.core.errors import NewerFormat
from mibes.core.salvage import Row, readable_rows, rows_of
from mibes.site import Site
from mibes.site.last_good import copies_folder

AUDIT_COLUMNS = (
    "time",
    "alarm",
    "kind",
    "tag",
    "event",
    "by",
    "zone",
    "room",
    "outcome",
    "detail",
    "found_in",
)
ALARM_START = re.compile(rb'\{"id":\d+,"kind":')
LONGEST_ALARM = 4096  # bytes. A longer one would not lie in one page


@dataclass
class Recalled:
    alarms: dict[int, Alarm] = field(default_factory=dict)  # by id: every open one, and the latest others
    memory: defaultdict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    is_whole: bool = True  # at least one file was read without trouble, or the site is new
    loss: str | None = None  # what is wrong with the log, if no damaged file will be set aside to show it

    @property
    def open_alarms(self) -> list[Alarm]:
        found = [alarm for alarm in self.alarms.values() if alarm.state != "closed"]
        return sorted(found, key=lambda alarm: alarm.rank)

    @property
    def writes(self) -> int:
        subject, key = WRITES
        return int(self.memory[subject].get(key, 0))

    def add(self, alarm: Alarm) -> None:
        known = self.alarms.get(alarm.id)
        if known is None or alarm.revision > known.revision:
            self.alarms[alarm.id] = alarm


def has_run_before(site: Site) -> bool:
    return copies_folder(site.root).exists() or any(path.exists() for path in journal_paths(site))


def recall(site: Site) -> Recalled:
    main_path, spare_path = journal_paths(site)
    paths = [path for path in (main_path, spare_path) if path.exists()]
    if not paths:
        if not has_run_before(site):
            return Recalled()
        return Recalled(is_whole=False, loss="was missing, so any calls that were open have been lost")

    quick_reads = [_read_quickly(path) for path in paths]
    sound = [read for read in quick_reads if read is not None]
    if len(sound) == len(paths) and sound[0].alarms == sound[-1].alarms:
        reads = sound
    else:
        reads = [_read_whatever_is_left(path) for path in paths]
    recalled = _merged(reads)
    recalled.is_whole = bool(sound)
    if not sound:
        _add_from_raw_pages(recalled, paths)

    if main_path not in paths:
        recalled.loss = "was missing, and has been restored from its spare copy"
    elif len(sound) == 2 and sound[0].writes - sound[1].writes not in (0, 1):
        # A crash between the two writes leaves the spare one behind. Nothing else should.
        recalled.loss = "had lost its latest changes, which have been restored from its second copy"
    return recalled


def stored_alarm(site: Site, alarm_id: int) -> Alarm | None:
    found = Recalled()
    for path in journal_paths(site):
        with suppress(*STORAGE_ERRORS), closing(open_read_only(path)) as database:
            _add_rows(found, rows_of(database, "SELECT * FROM alarms WHERE id = ?", alarm_id), [])
    return found.alarms.get(alarm_id)


def audit_rows(site: Site, alarm_ids: Iterable[int] | None = None) -> Iterator[Row]:
    """In order, for those alarms or for all. A line that is damaged in one file comes from the other."""
    wanted = () if alarm_ids is None else (json.dumps(list(alarm_ids)),)
    condition = "alarm IN (SELECT value FROM json_each(?))" if wanted else "true"
    copies = [readable_rows(path, "audit", condition, *wanted) for path in journal_paths(site)]
    line_of = itemgetter("id")
    for _, same_line in groupby(heapq.merge(*copies, key=line_of), key=line_of):
        for row in same_line:
            if is_intact("audit", row):
                yield row
                break


def export_audit(site: Site, file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(AUDIT_COLUMNS)
    for row in audit_rows(site):
        moment = datetime.fromtimestamp(row["time_ms"] / 1000, UTC)
        line = row | {
            "time": moment.isoformat(timespec="milliseconds"),
            "alarm": None if row["alarm"] == NO_ALARM else row["alarm"],
            "by": row["person"],
        }
        writer.writerow(for_spreadsheet(line.get(column)) for column in AUDIT_COLUMNS)


def _read_quickly(path: Path) -> Recalled | None:
    """Only the rows that a start needs. None at any sign of damage."""
    try:
        with closing(open_read_only(path)) as database:
            check_format(path, database, MIGRATIONS)
            alarm_rows = [
                *rows_of(database, "SELECT * FROM alarms WHERE open"),
                *rows_of(database, "SELECT * FROM alarms ORDER BY id DESC LIMIT ?", 5 * REMEMBERED_CLOSED),
            ]
            memory_rows = list(rows_of(database, "SELECT * FROM memory"))
    except (*STORAGE_ERRORS, NewerFormat):
        return None
    read = Recalled()
    return read if _add_rows(read, alarm_rows, memory_rows) else None


def _read_whatever_is_left(path: Path) -> Recalled:
    read = Recalled()
    _add_rows(read, readable_rows(path, "alarms"), readable_rows(path, "memory"))
    return read


def _add_rows(read: Recalled, alarm_rows: Iterable[Row], memory_rows: Iterable[Row]) -> bool:
    """Returns whether every row was intact."""
    all_intact = True
    for table, rows in (("alarms", alarm_rows), ("memory", memory_rows)):
        for row in rows:
            try:
                if not is_intact(table, row):
                    all_intact = False
                elif table == "alarms":
                    read.add(ALARM_JSON.validate_json(row["body"]))
                else:
                    read.memory[row["subject"]][row["key"]] = json.loads(row["value"])
            except (KeyError, ValidationError):  # the name of a column is damaged, or a newer MIBES wrote it
                all_intact = False
    return all_intact


def _merged(reads: list[Recalled]) -> Recalled:
    merged = Recalled()
    for read in sorted(reads, key=lambda read: read.writes):
        for alarm in read.alarms.values():
            merged.add(alarm)
        for subject, values in read.memory.items():
            merged.memory[subject] |= values
    return merged


def _add_from_raw_pages(recalled: Recalled, paths: list[Path]) -> None:
    """SQLite cannot reach rows below a damaged page, but their text is still in the file."""
    found: list[Alarm] = []
    for path in paths:
        for file in (path, Path(f"{path}-wal")):
            with suppress(OSError):
                found += _alarms_in(file.read_bytes())
    # A file also holds earlier states of its alarms. In format 1, which has no revisions, closed is the latest.
    for alarm in sorted(found, key=lambda alarm: (alarm.revision, alarm.state == "closed"), reverse=True):
        recalled.add(alarm)


def _alarms_in(contents: bytes) -> Iterator[Alarm]:
    decoder = json.JSONDecoder()
    for start in ALARM_START.finditer(contents):
        text = contents[start.start() : start.start() + LONGEST_ALARM].decode(errors="replace")
        with suppress(ValueError):
            _, length = decoder.raw_decode(text)
            yield ALARM_JSON.validate_json(text[:length])

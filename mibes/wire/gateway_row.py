"""The gateway's row: the paper's seven columns, then ours. See docs/formats.md."""

import csv
import io
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from mibes.core import cells
from mibes.core.errors import Rejected
from mibes.core.layout import MAX_ANCHORS
from mibes.core.records import Reading, Window, summarise

PAPER_COLUMNS = ("timestamp", "user", "zone", "anchor", "rssi", "seq", "status")
COLUMNS = (*PAPER_COLUMNS, "readings")
MAX_SEQ = 2**32 - 1
MAX_PACKETS = 1000
# The bridge sheds routine reports past this rate. A row counts as one report, and one more for each reading.
MAX_REPORTS_A_SECOND = 4000


class Row(NamedTuple):
    """A window whose time is still to be settled, with the parts that had to be left out of it."""

    window: Window
    flaws: tuple[Rejected, ...]


def parse_row(fields: Sequence[str]) -> Row:
    """A damaged routine row is rejected. A damaged alarm keeps whatever can be read of it."""
    if len(fields) < len(PAPER_COLUMNS):
        raise Rejected("field_count", f"has {len(fields)} fields where {len(PAPER_COLUMNS)} are expected")
    status = cells.flag(fields[6], "status")
    tag = cells.tag(fields[1], "user")
    zone, anchor, rssi_dbm, seq = "", "", None, None
    readings: tuple[Reading, ...] = ()
    flaws = []
    try:
        zone, anchor = cells.name(fields[2], "zone"), cells.name(fields[3], "anchor")
    except Rejected as flaw:
        flaws.append(flaw)
    try:
        rssi_dbm = cells.rssi(fields[4])
    except Rejected as flaw:
        flaws.append(flaw)
    if flaws and not status:
        raise flaws[0]
    try:
        # Firmware that prints an int writes -1 where the paper leaves a blank.
        seq = (
            None if cells.is_blank(fields[5]) or fields[5] == "-1" else cells.whole(fields[5], "seq", MAX_SEQ)
        )
    except Rejected as flaw:
        flaws.append(flaw)
    try:
        readings = parse_readings(fields[7]) if len(fields) > 7 and fields[7] else ()
    except Rejected as flaw:
        flaws.append(flaw)
    return Row(Window(0, tag, zone, anchor, rssi_dbm, seq, status, readings), tuple(flaws))


def parse_readings(text: str) -> tuple[Reading, ...]:
    parts = text.split("|")
    if len(parts) > MAX_ANCHORS:
        raise Rejected("bad_readings", f"readings names more than {MAX_ANCHORS} anchors")
    return summarise(reading for reading in map(_reading, parts) if reading.packets)


@lru_cache(16384)
def _reading(text: str) -> Reading:
    if text.count(":") != 2 or len(text) > 600:
        raise Rejected("bad_readings", f"readings {cells.quoted(text)} is not anchor:rssi:packets|...")
    anchor, rssi_dbm, packets = text.split(":")
    return Reading(
        cells.name(unquote(anchor), "readings"),
        cells.rssi(rssi_dbm.replace(",", "."), "readings"),
        cells.whole(packets, "readings", MAX_PACKETS),
    )


def format_row(window: Window) -> str:
    """One line, with its ending. A window without readings gives the paper's seven columns."""
    rssi = "" if window.rssi_dbm is None else f"{window.rssi_dbm:g}"
    fields = [window.time_ms, window.tag, window.zone, window.anchor, rssi, window.seq, window.status]
    if window.readings:
        fields.append(
            "|".join(f"{quote(r.anchor, safe='')}:{r.rssi_dbm:g}:{r.packets}" for r in window.readings)
        )
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(fields)
    return line.getvalue()

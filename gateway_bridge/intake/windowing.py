"""Anchors' own reports, and the one-second windows that the bridge makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mibes.core.errors import Rejected
from mibes.core.records import WINDOW_MS, Reading, Window, summarise
from mibes.wire.gateway_row import Row, parse_row

CLOSE_AFTER_S = 1.25  # from a window's first report: its second, and a little for the network
MAX_OPEN_SECONDS = 3  # for each tag; a faster stream closes the oldest early
MAX_REPORTS = 1000  # in one window


class Report(NamedTuple):
    """What one anchor heard of one tag."""

    time_ms: int
    tag: int
    zone: str
    anchor: str
    rssi_dbm: float | None
    packets: int
    seq: int | None
    status: int


def parse_plain_report(fields: Sequence[str]) -> Row:
    """The paper gives `anchor,zone,user,status,rssi,seq,ts`, and also the same without `status`, so 1."""
    if len(fields) == 6:
        fields = [*fields[:3], "1", *fields[3:]]
    if len(fields) != 7:
        raise Rejected("field_count", f"has {len(fields)} fields where 6 or 7 are expected")
    anchor, zone, user, status, rssi, seq, stamp = fields
    return parse_row([stamp, user, zone, anchor, rssi, seq, status])


@dataclass
class _Open:
    close_at_s: float
    latest: Report  # the last alarm, or else the last report
    reports: dict[Report, None] = field(default_factory=dict)  # in order, and a doubled datagram once


class WindowBuilder:
    def __init__(self) -> None:
        self._open: dict[int, dict[int, _Open]] = {}  # by tag, then by the second's end

    def add(self, report: Report, now_s: float) -> list[Window]:
        """Any windows that this report pushes out."""
        seconds = self._open.setdefault(report.tag, {})
        end_ms = report.time_ms - report.time_ms % WINDOW_MS + WINDOW_MS
        window = seconds.setdefault(end_ms, _Open(now_s + CLOSE_AFTER_S, report))
        if report.status >= window.latest.status:
            window.latest = report
        if len(window.reports) < MAX_REPORTS:
            window.reports[report] = None
        return [self._close(report.tag, min(seconds))] if len(seconds) > MAX_OPEN_SECONDS else []

    def close_due(self, now_s: float) -> list[Window]:
        due = [
            (tag, end_ms)
            for tag, seconds in self._open.items()
            for end_ms, w in seconds.items()
            if w.close_at_s <= now_s
        ]
        return [self._close(tag, end_ms) for tag, end_ms in sorted(due)]

    def _close(self, tag: int, end_ms: int) -> Window:
        window = self._open[tag].pop(end_ms)
        if not self._open[tag]:
            del self._open[tag]
        latest = window.latest
        readings = summarise(
            Reading(r.anchor, r.rssi_dbm, r.packets) for r in window.reports if r.rssi_dbm is not None
        )
        if not readings:
            return Window(end_ms, tag, latest.zone, latest.anchor, None, latest.seq, latest.status)
        anchor, rssi_dbm, _ = readings[0]
        zone = next(report.zone for report in window.reports if report.anchor == anchor)
        return Window(end_ms, tag, zone, anchor, rssi_dbm, latest.seq, latest.status, readings)

"""Lines and datagrams in, windows out. No I/O happens here, and no input raises."""

import logging
from collections import Counter, defaultdict

from gateway_bridge.clock import Now, SourceClock
from gateway_bridge.framing import LineFramer
from gateway_bridge.reports import Report, Windows, parse_plain_report
from mibes import cells
from mibes.errors import Rejected
from mibes.records import Window
from mibes.rows import Row, parse_row
from mibes.site import SiteFile
from mibes.tables import split

log = logging.getLogger(__name__)


class Intake:
    def __init__(self, site: SiteFile) -> None:
        self.accepted = 0
        self.rejected: Counter[str] = Counter()
        self.flawed: Counter[str] = Counter()  # kept, without the part named
        self._gateways = {str(address) for address in site.bridge.gateways}
        self._anchors = {name.casefold(): anchor for name, anchor in site.anchors.items()}
        self._serial = LineFramer(self.rejected)
        self._clocks: defaultdict[str, SourceClock] = defaultdict(SourceClock)  # only for listed senders
        self._windows = Windows()

    def from_serial(self, chunk: bytes, now: Now) -> list[Window]:
        return [window for line in self._serial.feed(chunk) for window in self._take(line, None, now)]

    def serial_lost(self) -> None:
        self._serial.reset()

    def from_udp(self, datagram: bytes, sender: str, now: Now) -> list[Window]:
        lines = LineFramer(self.rejected).feed(datagram + b"\n")
        return [window for line in lines for window in self._take(line, sender, now)]

    def close_due(self, now_s: float) -> list[Window]:
        return self._windows.close_due(now_s)

    def _take(self, line: str, sender: str | None, now: Now) -> list[Window]:
        fields = split(line)
        try:
            if sender is not None and fields[0].casefold() in self._anchors:
                windows = self._report(fields, sender, now)
            elif sender is None or sender in self._gateways:
                windows = [self._row(fields, f"gateway {sender}", now)]
            else:
                raise Rejected("unlisted_sender", "neither a listed gateway nor a listed anchor")
        except Rejected as error:
            self.rejected[error.reason] += 1
            if self.rejected[error.reason].bit_count() == 1:  # the 1st, 2nd, 4th and so on
                log.warning(
                    "Skipped a line from %s: %s (%d so far).",
                    sender or "serial",
                    error,
                    self.rejected[error.reason],
                )
            return []
        self.accepted += 1
        return windows

    def _row(self, fields: list[str], source: str, now: Now) -> Window:
        if fields[0].lower() == "timestamp":
            raise Rejected("header", "a header")
        if len(fields) < 3:
            raise Rejected("noise", f"not a row: {cells.quoted(fields[0])}")
        return self._timed(parse_row(fields), fields[0], source, now)

    def _report(self, fields: list[str], sender: str, now: Now) -> list[Window]:
        name = fields[0].casefold()
        anchor = self._anchors[name]
        if not anchor.unsigned:
            raise Rejected("unsigned", f"{fields[0]} is not marked `unsigned = true` in the site file")
        if anchor.address is not None and str(anchor.address) != sender:
            raise Rejected("wrong_address", f"{fields[0]} should be at {anchor.address}")
        heard = self._timed(parse_plain_report(fields), fields[-1], f"anchor {name}", now)
        report = Report(
            heard.time_ms, heard.tag, anchor.zone, fields[0], heard.rssi_dbm, 1, heard.seq, heard.status
        )
        return self._windows.add(report, now.monotonic_s)

    def _timed(self, row: Row, stamp: str, source: str, now: Now) -> Window:
        try:
            time_ms = self._clocks[source].to_utc_ms(stamp, now)
        except Rejected as flaw:
            if not row.window.status:
                raise
            self.flawed[flaw.reason] += 1  # boot noise often runs into the first column
            time_ms = round(now.utc_s * 1000)
        for damage in row.flaws:
            self.flawed[damage.reason] += 1
        return row.window._replace(time_ms=time_ms)

"""Lines and datagrams in; sightings, windows and replies out. No I/O happens here, and no input raises."""

import logging
import re
from collections import Counter, defaultdict

from gateway_bridge.intake import signed_reports as signed
from gateway_bridge.intake.shedding import Shedder
from gateway_bridge.intake.sightings import (
    ALARM,
    UNCONFIRMED,
    UNKNOWN_AGE_MS,
    AnchorBeat,
    Batch,
    GatewayBeat,
    Origin,
    Sighting,
)
from gateway_bridge.intake.source_clock import SourceClock
from gateway_bridge.intake.windowing import Report, WindowBuilder, parse_plain_report
from gateway_bridge.now import Now
from mibes.core import cells
from mibes.core.errors import Rejected
from mibes.core.records import Window, plausible_rssi
from mibes.site.schema import SiteFile
from mibes.wire import signatures as seals
from mibes.wire.framing import LineFramer, split
from mibes.wire.gateway_row import MAX_PACKETS, PAPER_COLUMNS, Row, parse_row

log = logging.getLogger(__name__)

PADDING = " \t\0"  # a sender may fill its buffer, or end a datagram as a C string
CHECKSUM = re.compile(r",\*[0-9a-f]{4}$")
UNVERIFIED = {"bad_signature", "no_key", "unsigned", "unlisted_sender", "wrong_address"}


class Intake:
    def __init__(self, site: SiteFile, site_key: bytes | None = None) -> None:
        self.accepted = 0
        self.rejected: Counter[str] = Counter()
        self.flawed: Counter[str] = Counter()  # kept, without the part named
        self._site_key = site_key
        self._gateways = {str(address) for address in site.bridge.gateways}
        self._anchors = {
            name.casefold(): anchor for name, anchor in site.anchors.items() if name not in site.receivers
        }
        self._serial = LineFramer(self.rejected)
        # These two grow only with senders that are listed or hold a key.
        self._clocks: defaultdict[str, SourceClock] = defaultdict(SourceClock)
        self._sessions: defaultdict[str, signed.Session] = defaultdict(signed.Session)
        self.windows = WindowBuilder()
        self.shedder = Shedder()

    def from_serial(self, chunk: bytes, now: Now) -> Batch:
        return self._take(self._serial.feed(chunk), None, now)

    def serial_lost(self) -> None:
        self._serial.reset()

    def from_udp(self, datagram: bytes, sender: str, now: Now) -> Batch:
        return self._take(LineFramer(self.rejected).feed(datagram + b"\n"), sender, now)

    def from_relay(self, datagram: bytes, node: str, now: Now) -> Batch:
        """Only signed reports, as a node is trusted no further than a network."""
        lines = LineFramer(self.rejected).feed(datagram + b"\n")
        return self._take([line for line in lines if line.startswith(signed.PREFIX)], node, now)

    def close_due(self, now_s: float) -> list[Window]:
        return self.windows.close_due(now_s)

    def count_rejected(self, error: Rejected, source: str) -> None:
        self.rejected[error.reason] += 1
        if (count := self.rejected[error.reason]).bit_count() == 1:  # the 1st, 2nd, 4th and so on
            log.warning("Skipped something from %s: %s (%d so far).", source, error, count)

    def _take(self, lines: list[str], sender: str | None, now: Now) -> Batch:
        batch = Batch()
        for padded_line in lines:
            line = padded_line.strip(PADDING)
            try:
                if line.startswith(signed.PREFIX):
                    self._signed_report(line, now, batch)
                elif sender is not None and (fields := split(line))[0].casefold() in self._anchors:
                    self._plain_report(fields, sender, now, batch)
                elif sender is None or sender in self._gateways:
                    self._gateway_line(line, sender, now, batch)
                else:
                    raise Rejected("unlisted_sender", "neither a listed gateway nor a listed anchor")
            except Rejected as error:
                batch.unverified |= error.reason in UNVERIFIED
                self.count_rejected(error, sender or "serial")
            else:
                self.accepted += 1
                batch.accepted += 1
        return batch

    def _gateway_line(self, line: str, sender: str | None, now: Now, batch: Batch) -> None:
        source = f"gateway {sender}"
        # A line that fails its checksum can be dropped, as our gateway repeats an alarm until it is confirmed.
        sealed = CHECKSUM.search(line) is not None
        fields = split(seals.checked(line) if sealed else line)
        if fields[0].lower() == "timestamp":
            raise Rejected("header", "a header")
        if sealed and fields[0] == "#MG1" and len(fields) >= 4:
            batch.beats.append(GatewayBeat(_counter(fields[2]), _counter(fields[3])))
        elif sealed and fields[0] == "#MH1" and len(fields) >= 4:
            batch.beats.append(
                AnchorBeat(cells.name(fields[1], "anchor"), _counter(fields[2]), fields[3] == "1")
            )
        elif (sealed or sender is not None) and self._sheds_row(fields, now):
            return  # rows with no checksum on the serial line may be a replay, which is slowed down instead
        elif sealed and len(fields) >= 10:
            self._device_row(fields, source, now, batch)
        elif len(fields) < 3:
            raise Rejected("noise", f"not a row: {cells.quoted(fields[0])}")
        else:
            window = self._timed(parse_row(fields), fields[0], source, now)
            ours = len(fields) > len(PAPER_COLUMNS) and window.readings
            batch.sightings.append(Sighting(window, Origin.PLAYED if ours else Origin.PAPER, now.monotonic_s))
            batch.windows.append(window)

    def _sheds_row(self, fields: list[str], now: Now) -> bool:
        """Only a row that is plainly routine can be shed. Any doubt is left to the full parser."""
        if len(fields) < len(PAPER_COLUMNS) or fields[6] != "0" or not _is_plain_tag(fields[1]):
            return False
        readings = fields[7].count(":") // 2 if len(fields) > len(PAPER_COLUMNS) else 0
        return not self.shedder.admits(int(fields[1]), now.monotonic_s, reports=1 + readings)

    def _device_row(self, fields: list[str], source: str, now: Now, batch: Batch) -> None:
        row, flags = parse_row(fields), _counter(fields[8])
        if flags & UNCONFIRMED:  # it has jumped the gateway's queue, so it must not move that queue's clock
            age_ms = _counter(fields[9])
            window = row.window._replace(time_ms=now.utc_ms)
            heard_s = None if age_ms == UNKNOWN_AGE_MS else now.monotonic_s - age_ms / 1000
            batch.receipts.append(seals.with_checksum(f"#MC1,{window.tag},{window.seq}"))
        else:
            window = self._timed(row, fields[0], source, now, live=True)
            heard_s = now.monotonic_at(window.time_ms)
            batch.windows.append(window)
        batch.sightings.append(Sighting(window, Origin.DEVICE, heard_s, flags))

    def _signed_report(self, line: str, now: Now, batch: Batch) -> None:
        if self._site_key is None:
            raise Rejected("no_key", "this site has no secrets/radio.key; run `mibes init` again")
        report = signed.read_report(line, self._site_key)
        session = self._sessions[report.anchor]
        if not session.admit(report):
            batch.replies.append(report.reply(session.challenge))
            return
        batch.beats.append(AnchorBeat(report.anchor, report.adverts, session.twin))
        sent_ms = self._clocks[f"anchor {report.anchor}"].uptime_to_utc_ms(report.sent_ms, now, live=True)
        for entry in report.entries:
            status = entry.flags & ALARM
            is_admitted = self.shedder.admits(entry.tag, now.monotonic_s)
            if not is_admitted and not status:
                continue
            smooth_dbm = entry.smooth_dbm if plausible_rssi(entry.smooth_dbm) else None
            window = Window(sent_ms, entry.tag, report.zone, report.anchor, smooth_dbm, entry.seq, status)
            heard_s = None if entry.age_ms == UNKNOWN_AGE_MS else now.monotonic_at(sent_ms - entry.age_ms)
            batch.sightings.append(Sighting(window, Origin.DEVICE, heard_s, entry.flags))
            is_summary = not entry.flags & UNCONFIRMED and entry.packets > 0
            if is_admitted and is_summary and plausible_rssi(entry.mean_tenths / 10):
                heard = Report(
                    *window[:4], entry.mean_tenths / 10, min(entry.packets, MAX_PACKETS), entry.seq, status
                )
                batch.windows += self.windows.add(heard, now.monotonic_s)
        if owed := [entry for entry in report.entries if entry.flags & UNCONFIRMED]:
            batch.receipts.append(report.reply(report.session, owed))

    def _plain_report(self, fields: list[str], sender: str, now: Now, batch: Batch) -> None:
        name = fields[0].casefold()
        anchor = self._anchors[name]
        if not anchor.unsigned:
            raise Rejected("unsigned", f"{fields[0]} is not marked `unsigned = true` in the site file")
        if anchor.address is not None and str(anchor.address) != sender:
            raise Rejected("wrong_address", f"{fields[0]} should be at {anchor.address}")
        is_routine = len(fields) == 7 and fields[3] == "0" and _is_plain_tag(fields[2])
        if is_routine and not self.shedder.admits(int(fields[2]), now.monotonic_s):
            return
        heard = self._timed(parse_plain_report(fields), fields[-1], f"anchor {name}", now)
        heard = heard._replace(zone=anchor.zone)
        batch.sightings.append(Sighting(heard, Origin.PAPER, now.monotonic_s))
        batch.windows += self.windows.add(Report(*heard[:5], 1, heard.seq, heard.status), now.monotonic_s)

    def _timed(self, row: Row, stamp: str, source: str, now: Now, *, live: bool = False) -> Window:
        clock = self._clocks[source]
        try:
            time_ms = (
                clock.uptime_to_utc_ms(_counter(stamp), now, live=True)
                if live
                else clock.to_utc_ms(stamp, now)
            )
        except Rejected as flaw:
            if not row.window.status:
                raise
            self.flawed[flaw.reason] += 1  # boot noise often runs into the first column
            time_ms = now.utc_ms
        for damage in row.flaws:
            self.flawed[damage.reason] += 1
        return row.window._replace(time_ms=time_ms)


def _is_plain_tag(text: str) -> bool:
    return text.isdecimal() and len(text) <= 5


def _counter(text: str) -> int:
    return cells.whole(text, "counter", 2**32 - 1)

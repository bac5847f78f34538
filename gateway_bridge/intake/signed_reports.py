"""Anchors' signed reports, when they come straight to the bridge. The gateway's side is in esp32/."""

import re
import secrets
from collections.abc import Iterable
from typing import NamedTuple

from mibes.core.errors import Rejected
from mibes.wire import signatures as seals

PREFIX = "#MA1,"
NAME = "[A-Za-z0-9_-]{1,24}"
_ENTRY = r"[0-9]{1,5}:[0-9]{1,3}:[0-9]{1,3}:[0-9]{1,5}:-?[0-9]{1,5}:-?[0-9]{1,3}:[0-9]{1,10}"
_REPORT = re.compile(
    rf"{PREFIX}({NAME}),({NAME}),((?:[0-9]{{1,10}},){{5}})((?:{_ENTRY}(?:\|{_ENTRY}){{0,23}})?)"
)


class Entry(NamedTuple):
    tag: int
    flags: int
    seq: int
    packets: int
    mean_tenths: int
    smooth_dbm: int
    age_ms: int


class SignedReport(NamedTuple):
    anchor: str
    zone: str
    boot: int
    session: int
    number: int
    sent_ms: int
    adverts: int
    entries: list[Entry]
    key: bytes

    def reply(self, session: int, confirmed: Iterable[Entry] = ()) -> bytes:
        presses = "|".join(f"{entry.tag}:{entry.seq}" for entry in confirmed)
        return seals.signed(f"#MR1,{self.boot},{session},{self.number},{presses}", self.key)


def read_report(line: str, site_key: bytes) -> SignedReport:
    key = seals.anchor_key(site_key, line.removeprefix(PREFIX).partition(",")[0])
    match = _REPORT.fullmatch(seals.verified(line, key))
    entries = [Entry(*map(int, text.split(":"))) for text in match[4].split("|") if text] if match else []
    if not match or any(entry.tag > 65535 or entry.seq > 255 for entry in entries):
        raise Rejected("bad_report", "it is signed, but not a report that this MIBES reads")
    boot, session, number, sent_ms, adverts = map(int, match[3].split(",")[:-1])
    return SignedReport(match[1], match[2], boot, session, number, sent_ms, adverts, entries, key)


def _unused() -> int:
    return secrets.randbits(32) | 1


class Session:
    """The bridge picks each session's number, and accepts rising counts within it.

    So nothing recorded earlier is accepted, whichever side has restarted since.
    """

    def __init__(self) -> None:
        self.challenge = _unused()
        self.twin = False  # whether the last report came from a boot that another had replaced
        self._number = self._boot = self._former_boot = self._count = -1

    def admit(self, report: SignedReport) -> bool:
        """False when the anchor must first be told `challenge`."""
        self.twin = False
        if report.session == self.challenge:
            if report.boot != self._boot:
                self.twin, self._former_boot = report.boot == self._former_boot, self._boot
            self._number, self._boot, self.challenge = self.challenge, report.boot, _unused()
        elif (report.session, report.boot) != (self._number, self._boot):
            return False
        elif report.number <= self._count:
            raise Rejected("replayed", f"it repeats an earlier report from {report.anchor}")
        self._count = report.number
        return True

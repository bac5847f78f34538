"""Decide whether a report of a tag in alarm is a new press, or one that is already known.

A press is reported many times: by several anchors, in every window while the tag stays in alarm, and again until
the bridge confirms it. Reports can be late and out of order. A tag adds one to its seq on each press, but seq
wraps and starts again after a flat battery, so its order says nothing. Instead, each tag's last few presses are
remembered by seq. A press is *over* once the tag has been heard at rest, or with another seq.

| The report's seq is                | and it was heard                  | so it is    |
|------------------------------------|-----------------------------------|-------------|
| not remembered                     |                                   | a new press |
| that of a press that is not over   |                                   | known       |
| that of a press that is over       | before that press was over        | known       |
| that of a press that is over       | afterwards                        | a new press |

A gateway built from the paper writes one row a press, and its seq may be blank or never change. Such a row is
also a new press if no alarm is open, or if it follows a pause.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gateway_bridge.intake.sightings import Origin, Sighting

REMEMBERED = 16  # presses a tag; far fewer than the 256 after which a seq comes round again
OVERTAKING_S = 2.0  # how far our devices' lines can be out of order
PAUSE_S = 10.0  # longer than any gap in the reports of one press
BLANK_SEQ = -1


@dataclass
class _Press:
    heard_s: float  # when it was last heard, on the monotonic clock
    time_ms: int | None = None  # the same, in source time
    over_s: float | None = None  # when the tag was first known to have left this press behind


class Presses:
    def __init__(self, saved: Mapping[int, Iterable[tuple[int, bool]]], now_s: float) -> None:
        """`saved` is what `take_changes` gave: for each tag, each seq and whether that press is over."""
        self._tags = {
            tag: {seq: _restored(seq, is_over, now_s) for seq, is_over in presses}
            for tag, presses in saved.items()
        }
        self._changed: set[int] = set()

    def take_changes(self) -> dict[int, list[tuple[int, bool]]]:
        changed = self._changed
        self._changed = set()
        return {
            tag: [(seq, press.over_s is not None) for seq, press in self._tags[tag].items()]
            for tag in changed
        }

    def is_new(self, sighting: Sighting, *, alarm_open: bool) -> bool:
        """For a sighting of a tag in alarm."""
        window, heard_s = sighting.window, sighting.heard_s
        presses = self._tags.setdefault(window.tag, {})
        seq = _seq_of(sighting)
        known = presses.get(seq)
        if known and _is_same_press(known, sighting, alarm_open=alarm_open):
            known.heard_s = max(known.heard_s, heard_s or known.heard_s)
            known.time_ms = window.time_ms
            return False

        if heard_s is not None:
            self._leave_behind(window.tag, before_s=heard_s, over_s=heard_s + _margin_s(sighting))
        presses.pop(seq, None)
        presses[seq] = _Press(-math.inf if heard_s is None else heard_s, window.time_ms)
        if len(presses) > REMEMBERED:
            del presses[next(iter(presses))]
        self._changed.add(window.tag)
        return True

    def is_latest(self, sighting: Sighting) -> bool:
        """Whether this sighting is of the last press that its tag has made."""
        return next(reversed(self._tags[sighting.window.tag])) == _seq_of(sighting)

    def at_rest(self, sighting: Sighting) -> bool:
        """For a sighting of a tag that is not in alarm. False if it is older than the tag's last press."""
        tag, heard_s = sighting.window.tag, sighting.heard_s
        if heard_s is not None:
            self._leave_behind(tag, before_s=heard_s - _margin_s(sighting), over_s=heard_s)
        return all(press.over_s is not None for press in self._tags.get(tag, {}).values())

    def still_held(self, sighting: Sighting) -> bool:
        """Whether the tag has shown nothing since the press in this sighting."""
        known = self._tags[sighting.window.tag].get(_seq_of(sighting))
        return known is not None and known.over_s is None

    def _leave_behind(self, tag: int, *, before_s: float, over_s: float) -> None:
        for press in self._tags.get(tag, {}).values():
            if press.over_s is None and press.heard_s <= before_s:
                press.over_s = over_s
                self._changed.add(tag)


def _is_same_press(known: _Press, sighting: Sighting, *, alarm_open: bool) -> bool:
    heard_s = sighting.heard_s
    if known.over_s is not None and heard_s is not None and heard_s >= known.over_s:
        return False
    if sighting.origin is not Origin.PAPER and sighting.window.seq is not None:
        return True
    pause_s = 0.0 if heard_s is None else heard_s - known.heard_s
    if known.time_ms is not None:  # a replay has its pauses only in its stamps
        pause_s = max(pause_s, (sighting.window.time_ms - known.time_ms) / 1000)
    return alarm_open and pause_s < PAUSE_S


def _restored(seq: int, is_over: bool, now_s: float) -> _Press:
    """Nothing says how long the bridge was away. With no seq to go by, it is safer to assume a pause."""
    heard_s = -math.inf if seq == BLANK_SEQ else now_s - OVERTAKING_S
    return _Press(heard_s, over_s=now_s if is_over else None)


def _seq_of(sighting: Sighting) -> int:
    return BLANK_SEQ if sighting.window.seq is None else sighting.window.seq


def _margin_s(sighting: Sighting) -> float:
    return OVERTAKING_S if sighting.origin is Origin.DEVICE else 0.0

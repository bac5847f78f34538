"""Which press is this? Never judged by the order of seq, which wraps and can start again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gateway_bridge.intake.sightings import Origin, Sighting

REMEMBERED = 16  # presses a tag; far fewer than the 256 after which a seq comes round again
OVERTAKING_S = 2.0  # how far our devices' lines can be out of order


@dataclass
class _Press:
    heard_s: float
    over_s: float | None = None  # when the tag was first known to have left this press behind


class Presses:
    def __init__(self, saved: Mapping[int, Iterable[tuple[int, bool]]], now_s: float) -> None:
        self._tags = {
            tag: {seq: _Press(now_s - OVERTAKING_S, now_s if over else None) for seq, over in presses}
            for tag, presses in saved.items()
        }
        self._changed: set[int] = set()

    def take_changes(self) -> dict[int, list[tuple[int, bool]]]:
        changed, self._changed = self._changed, set()
        return {
            tag: [(seq, press.over_s is not None) for seq, press in self._tags[tag].items()]
            for tag in changed
        }

    def is_new(self, sighting: Sighting, *, alarm_open: bool) -> bool:
        """For a sighting of a tag in alarm."""
        tag, at_s = sighting.window.tag, sighting.heard_s
        seq = -1 if sighting.window.seq is None else sighting.window.seq
        presses = self._tags.setdefault(tag, {})
        known = presses.get(seq)
        again = known and known.over_s is not None and at_s is not None and at_s >= known.over_s
        # The paper's gateway writes one row a press, so with no alarm open any row of its is a new one.
        unreliable = sighting.origin is Origin.PAPER or seq < 0
        if known and not again and (alarm_open or not unreliable):
            known.heard_s = max(known.heard_s, at_s or known.heard_s)
            return False
        if at_s is not None:
            self._leave_behind(tag, before_s=at_s, over_s=at_s + _margin_s(sighting))
        presses.pop(seq, None)
        presses[seq] = _Press(-OVERTAKING_S if at_s is None else at_s)
        if len(presses) > REMEMBERED:
            del presses[next(iter(presses))]
        self._changed.add(tag)
        return True

    def at_rest(self, sighting: Sighting) -> bool:
        """For a sighting of a tag that is not in alarm. False if it is older than the tag's last press."""
        tag, at_s = sighting.window.tag, sighting.heard_s
        if at_s is not None:
            self._leave_behind(tag, before_s=at_s - _margin_s(sighting), over_s=at_s)
        return all(press.over_s is not None for press in self._tags.get(tag, {}).values())

    def still_held(self, sighting: Sighting) -> bool:
        """Whether the tag has shown nothing since the press in this sighting."""
        known = self._tags[sighting.window.tag].get(sighting.window.seq or 0)
        return known is not None and known.over_s is None

    def _leave_behind(self, tag: int, *, before_s: float, over_s: float) -> None:
        for press in self._tags.get(tag, {}).values():
            if press.over_s is None and press.heard_s <= before_s:
                press.over_s = over_s
                self._changed.add(tag)


def _margin_s(sighting: Sighting) -> float:
    return OVERTAKING_S if sighting.origin is Origin.DEVICE else 0.0

"""Under a flood, choose which routine reports to leave unread, so that presses never queue behind them.

Whole tags are shed, and not single reports, because a window with half its anchors missing gives a wrong room.
The tags that are kept change slowly, so each is still followed now and then.
"""

from mibes.wire.gateway_row import MAX_REPORTS_A_SECOND

MAX_PROTECTED = 200
HARD_LIMIT = 1.5 * MAX_REPORTS_A_SECOND  # for the first second of a flood, before its rate is known
GOLDEN_RATIO = 0.6180339887  # its multiples spread any run of ids evenly between 0 and 1
TURN_S = 20  # how long a tag is followed before its place goes to another


class Shedder:
    def __init__(self) -> None:
        self.protected: frozenset[int] = frozenset()  # tags that are never shed
        self.shed = 0
        self._second_began_s = 0.0
        self._offered = 0  # reports, in this second
        self._admitted = 0
        self._share_kept = 1.0
        self._turn = 0.0

    def admits(self, tag: int, now_s: float, *, reports: int = 1) -> bool:
        if now_s - self._second_began_s >= 1:
            self._begin_second(now_s)
        if tag in self.protected:
            return True
        self._offered += reports
        has_turn = (tag * GOLDEN_RATIO + self._turn) % 1 < self._share_kept
        if has_turn and self._admitted < HARD_LIMIT:
            self._admitted += reports
            return True
        self.shed += reports
        return False

    def _begin_second(self, now_s: float) -> None:
        rate = self._offered / (now_s - self._second_began_s)
        self._share_kept = MAX_REPORTS_A_SECOND / max(rate, MAX_REPORTS_A_SECOND)
        self._turn = (self._turn + self._share_kept / TURN_S) % 1
        self._second_began_s = now_s
        self._offered = 0
        self._admitted = 0

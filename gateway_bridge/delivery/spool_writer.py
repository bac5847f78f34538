"""Sort windows by node and put them in the spool, on a thread of its own so that no disk delays an alarm.

Routine windows are written together every `BATCH_S`, because an SD card wears by the write and not by the row.
A press, a label or a verdict has everything written at once.
"""

import logging
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from gateway_bridge.delivery.spool import UNPLACED, Spool, WornEvent, repair_spool
from gateway_bridge.supervision import Worker
from mibes.core.database import STORAGE_ERRORS
from mibes.core.errors import NewerFormat
from mibes.core.pacing import WritePacer
from mibes.core.records import Label, Verdict, Window
from mibes.core.salvage import suggests_damage
from mibes.core.zone_routing import ContextRouter
from mibes.site import Site

log = logging.getLogger(__name__)

BATCH_S = 30.0
MAX_BATCH = 5000
MAX_WAITING = 50_000  # windows held in memory while the disk refuses them
SLOW_WRITE_S = 1.0
LOOK_S = 0.1
RETRY_S = 1.0
RESERVED_SHARE = 0.2  # of the spool, so that one absent node cannot take the room of the others


class SpoolWriter:
    def __init__(self, site: Site) -> None:
        # Counts of windows
        self.windows = 0
        self.unplaced = 0
        self.dropped_in_memory = 0
        self.dropped_by_node: Counter[str] = Counter()
        self._spooled = 0

        self.trouble = ""
        self.full_nodes: frozenset[str] = frozenset()  # whose routine windows are being dropped
        self._site = site
        self._zoning = ContextRouter()
        self._pacer = WritePacer(BATCH_S)
        self._write_now = False
        self._writing_since_s: float | None = None
        self._last_write_took_s = 0.0
        self._last_press: dict[int, int | None] = {}  # each tag's seq, while it is in alarm

        self._waiting: deque[Window] = deque()
        self._routed: defaultdict[str, list[tuple[Window, bool]]] = defaultdict(list)
        self._labels: deque[Label] = deque()
        self._verdicts: deque[tuple[str, Verdict]] = deque()  # with the node that each is for
        self._events: deque[WornEvent] = deque()

    # For other threads. None of these waits.

    @property
    def dropped(self) -> int:
        return self.dropped_in_memory + sum(list(self.dropped_by_node.values()))

    @property
    def pending(self) -> int:
        return self.windows - self._spooled - self.dropped

    def add_windows(self, windows: Iterable[Window], now_s: float) -> None:
        for window in windows:
            self.windows += 1
            room = 2 * MAX_WAITING if window.status else MAX_WAITING
            if len(self._waiting) >= room:
                self.dropped_in_memory += 1
                continue
            self._waiting.append(window)
            self._pacer.changed(now_s)
            self._notice_press(window)

    def add_lessons(self, labels: Iterable[Label], verdicts: Iterable[tuple[str, Verdict]]) -> None:
        self._labels += labels
        self._verdicts += verdicts

    def write_soon(self) -> None:
        self._write_now = True

    def add_event(self, event: WornEvent) -> None:
        if len(self._events) < MAX_WAITING:
            self._events.append(event)
            self._pacer.changed(time.monotonic())

    def is_catching_up(self, now_s: float) -> bool:
        """Whether a replay should be slowed. It never is for a disk that is slow, as a press may be behind it."""
        is_slow = max(self._last_write_took_s, self.writing_for_s(now_s)) > SLOW_WRITE_S
        return len(self._waiting) > 2 * MAX_BATCH and not is_slow and not self.trouble

    def writing_for_s(self, now_s: float) -> float:
        since_s = self._writing_since_s
        return 0.0 if since_s is None else now_s - since_s

    def _notice_press(self, window: Window) -> None:
        if not window.status:
            self._last_press.pop(window.tag, None)
        elif self._last_press.get(window.tag, -1) != window.seq:
            self._last_press[window.tag] = window.seq
            self._write_now = True

    # On its own thread

    def run(self, worker: Worker) -> None:
        """When it is told to stop, it first writes what is left."""
        may_be_damaged = True
        while True:
            try:
                if may_be_damaged:
                    repair_spool(self._site)
                with Spool(self._site) as spool:
                    self._write_until_stopped(spool, worker)
            except (*STORAGE_ERRORS, NewerFormat) as error:
                self.trouble = str(error)
                may_be_damaged = suggests_damage(error)
            finally:
                self._writing_since_s = None
            if not worker.wait(RETRY_S):
                return

    def _write_until_stopped(self, spool: Spool, worker: Worker) -> None:
        self._write(spool)
        while worker.wait(0 if len(self._waiting) >= MAX_BATCH else LOOK_S):
            if self._is_due():
                self._write(spool)
        for _ in range(math.ceil(len(self._waiting) / MAX_BATCH) + 1):
            self._write(spool)

    def _is_due(self) -> bool:
        is_urgent = self._write_now or bool(self._labels) or bool(self._verdicts)
        return is_urgent or len(self._waiting) >= MAX_BATCH or self._pacer.is_due(time.monotonic())

    def _write(self, spool: Spool) -> None:
        """If this raises, what was not written stays in memory for the next try."""
        began_s = time.monotonic()
        self._writing_since_s = began_s
        self._write_now = False
        self._pacer.written(began_s)
        spool.check_in_place()
        self._write_windows(spool)
        while self._labels:
            spool.add_labels([self._labels[0]])
            self._labels.popleft()
        while self._verdicts:
            spool.add_verdict(*self._verdicts[0])
            self._verdicts.popleft()
        if self._events:
            spool.add_events([self._events.popleft() for _ in range(len(self._events))])
        if self._waiting:
            self._pacer.changed(time.monotonic())
        self._last_write_took_s = time.monotonic() - began_s
        self._writing_since_s = None
        self.trouble = ""

    def _write_windows(self, spool: Spool) -> None:
        if not self._routed:
            for _ in range(min(len(self._waiting), MAX_BATCH)):
                self._route(self._waiting.popleft())
        if not self._routed:
            return
        self.full_nodes = self._nodes_over_their_share(spool)
        for node in self.full_nodes & self._routed.keys():
            routed = self._routed[node]
            self.dropped_by_node[node] += sum(is_own and not window.status for window, is_own in routed)
            self._routed[node] = [(window, is_own) for window, is_own in routed if window.status]
        spool.add_windows(self._routed)
        self._spooled += sum(is_own for routed in self._routed.values() for _, is_own in routed)
        self._routed.clear()

    def _nodes_over_their_share(self, spool: Spool) -> frozenset[str]:
        limit_mb = self._site.file.bridge.spool_mb
        if spool.size_mb() < (1 - RESERVED_SHARE) * limit_mb:
            return frozenset()
        reserved_mb = RESERVED_SHARE * limit_mb / len(self._site.layout.nodes)
        return frozenset(node for node, held_mb in spool.megabytes_by_node().items() if held_mb > reserved_mb)

    def _route(self, window: Window) -> None:
        layout = self._site.layout
        node = layout.node_for(window.anchor, window.zone)
        if node is None:
            node = UNPLACED
            self.unplaced += 1
            if self.unplaced.bit_count() == 1:
                words = "Anchor %r in zone %r is not in the site file; see %s.db."
                log.warning(words, window.anchor, window.zone, UNPLACED)
        self._routed[node] += self._zoning.route(window, node)
        for other in layout.door_nodes(window) - {node}:
            self._routed[other].append((window, False))

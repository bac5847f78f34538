"""Sort windows by node and put them in the spool, on a thread of its own so that no disk delays an alarm."""

import logging
import sqlite3
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable

from gateway_bridge.delivery.spool import UNPLACED, Impact, Spool
from mibes.errors import MibesError
from mibes.records import Label, Verdict, Window
from mibes.site import Site
from mibes.zoning import Zoning

log = logging.getLogger(__name__)

FLUSH_S = 0.25
BUSY = 5000  # with this many waiting, a fast sender is slowed down
MAX_WAITING = 50_000  # windows held in memory while the disk refuses them


class Dispatch(threading.Thread):
    def __init__(self, site: Site) -> None:
        super().__init__(name="dispatch", daemon=True)
        self.windows = self.spooled = self.unplaced = self.dropped = 0
        self.trouble = ""
        self.labels: deque[Label] = deque()
        self.verdicts: deque[tuple[str, Verdict]] = deque()  # with the node that each is for
        self.impacts: deque[Impact] = deque(maxlen=MAX_WAITING)
        self._site, self._zoning, self._stopping = site, Zoning(), threading.Event()
        self._waiting: deque[Window] = deque()
        self._routed: defaultdict[str, list[tuple[Window, bool]]] = defaultdict(list)

    @property
    def pending(self) -> int:
        return self.windows - self.spooled - self.dropped

    def add(self, windows: Iterable[Window]) -> None:
        for window in windows:
            self.windows += 1
            if len(self._waiting) < MAX_WAITING * (1 + window.status):  # alarms have room of their own
                self._waiting.append(window)
            else:
                self.dropped += 1

    def is_busy(self) -> bool:
        return BUSY < len(self._waiting) < MAX_WAITING and not self.trouble

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def run(self) -> None:
        while True:
            try:
                with Spool(self._site) as spool:
                    while (
                        any((self._waiting, self.labels, self.verdicts, self._routed))
                        or not self._stopping.is_set()
                    ):
                        self.flush(spool)
                        self.trouble = ""
                        time.sleep(0 if len(self._waiting) > 1000 else FLUSH_S)
            except (MibesError, sqlite3.Error) as error:
                self.trouble = str(error)
            if self._stopping.wait(1):
                return

    def flush(self, spool: Spool) -> None:
        """If this raises, the windows stay in memory for the next try."""
        if not self._routed:
            for _ in range(min(len(self._waiting), BUSY)):
                self._route(self._waiting.popleft())
        if self._routed:
            if spool.size_mb() >= self._site.file.bridge.spool_mb:
                raise MibesError(f"the spool has reached spool_mb = {self._site.file.bridge.spool_mb}")
            spool.add_windows(self._routed)
            self.spooled += sum(own for routed in self._routed.values() for _, own in routed)
            self._routed.clear()
        while self.labels:
            spool.add_labels([self.labels[0]])
            self.labels.popleft()
        while self.verdicts:
            spool.add_verdict(*self.verdicts[0])
            self.verdicts.popleft()
        if self.impacts:
            spool.add_impacts([self.impacts.popleft() for _ in range(len(self.impacts))])

    def _route(self, window: Window) -> None:
        node = self._site.layout.node_for(window.anchor, window.zone)
        if node is None:
            node, self.unplaced = UNPLACED, self.unplaced + 1
            if self.unplaced.bit_count() == 1:
                log.warning(
                    "Anchor %r in zone %r is not in the site file; see %s.db.",
                    window.anchor,
                    window.zone,
                    node,
                )
        self._routed[node] += self._zoning.route(window, node)
        for other in self._site.layout.door_nodes(window) - {node}:
            self._routed[other].append((window, False))

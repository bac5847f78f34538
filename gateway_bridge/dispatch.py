"""Sort windows by node, and put them in the spool in batches."""

import logging
import sqlite3
from collections import defaultdict

from gateway_bridge.spool import UNPLACED, Spool
from mibes.records import Window
from mibes.site import Site
from mibes.zoning import Zoning

log = logging.getLogger(__name__)

MAX_PENDING = 50_000  # windows held in memory while the disk refuses them


class Dispatch:
    def __init__(self, site: Site, spool: Spool) -> None:
        self.windows = 0
        self.unplaced = 0
        self.dropped = 0
        self.trouble = ""
        self._layout, self._spool, self._spool_mb = site.layout, spool, site.file.bridge.spool_mb
        self._zoning = Zoning()
        self._pending: defaultdict[str, list[tuple[Window, bool]]] = defaultdict(list)
        self.pending = 0

    def add(self, window: Window) -> None:
        self.windows += 1
        if self.pending >= MAX_PENDING * (1 + window.status):  # alarms have room of their own
            self.dropped += 1
            return
        node = self._layout.node_for(window.anchor, window.zone)
        if node is None:
            self.unplaced += 1
            if self.unplaced.bit_count() == 1:
                log.warning(
                    "Anchor %r in zone %r is not in the site file; kept in %s.db.",
                    window.anchor,
                    window.zone,
                    UNPLACED,
                )
        routed = list(self._zoning.route(window, node or UNPLACED))
        self._pending[node or UNPLACED] += routed
        self.pending += len(routed)

    def flush(self) -> None:
        """If the disk refuses, the windows stay in memory for the next try."""
        if not self._pending:
            return
        trouble = ""
        try:
            if self._spool.size_mb() < self._spool_mb:
                self._spool.add_windows(self._pending)
                self._pending.clear()
                self.pending = 0
            else:
                trouble = f"the spool has reached spool_mb = {self._spool_mb}"
        except sqlite3.Error as error:
            trouble = f"the spool cannot be written: {error}"
        if trouble and trouble != self.trouble:
            log.error("Windows are held in memory, up to %d: %s.", MAX_PENDING, trouble)
        self.trouble = trouble

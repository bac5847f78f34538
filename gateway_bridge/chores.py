"""Small jobs that touch the disk, and so cannot be done by the main loop."""

import json
import queue
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from gateway_bridge.console.sessions import Sessions
from gateway_bridge.history.calls import CallIndex
from gateway_bridge.loop import Bridge
from gateway_bridge.people.register_file import people_folder
from gateway_bridge.self_check import Parts, SelfCheck
from gateway_bridge.supervision import Worker
from mibes.core.database import STORAGE_ERRORS
from mibes.core.files import files_set_aside, write_atomically
from mibes.core.pacing import Every, WritePacer
from mibes.site import Site

LOOK_S = 0.1
STATUS_EVERY_S = 5.0
INDEX_EVERY_S = 600.0


def status_path(site: Site) -> Path:
    return site.state / "bridge.json"


def watch_files(bridge: Bridge, parts: Parts, self_check: SelfCheck, worker: Worker) -> None:
    """Nothing here waits for the disk to finish a write, so it carries on while the disk is slow."""
    site = bridge.site
    status_file = _StatusFile(status_path(site))
    looks = Every(1.0)
    while worker.wait(LOOK_S):
        status_file.update(self_check.status())
        if looks.due():
            parts.logins.look_for_trouble()
            with suppress(TimeoutError, queue.Full):  # a main loop that stalls has a fault of its own
                parts.settings.look()
            folders = (site.state, site.state / "zones", people_folder(site))
            kept = [path for folder in folders for path in files_set_aside(folder)]
            if kept:
                bridge.jobs.submit(partial(bridge.engine.damage.report, [path.name for path in kept]))


def index_calls(calls: CallIndex, worker: Worker) -> None:
    """So that the first person to open the History page need not wait for the whole log to be read."""
    while worker.wait(INDEX_EVERY_S if calls.zones else 2):
        with suppress(*STORAGE_ERRORS):
            calls.between(0, 0)


def save_copies(bridge: Bridge, parts: Parts, sessions: Sessions, worker: Worker) -> None:
    """Saves the last good settings, the building and who is signed in. A disk that refuses has a fault of its own."""
    is_last_turn = False
    is_building_saved = False
    while not is_last_turn:
        is_last_turn = not worker.wait(LOOK_S)
        with suppress(OSError):
            # Good settings with no alarm log beside them would mean, at the next start, that the log was lost.
            if bridge.journal.opened.is_set():
                parts.startup.files.save()
                parts.logins.files.save()
            sessions.save_if_changed()
            parts.settings.save()
            if not is_building_saved:
                bridge.site.remember_building()
                is_building_saved = True


class _StatusFile:
    """Counts change all the time, so they are written only now and then. A change to a port is written at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pacer = WritePacer(STATUS_EVERY_S)
        self._latest: dict[str, Any] = {}

    def update(self, status: dict[str, Any]) -> None:
        now_s = time.monotonic()
        ports_changed = status["ports"] != self._latest.get("ports")
        if status != self._latest:
            self._pacer.changed(now_s)
        self._latest = status
        if ports_changed or self._pacer.is_due(now_s):
            self._pacer.written(now_s)
            try:
                write_atomically(self._path, json.dumps(status).encode(), durable=False)
            except OSError:  # a disk that refuses has a fault of its own
                self._pacer.changed(now_s)

"""A node's live scoring. It runs released models without torch, and repeats each advisory until it has a receipt."""

import logging
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pkgutil import resolve_name
from typing import Protocol

from pydantic import ValidationError

from mibes.core.database import STORAGE_ERRORS
from mibes.core.errors import Rejected, explain
from mibes.core.pacing import Every
from mibes.learning.model_sync import ModelWatch
from mibes.learning.released_model import Model
from mibes.messaging.payloads import Advisory, Trouble, Watched, Watching
from mibes.messaging.sqlite_link import open_link
from mibes.site import Site
from mibes.zone_store.store import ZoneStore

log = logging.getLogger(__name__)

TICK_S = 0.1
REPEAT_S = 1.0
TROUBLE_S = 60.0  # how long a failure is reported for
# By dotted path, so that a node loads only what its site uses.
WATCHERS: dict[Watched, str] = {
    "fall": "mibes.tasks.fall.watcher:FallWatcher",
    "vitals": "mibes.tasks.vitals.watcher:IcuWatcher",
}


class Watcher(Protocol):
    """One task's scoring. It is made from the site, the node's store, and ways to tell and advise the bridge."""

    subject: str  # of its topic under zones/NODE

    def use(self, model: Model | None) -> None: ...

    def take(self, more: list[str], payload: bytes, now_s: float) -> None:
        """`more` is the rest of the topic."""

    def tick(self, now_s: float) -> None: ...


class _Duty:
    """A watcher with its model. Whatever goes wrong in it is reported, and stops nothing else."""

    def __init__(self, site: Site, task: Watched, watcher: Watcher) -> None:
        self.task, self.watcher, self.models = task, watcher, ModelWatch(site, task, self._use)
        self._standing: Trouble | None = "no-model"
        self._passing: tuple[Trouble, float] = "disk", 0.0  # with when it ends
        self._refused = 0

    @property
    def trouble(self) -> Trouble | None:
        return self._standing or (self._passing[0] if time.monotonic() < self._passing[1] else None)

    def _use(self, model: Model | None, trouble: str) -> None:
        usable = model is not None and model.plan.task == self.task
        self._standing = None if usable else "bad-model" if model or trouble else "no-model"
        self.watcher.use(model if usable else None)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except (ValidationError, Rejected) as error:
            self._refused += 1
            if not self.trouble or self._refused.bit_count() == 1:
                cause = explain(error)[:200] if isinstance(error, ValidationError) else error
                log.warning("Refused a %s message: %s (%d so far).", self.task, cause, self._refused)
            self._passing = "refused", time.monotonic() + TROUBLE_S
        except Exception as error:
            if not self.trouble:
                log.exception("Watching for %s failed", self.task)
            self._passing = (
                "disk" if isinstance(error, sqlite3.Error) else "bad-model",
                time.monotonic() + TROUBLE_S,
            )


class _Sender:
    def __init__(self, store: ZoneStore, publish: Callable[[bytes], None]) -> None:
        self._outbox, self._publish = store.outbox, publish
        self._waiting = {advisory.id: advisory for advisory in store.outbox.waiting()}

    def send(self, advisory: Advisory) -> None:
        self._waiting[advisory.id] = advisory
        self._publish(advisory.model_dump_json().encode())
        with suppress(sqlite3.Error):  # it is still repeated from memory
            self._outbox.add(advisory)

    def repeat(self) -> None:
        for advisory in sorted(self._waiting.values(), key=lambda advisory: advisory.time_ms)[:50]:
            self._publish(advisory.model_dump_json().encode())

    def received(self, advisory_id: str) -> None:
        if self._waiting.pop(advisory_id, None):
            with suppress(sqlite3.Error):  # the bridge knows a repeat for what it is
                self._outbox.remove(advisory_id)


def run_watch(site: Site, node: str, stop: threading.Event) -> None:
    """The node's intake reports a store that cannot be opened, and repairs one that is damaged."""
    while not stop.is_set():
        try:
            _watch(site, node, stop)
        except STORAGE_ERRORS:
            stop.wait(1)


def _watch(site: Site, node: str, stop: threading.Event) -> None:
    kinds = {task: resolve_name(path) for task, path in WATCHERS.items() if task in site.watched}
    subjects = ["received", *(f"{kind.subject}/#" for kind in kinds.values())]
    with (
        ZoneStore(site.store(node)) as store,
        open_link(site, [site.topics.to_node(node, subject) for subject in subjects]) as link,
    ):

        def tell(subject: str, body: bytes) -> None:
            if link.connected:
                link.publish(site.topics.from_node(node, subject), body)

        sender = _Sender(store, partial(tell, "advisory"))
        duties = {
            kind.subject: _Duty(site, task, kind(site, store, tell, sender.send))
            for task, kind in kinds.items()
        }
        boot, ticks, repeats = secrets.token_hex(4), Every(TICK_S), Every(REPEAT_S)
        while not stop.is_set():
            if repeats.due():
                store.check_in_place()
                for duty in duties.values():
                    duty.models.look()
                troubles = {duty.task: duty.trouble for duty in duties.values() if duty.trouble}
                beat = Watching(
                    since=f"{boot}-{link.connections}", troubles=troubles, dropped=link.dropped.total()
                )
                tell("watching", beat.model_dump_json().encode())
                sender.repeat()
            if message := link.receive(TICK_S):
                _, _, subject, *more = site.topics.parts(message.topic)
                if subject in duties:
                    with duties[subject].guarded():
                        duties[subject].watcher.take(more, message.payload, time.monotonic())
                else:
                    sender.received(message.payload[:64].decode(errors="replace"))
            for duty in duties.values() if ticks.due() else ():
                with duty.guarded():
                    duty.watcher.tick(time.monotonic())

"""A node's live scoring. It runs released models without torch, and repeats each advisory until it has a receipt."""

import logging
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

from pydantic import ValidationError

from mibes.core import cells
from mibes.core.database import STORAGE_ERRORS
from mibes.core.errors import Rejected, explain
from mibes.core.pacing import Every
from mibes.core.registry import load_part
from mibes.learning.live import Node, Watcher, get_live_task, live_tasks
from mibes.learning.release.model_sync import ModelWatch
from mibes.learning.release.released_model import Model
from mibes.messaging.connect import open_link
from mibes.messaging.link import Link, Message
from mibes.messaging.payloads import Advisory, Trouble, Watching
from mibes.site import Site
from mibes.zone_store.store import ZoneStore

log = logging.getLogger(__name__)

TICK_S = 0.1
REPEAT_S = 1.0
TROUBLE_S = 60.0  # how long a failure is reported for
MOST_REPEATED = 50  # advisories at a time


class GuardedWatcher:
    """A task's watcher with its model. Whatever goes wrong in it is reported, and stops nothing else."""

    def __init__(self, task: str, node: Node) -> None:
        self.task = task
        self._watcher: Watcher = load_part(task, get_live_task(task).watcher)(node)
        self._models = ModelWatch(node.site, task, self._use)
        self._model_trouble: Trouble | None = "no-model"
        self._failure: Trouble | None = None
        self._failed_s = 0.0
        self._refused = 0

    @property
    def trouble(self) -> Trouble | None:
        is_recent = time.monotonic() - self._failed_s < TROUBLE_S
        return self._model_trouble or (self._failure if is_recent else None)

    def look_for_model(self) -> None:
        with self._guarded():
            self._models.look()

    def take(self, tag_text: str | None, payload: bytes) -> None:
        with self._guarded():
            tag = None if tag_text is None else cells.tag(tag_text, "tag")
            self._watcher.take(tag, payload, time.monotonic())

    def tick(self) -> None:
        with self._guarded():
            self._watcher.tick(time.monotonic())

    def _use(self, model: Model | None, trouble: str) -> None:
        self._model_trouble = None
        if model is None:
            self._model_trouble = "bad-model" if trouble else "no-model"
        self._watcher.use(model)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (ValidationError, Rejected) as error:
            self._refused += 1
            if not self.trouble or self._refused.bit_count() == 1:
                cause = explain(error)[:200] if isinstance(error, ValidationError) else error
                log.warning("Refused a %s message: %s (%d so far).", self.task, cause, self._refused)
            self._failed("refused")
        except Exception as error:
            if not self.trouble:
                log.exception("Watching for %s failed", self.task)
            self._failed("disk" if isinstance(error, sqlite3.Error) else "bad-model")

    def _failed(self, failure: Trouble) -> None:
        self._failure = failure
        self._failed_s = time.monotonic()


class _AdvisorySender:
    def __init__(self, store: ZoneStore, publish: Callable[[bytes], None]) -> None:
        self._outbox = store.outbox
        self._publish = publish
        self._waiting = {advisory.id: advisory for advisory in store.outbox.waiting()}

    def send(self, advisory: Advisory) -> None:
        self._waiting[advisory.id] = advisory
        self._publish(advisory.model_dump_json().encode())
        with suppress(sqlite3.Error):  # it is still repeated from memory
            self._outbox.add(advisory)

    def repeat(self) -> None:
        for advisory in sorted(self._waiting.values(), key=lambda advisory: advisory.time_ms)[:MOST_REPEATED]:
            self._publish(advisory.model_dump_json().encode())

    def received(self, advisory_id: str) -> None:
        if self._waiting.pop(advisory_id, None):
            with suppress(sqlite3.Error):  # the bridge knows a repeat for what it is
                self._outbox.remove(advisory_id)


class _Watch:
    """All of one node's watchers."""

    def __init__(self, site: Site, store: ZoneStore, link: Link, kept_link: Link | None) -> None:
        self._site = site
        self._store = store
        self._link = link
        self._kept_link = kept_link
        self._boot = secrets.token_hex(4)
        self._sender = _AdvisorySender(store, partial(self._tell, "advisory"))
        node = Node(site, store, self._sender.send, self._tell)
        self._watchers = {live.subject: GuardedWatcher(task, node) for task, live in live_tasks(site).items()}

    def run(self, stop: threading.Event) -> None:
        ticks = Every(TICK_S)
        heartbeats = Every(REPEAT_S)
        while not stop.is_set():
            if heartbeats.due():
                self._beat()
            is_busy = self._take_kept()
            if message := self._link.receive(0 if is_busy else TICK_S):
                self._take(message)
            if ticks.due():
                for watcher in self._watchers.values():
                    watcher.tick()

    def _take_kept(self) -> bool:
        """Returns whether there was a message. The broker lets go of one only once its watcher has had it."""
        if self._kept_link and (message := self._kept_link.receive(0)):
            self._take(message)
            self._kept_link.done(message)
            return True
        return False

    def _beat(self) -> None:
        self._store.check_in_place()
        for watcher in self._watchers.values():
            watcher.look_for_model()
        beat = Watching(
            since=f"{self._boot}-{self._link.connections}",
            troubles={
                watcher.task: watcher.trouble for watcher in self._watchers.values() if watcher.trouble
            },
            dropped=sum(link.dropped.total() for link in (self._link, self._kept_link) if link),
        )
        self._tell("watching", beat.model_dump_json().encode())
        self._sender.repeat()

    def _take(self, message: Message) -> None:
        _, _, subject, *rest = self._site.topics.parts(message.topic)
        if subject in self._watchers:
            self._watchers[subject].take(rest[0] if rest else None, message.payload)
        else:
            self._sender.received(message.payload[:64].decode(errors="replace"))

    def _tell(self, subject: str, body: bytes) -> None:
        if self._link.connected and (self._kept_link is None or self._kept_link.connected):
            self._link.publish(self._site.topics.from_node(self._store.node, subject), body)


def run_watch(site: Site, node: str, stop: threading.Event) -> None:
    """The node's intake reports a store that cannot be opened, and repairs one that is damaged."""
    tasks = live_tasks(site).values()
    worn = [site.topics.to_node(node, f"{live.subject}/#") for live in tasks if live.is_worn]
    # The bridge sends the last of what is worn again. Anything else waits at the broker while this node is away.
    kept = [site.topics.to_node(node, f"{live.subject}/#") for live in tasks if not live.is_worn]
    session = f"mibes-{site.file.name}-{node}"
    while not stop.is_set():
        try:
            with (
                ZoneStore(site.store(node)) as store,
                open_link(site, [site.topics.to_node(node, "received"), *worn]) as link,
                open_link(site, kept, session=session) if kept else nullcontext() as kept_link,
            ):
                _Watch(site, store, link, kept_link).run(stop)
        except STORAGE_ERRORS:
            stop.wait(1)

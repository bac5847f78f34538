"""A node's traffic with the bridge: deliveries into its store, models onto its shelf, and its heartbeat."""

import logging
import threading
import time
import zlib
from importlib.metadata import version
from itertools import chain

from pydantic import ValidationError

from mibes.core.database import STORAGE_ERRORS
from mibes.core.files import files_set_aside
from mibes.core.retention import sweeps
from mibes.core.salvage import suggests_damage
from mibes.learning.release.model_sync import save_published
from mibes.messaging.connect import open_link
from mibes.messaging.link import Link, Message
from mibes.messaging.payloads import MAX_SET_ASIDE, Delivery, ExportPart, ExportRequest, NodeHealth
from mibes.site import Site
from mibes.zone_store.personal import exported
from mibes.zone_store.store import ZoneStore, repair_store

log = logging.getLogger(__name__)

HEARTBEAT_S = 2.0
RETRY_S = 1.0
HUNG_WRITE_S = 60.0


class NodeIntake:
    """Its two methods run on a thread each, so that a node whose disk has failed can still say so."""

    def __init__(self, site: Site, node: str) -> None:
        self._site = site
        self._node = node
        self._trouble = ""
        self._writing_since_s: float | None = None
        self._last_export = ""

    def send_heartbeats(self, stop: threading.Event) -> None:
        with open_link(self._site, []) as link:
            while not stop.wait(HEARTBEAT_S if link.connected else 0.1):
                link.check_thread()
                if link.connected:
                    topic = self._site.topics.from_node(self._node, "health")
                    link.publish(topic, self._health().model_dump_json().encode())

    def store_deliveries(self, stop: threading.Event) -> None:
        site = self._site
        topics = [site.topics.to_node(self._node, "inbox"), site.topics.of("models", "+")]
        may_be_damaged = True
        with open_link(site, topics) as link:
            while not stop.is_set():
                try:
                    if may_be_damaged and repair_store(site.store(self._node)):
                        self._trouble = ""
                    with ZoneStore(site.store(self._node)) as store:
                        self._serve(store, link, stop)
                except STORAGE_ERRORS as error:
                    if str(error) != self._trouble:
                        log.error("%s cannot store: %s. The bridge will send it again.", self._node, error)
                    self._trouble = str(error)
                    self._writing_since_s = None
                    may_be_damaged = suggests_damage(error)
                    stop.wait(RETRY_S)

    def _health(self) -> NodeHealth:
        since_s = self._writing_since_s
        is_hung = since_s is not None and time.monotonic() - since_s > HUNG_WRITE_S
        store = self._site.store(self._node)
        kept = [path.name for path in files_set_aside(store.parent) if path.name.startswith(store.name)]
        return NodeHealth(
            version=version("mibes"),
            time_ms=round(time.time() * 1000),
            cannot_store=bool(self._trouble) or is_hung,
            set_aside=kept[-MAX_SET_ASIDE:],
        )

    def _serve(self, store: ZoneStore, link: Link, stop: threading.Event) -> None:
        site = self._site
        is_written_here = site.file.broker or site.watched  # otherwise only the bridge writes the store
        expiries = sweeps()
        store.all_tables()  # the ClientApp is not allowed to make them
        while not stop.is_set():
            store.check_in_place()
            if is_written_here and expiries.due():
                store.expire(site.file.retention_days, round(time.time() * 1000), time.monotonic())
                self._trouble = ""
            if message := link.receive(timeout_s=0.2):
                self._take(message, store, link)

    def _take(self, message: Message, store: ZoneStore, link: Link) -> None:
        """The receipt goes out only once the delivery is on disk. Until then the bridge keeps its copy."""
        word, name, *_ = self._site.topics.parts(message.topic)
        if word == "models":
            save_published(self._site, "models", name, message.payload)
            return
        self._writing_since_s = time.monotonic()
        try:
            delivery = Delivery.model_validate_json(message.payload)
            store.add(delivery)
        except (ValidationError, OverflowError):
            log.warning("Refused a message that is not a delivery.")
        else:
            self._trouble = ""
            if delivery.export and delivery.id != self._last_export:
                self._send_export(delivery.export, store, link)
                self._last_export = delivery.id  # the bridge has repeated its request meanwhile
            link.publish(self._site.topics.from_node(self._node, "stored"), delivery.id.encode())
        self._writing_since_s = None

    def _send_export(self, request: ExportRequest, store: ZoneStore, link: Link) -> None:
        """If a part is lost, the bridge sees the gap in the numbers, and asks again."""
        topic = self._site.topics.from_node(self._node, "export")
        for number, tables in enumerate(chain(exported(store.connection, request.spans), [{}])):
            part = ExportPart(id=request.id, number=number, is_last=not tables, tables=tables)
            link.publish(topic, zlib.compress(part.model_dump_json().encode()))
            self._writing_since_s = time.monotonic()

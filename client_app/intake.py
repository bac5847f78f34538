"""A node's traffic with the bridge: deliveries into its store, models onto its shelf, and its heartbeat."""

import json
import logging
import sqlite3
import threading
import time
from importlib.metadata import version

from pydantic import ValidationError

from mibes.broker import Link
from mibes.deliveries import Delivery
from mibes.links import open_link
from mibes.pacing import Every
from mibes.shelf import shelve
from mibes.site import Site
from mibes.store import SWEEP_S, ZoneStore

log = logging.getLogger(__name__)

HEARTBEAT_S = 2.0


def run_intake(site: Site, node: str, stop: threading.Event) -> None:
    topics = [site.topics.to_node(node, "inbox"), site.topics.of("models", "+")]
    beats, sweeps = Every(HEARTBEAT_S), Every(SWEEP_S, at_once=False)
    with ZoneStore(site.store(node)) as store, open_link(site, topics) as link:
        while not stop.is_set():
            try:
                if link.connected and beats.due():
                    health = {"version": version("mibes"), "time_ms": round(time.time() * 1000)}
                    link.publish(site.topics.from_node(node, "health"), json.dumps(health).encode())
                if (
                    site.file.broker or site.watched
                ) and sweeps.due():  # otherwise only the bridge writes here
                    store.expire(site.file.retention_days, round(time.time() * 1000))
                if message := link.receive(timeout_s=0.2):
                    _take(site, node, store, link, *message)
            except sqlite3.Error as error:
                log.error(
                    "%s: cannot be written: %s. The bridge will send it again.", site.store(node), error
                )
                stop.wait(1)


def _take(site: Site, node: str, store: ZoneStore, link: Link, topic: str, payload: bytes) -> None:
    """The receipt goes out only once the delivery is on disk. Until then the bridge keeps its copy."""
    if site.topics.parts(topic)[0] == "models":
        shelve(site, "models", site.topics.parts(topic)[1], payload)
        return
    try:
        delivery = Delivery.model_validate_json(payload)
        store.add(delivery)
    except (ValidationError, OverflowError):
        log.warning("Refused a message that is not a delivery.")
    else:
        link.publish(site.topics.from_node(node, "stored"), delivery.id.encode())

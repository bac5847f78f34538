"""Move deliveries from the spool to the zones: into their stores, or over MQTT until each has a receipt."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack

from gateway_bridge.spool import UNPLACED, Spool
from mibes.broker import BrokerLink
from mibes.deliveries import Delivery, inbox_topic, receipt_topic
from mibes.errors import MibesError
from mibes.site import Site
from mibes.store import ZoneStore

log = logging.getLogger(__name__)

IDLE_S = 0.1
IN_FLIGHT = 8  # deliveries a node
RESEND_S = 2.0


class LocalCourier:
    """For stores on this machine. A store that cannot be written holds up only its own zone."""

    def __init__(self, site: Site, spool: Spool, nodes: Iterable[str]) -> None:
        self._site, self._spool, self._nodes = site, spool, list(nodes)
        self._stores: dict[str, ZoneStore] = {}
        self._complaints: dict[str, str] = {}

    def deliver(self) -> int:
        """One pass over the nodes. Returns how many deliveries were stored."""
        stored = 0
        for node in self._nodes:
            try:
                for delivery_id, body in self._spool.waiting(node, IN_FLIGHT):
                    if node not in self._stores:
                        self._stores[node] = ZoneStore(self._site.store(node))
                    self._stores[node].add(Delivery.model_validate_json(body))
                    self._spool.remove(node, delivery_id)
                    self._complaints.pop(node, None)
                    stored += 1
            except (MibesError, sqlite3.Error) as error:
                if self._complaints.get(node) != str(error):
                    log.error("Records for %s stay in the spool: %s", node, error)
                self._complaints[node] = str(error)
        return stored

    def close(self) -> None:
        for store in self._stores.values():
            store.close()


class BrokerCourier:
    """The broker's own acknowledgement is not enough: it forgets on a restart, and a node may be away."""

    def __init__(self, site: Site, spool: Spool, link: BrokerLink) -> None:
        self._site, self._spool, self._link = site.file.name, spool, link
        self._nodes = {receipt_topic(site.file.name, node): node for node in site.layout.nodes}
        self._sent_s: dict[str, dict[str, float]] = {node: {} for node in site.layout.nodes}
        self._silent: set[str] = set()

    def deliver(self) -> None:
        now_s = time.monotonic()
        for node, sent_s in self._sent_s.items():
            # A node that is not answering gets one delivery at a time, as a probe.
            overdue = any(now_s - at_s >= RESEND_S for at_s in sent_s.values())
            if not self._link.connected or (not overdue and len(sent_s) >= IN_FLIGHT):
                continue
            if overdue:
                sent_s.clear()
                self._silent.add(node)
            for delivery_id, body in self._spool.waiting(node, 1 if node in self._silent else IN_FLIGHT):
                if delivery_id not in sent_s:
                    self._link.publish(inbox_topic(self._site, node), body)
                    sent_s[delivery_id] = now_s
        timeout_s = IDLE_S
        while receipt := self._link.receive(timeout_s):
            timeout_s = 0
            if (sender := self._nodes.get(receipt[0])) is not None:
                delivery_id = receipt[1][:64].decode(errors="replace")
                self._spool.remove(sender, delivery_id)
                self._sent_s[sender].pop(delivery_id, None)
                self._silent.discard(sender)


def local_nodes(site: Site) -> list[str]:
    return [UNPLACED] if site.file.broker else [*site.layout.nodes, UNPLACED]


def run_couriers(site: Site, stop: threading.Event) -> None:
    """Until `stop`. Local stores then get what is left; the rest waits in the spool for the next start."""
    with ExitStack() as stack:
        spool = stack.enter_context(Spool(site))
        local = LocalCourier(site, spool, local_nodes(site))
        stack.callback(local.close)
        remote = None
        if site.file.broker:
            link = stack.enter_context(BrokerLink(site, [receipt_topic(site.file.name, "+")]))
            remote = BrokerCourier(site, spool, link)
        while not stop.is_set():
            try:
                stored = local.deliver()
                if remote:
                    remote.deliver()
                elif not stored:
                    stop.wait(IDLE_S)
            except sqlite3.Error as error:
                log.error("The spool cannot be used: %s. Trying again.", error)
                stop.wait(5)
        while local.deliver():
            pass

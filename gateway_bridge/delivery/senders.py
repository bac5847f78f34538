"""Move deliveries from the spool to the zones: into their stores, or over MQTT until each has a receipt."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterable
from contextlib import closing, nullcontext

from gateway_bridge.delivery.spool import UNPLACED, Spool
from mibes.broker import BrokerLink
from mibes.deliveries import Delivery
from mibes.errors import MibesError
from mibes.pacing import Every
from mibes.site import Site
from mibes.store import SWEEP_S, ZoneStore

log = logging.getLogger(__name__)

IDLE_S = 0.1
IN_FLIGHT = 8  # deliveries a node
RESEND_S = 2.0


class LocalCourier:
    """For stores on this machine. A store that cannot be written holds up only its own zone."""

    def __init__(self, site: Site, spool: Spool, nodes: Iterable[str]) -> None:
        self._site, self._spool, self._nodes = site, spool, list(nodes)
        self._stores: dict[str, ZoneStore] = {}
        self.complaints: dict[str, str] = {}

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
                    self.complaints.pop(node, None)
                    stored += 1
            except (MibesError, sqlite3.Error) as error:
                if self.complaints.get(node) != str(error):
                    log.error("Records for %s stay in the spool: %s", node, error)
                self.complaints[node] = str(error)
        return stored

    def expire(self) -> None:
        now_ms = round(time.time() * 1000)
        self._spool.expire(self._site.file.retention_days, now_ms)
        for store in self._stores.values():
            store.expire(self._site.file.retention_days, now_ms)

    def close(self) -> None:
        for store in self._stores.values():
            store.close()


class BrokerCourier:
    """The broker's own acknowledgement is not enough: it forgets on a restart, and a node may be away."""

    def __init__(self, site: Site, spool: Spool, link: BrokerLink) -> None:
        self._topics, self._spool, self._link = site.topics, spool, link
        self._nodes = {site.topics.from_node(node, "stored"): node for node in site.layout.nodes}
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
                    self._link.publish(self._topics.to_node(node, "inbox"), body)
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


class Couriers(threading.Thread):
    """Until `stop`. Local stores then get what is left; the rest waits in the spool for the next start."""

    def __init__(self, site: Site) -> None:
        super().__init__(name="couriers", daemon=True)
        self.trouble = ""
        self.backlog: dict[str, int] | None = None
        self._site, self._stopping = site, threading.Event()
        self._link = BrokerLink(site, [site.topics.from_node("+", "stored")]) if site.file.broker else None

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def run(self) -> None:
        with self._link or nullcontext():
            while True:
                try:
                    with (
                        Spool(self._site) as spool,
                        closing(LocalCourier(self._site, spool, local_nodes(self._site))) as local,
                    ):
                        self._carry(spool, local)
                except (MibesError, sqlite3.Error) as error:
                    self.trouble = str(error)
                if self._stopping.wait(1):
                    return

    def _carry(self, spool: Spool, local: LocalCourier) -> None:
        remote = BrokerCourier(self._site, spool, self._link) if self._link else None
        sweeps, counts = Every(SWEEP_S, at_once=False), Every(0.25)
        while not self._stopping.is_set():
            stored = local.deliver()
            if remote:
                remote.deliver()
            elif not stored:
                self._stopping.wait(IDLE_S)
            if sweeps.due():
                local.expire()
            if counts.due():
                self.backlog, self.trouble = spool.backlog(), next(iter(local.complaints.values()), "")
        while local.deliver():
            pass

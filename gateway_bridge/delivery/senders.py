"""Move deliveries from the spool to the zones: into their stores, or over MQTT until each has a receipt."""

import logging
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress

from gateway_bridge.delivery.spool import UNPLACED, Spool, repair_spool
from gateway_bridge.supervision import Worker
from mibes.core.database import STORAGE_ERRORS
from mibes.core.errors import NewerFormat
from mibes.core.pacing import Every
from mibes.core.retention import sweeps
from mibes.core.salvage import suggests_damage
from mibes.messaging.link import Link
from mibes.messaging.mqtt_link import BrokerLink
from mibes.messaging.payloads import Delivery
from mibes.site import Site
from mibes.zone_store.store import ZoneStore, repair_store

log = logging.getLogger(__name__)

IDLE_S = 0.1
IN_FLIGHT = 8  # deliveries a node
RESEND_S = 2.0
RETRY_S = 1.0


class LocalCourier:
    """For stores on this machine. A store that cannot be written holds up only its own zone."""

    def __init__(self, site: Site, spool: Spool, nodes: Iterable[str]) -> None:
        self.complaints: dict[str, str] = {}  # by node
        self._site = site
        self._spool = spool
        self._nodes = list(nodes)
        self._stores: dict[str, ZoneStore] = {}
        self._retry_s: dict[str, float] = {}

    def repair(self) -> None:
        """Read every store through, as damage may lie where no write would meet it."""
        for node in self._nodes:
            with suppress(*STORAGE_ERRORS, NewerFormat):  # its first delivery will complain
                repair_store(self._site.store(node))

    def deliver(self) -> int:
        """One pass over the nodes. Returns how many deliveries were stored."""
        stored = 0
        for node in self._nodes:
            if time.monotonic() < self._retry_s.get(node, 0):
                continue
            for delivery_id, body in self._spool.waiting(node, IN_FLIGHT):
                if not self._store(node, Delivery.model_validate_json(body)):
                    break
                self._spool.remove(node, delivery_id)
                stored += 1
        return stored

    def expire(self) -> None:
        keep_days = self._site.file.retention_days
        self._spool.expire(keep_days, round(time.time() * 1000), time.monotonic())
        for node in self._nodes:
            if not self._site.store(node).exists():
                continue
            try:
                self._opened(node).expire(keep_days, round(time.time() * 1000), time.monotonic())
            except (*STORAGE_ERRORS, NewerFormat) as error:
                self._failed(node, error)

    def close(self) -> None:
        for store in self._stores.values():
            store.close()

    def _store(self, node: str, delivery: Delivery) -> bool:
        try:
            self._opened(node).add(delivery)
        except (*STORAGE_ERRORS, NewerFormat) as error:
            self._failed(node, error)
            return False
        self.complaints.pop(node, None)
        return True

    def _opened(self, node: str) -> ZoneStore:
        if node not in self._stores:
            self._stores[node] = ZoneStore(self._site.store(node))
        self._stores[node].check_in_place()
        return self._stores[node]

    def _failed(self, node: str, error: Exception) -> None:
        if self.complaints.get(node) != str(error):
            log.error("Records for %s stay in the spool: %s", node, error)
        self.complaints[node] = str(error)
        self._retry_s[node] = time.monotonic() + RETRY_S
        if store := self._stores.pop(node, None):
            store.close()
        if suggests_damage(error):
            with suppress(*STORAGE_ERRORS, NewerFormat):
                if repair_store(self._site.store(node)):
                    del self.complaints[node]


class BrokerCourier:
    """The broker's own acknowledgement is not enough: it forgets on a restart, and a node may be away."""

    def __init__(self, site: Site, spool: Spool, link: Link) -> None:
        self._topics = site.topics
        self._spool = spool
        self._link = link
        self._nodes_by_topic = {site.topics.from_node(node, "stored"): node for node in site.layout.nodes}
        self._sent_s: dict[str, dict[str, float]] = {node: {} for node in site.layout.nodes}  # by delivery
        self._silent: set[str] = set()

    def deliver(self) -> None:
        if self._link.connected:
            for node in self._sent_s:
                self._send_to(node)
        self._take_receipts()

    def _send_to(self, node: str) -> None:
        now_s = time.monotonic()
        sent_s = self._sent_s[node]
        if any(now_s - at_s >= RESEND_S for at_s in sent_s.values()):
            sent_s.clear()
            self._silent.add(node)
        # A node that is not answering gets one delivery at a time, as a probe.
        most = 1 if node in self._silent else IN_FLIGHT
        if len(sent_s) >= most:
            return
        for delivery_id, body in self._spool.waiting(node, most):
            if delivery_id not in sent_s:
                self._link.publish(self._topics.to_node(node, "inbox"), body)
                sent_s[delivery_id] = now_s

    def _take_receipts(self) -> None:
        timeout_s = IDLE_S
        while receipt := self._link.receive(timeout_s):
            timeout_s = 0
            node = self._nodes_by_topic.get(receipt.topic)
            if node is None:
                continue
            delivery_id = receipt.payload[:64].decode(errors="replace")
            self._spool.remove(node, delivery_id)
            self._sent_s[node].pop(delivery_id, None)
            self._silent.discard(node)


def local_nodes(site: Site) -> list[str]:
    return [UNPLACED] if site.file.broker else [*site.layout.nodes, UNPLACED]


class Couriers:
    """When told to stop, they give local stores what is left. The rest waits in the spool for the next start."""

    def __init__(self, site: Site) -> None:
        self.trouble = ""  # with the spool itself
        self.complaints: dict[str, str] = {}  # about the local stores, by node
        self.backlog: dict[str, int] | None = None
        self.dropped: Counter[str] = Counter()  # receipts, which cost only a second delivery
        self._site = site
        self._has_checked_stores = False

    def run(self, worker: Worker) -> None:
        site = self._site
        with ExitStack() as stack:
            link = None
            if site.file.broker:
                link = stack.enter_context(BrokerLink(site, [site.topics.from_node("+", "stored")]))
                link.dropped = self.dropped
            may_be_damaged = True
            while True:
                try:
                    if may_be_damaged:
                        repair_spool(site)
                    with Spool(site) as spool, closing(LocalCourier(site, spool, local_nodes(site))) as local:
                        remote = BrokerCourier(site, spool, link) if link else None
                        self._carry(spool, local, remote, worker)
                except (*STORAGE_ERRORS, NewerFormat) as error:
                    self.trouble = str(error)
                    may_be_damaged = suggests_damage(error)
                if not worker.wait(RETRY_S):
                    return

    def _carry(self, spool: Spool, local: LocalCourier, remote: BrokerCourier | None, worker: Worker) -> None:
        if not self._has_checked_stores:
            self._has_checked_stores = True
            local.repair()
        expiries = sweeps()
        counts = Every(0.25)
        pause_s = 0.0
        while worker.wait(pause_s):
            spool.check_in_place()
            stored = local.deliver()
            if remote:
                remote.deliver()
            pause_s = 0 if stored or remote else IDLE_S
            if expiries.due():
                local.expire()
            if counts.due():
                self.backlog = spool.backlog()
                self.complaints = dict(local.complaints)
                self.trouble = ""
        while local.deliver():
            pass

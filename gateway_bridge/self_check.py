"""The bridge's watch over its own parts. Whatever is wrong with one, or has been dropped, becomes a fault."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gateway_bridge.connection import Connection
from gateway_bridge.console.logins import Logins
from gateway_bridge.delivery.senders import Couriers
from gateway_bridge.intake.serial_watch import HINT
from gateway_bridge.intake.udp import UdpPort
from gateway_bridge.live_settings import LiveSettings
from gateway_bridge.loop import Bridge
from gateway_bridge.messages import Messages
from gateway_bridge.now import Now
from gateway_bridge.outputs.notifications import Paging
from gateway_bridge.outputs.signs_of_life import HeartbeatPinger
from gateway_bridge.startup import Startup
from gateway_bridge.supervision import Worker
from mibes.core.logs import BackgroundLog
from mibes.receivers.receiver import Receiver
from mibes.site.schema import NO_RECEIVER
from mibes.wire.ports import Port

GRACE_S = 10.0  # for a port or the broker to come back
SLOW_DISK_S = 4.0
BLOCKED_LOG_S = 5.0
OWN_KEYS = ("port:", "broker", "disk", "notify", "self:", "notice:restart")

FLOOD = "The bridge is hearing more than it can follow, so it is shedding routine reports. Calls still come first."
# For each reason to drop something that matters: the fault's key, and its words.
DROP_FAULTS = {
    "shed_reports": ("shedding", FLOOD),
    "udp_overflow": ("shedding", FLOOD),
    "unscored_windows": ("unscored", "A model cannot keep up, so some seconds are not being judged."),
    "unspooled_windows": (
        "unspooled",
        "Routine records are being lost, because the disk is not taking them.",
    ),
    "audit_lines": (
        "unaudited",
        "Lines of the audit log are being lost, because the disk is not taking them.",
    ),
    "mqtt_events": (
        "unannounced",
        "Alarm events for MQTT are being lost, because the broker is not taking them.",
    ),
    "messages_too_large": (
        "large-messages",
        "Messages are arriving that are too large, and are being dropped.",
    ),
    "messages_too_many": ("many-messages", "Messages are arriving too fast, and some are being dropped."),
    "messages_unsent": (
        "unsent-messages",
        "Messages from the bridge are being dropped, as they cannot be sent.",
    ),
    "advisories_refused": (
        "advisories",
        "A node's alarms cannot be read. Install the same MIBES everywhere.",
    ),
}

Faults = Iterator[tuple[str, str]]  # each with its key


@dataclass
class Parts:
    """Everything that runs beside the main loop."""

    startup: Startup
    log: BackgroundLog
    logins: Logins
    messages: Messages
    couriers: Couriers
    paging: Paging
    settings: LiveSettings
    pinger: HeartbeatPinger | None
    ports: dict[str, Port | UdpPort] = field(default_factory=dict)  # by kind
    proxies: list[Receiver] = field(default_factory=list)
    connections: list[Connection] = field(default_factory=list)
    workers: list[Worker] = field(default_factory=list)


class SelfCheck:
    def __init__(self, bridge: Bridge, parts: Parts) -> None:
        self._bridge = bridge
        self._parts = parts
        self._site = bridge.site
        self._linked_s = Now.read().monotonic_s
        self._drops_seen: Counter[str] = Counter()

    def status(self) -> dict[str, Any]:
        """What `state/bridge.json` holds. Any thread may ask."""
        bridge = self._bridge
        return {
            "ports": {port.name: port.closed_s is None for port in self._parts.ports.values()},
            "proxies": {proxy.anchor: proxy.complaint for proxy in self._parts.proxies},
            "accepted": bridge.intake.accepted,
            "rejected": dict(bridge.intake.rejected),
            "flawed": dict(bridge.intake.flawed),
            "windows": bridge.spool.windows,
            "pending": bridge.spool.pending,
            "unplaced": bridge.spool.unplaced,
            "dropped": self.drops().total(),
            "dropped_by_reason": dict(self.drops()),
            "spooled": self._parts.couriers.backlog,
        }

    def drops(self) -> Counter[str]:
        bridge = self._bridge
        drops = Counter(
            shed_reports=bridge.intake.shedder.shed,
            udp_overflow=bridge.udp.dropped_by_kernel(),
            unscored_windows=sum(queue.dropped for queue in bridge.scoring),
            unspooled_windows=bridge.spool.dropped_in_memory,
            spool_full_windows=bridge.spool.dropped - bridge.spool.dropped_in_memory,
            audit_lines=bridge.journal.dropped,
            mqtt_events=bridge.announcer.dropped if bridge.announcer else 0,
            advisories_refused=self._parts.messages.refused["Advisory"],
            log_lines=self._parts.log.dropped,
        )
        for counts in (self._parts.couriers.dropped, *(each.dropped for each in self._parts.connections)):
            drops.update({f"messages_{reason}": count for reason, count in dict(counts).items()})
        return +drops  # without the zeros

    def tick(self, now: Now) -> None:
        if self._bridge.stop.is_set():
            return  # parts that are closing down are not faults
        checks = (self._ports, self._broker, self._storage, self._files, self._reach, self._threads)
        standing = {key: text for check in checks for key, text in check(now)}
        self._bridge.engine.alarms.set_faults(OWN_KEYS, standing, now)
        for key, text in (*self._new_drops(), *self._slowness(now)):
            self._bridge.engine.health.passing(key, text, now)

    def _has_lasted(self, key: str, since_s: float, now: Now) -> bool:
        """A fault that was open before a restart gets no new grace."""
        return now.monotonic_s - since_s >= GRACE_S or key in self._bridge.engine.alarms.by_key

    def _ports(self, now: Now) -> Faults:
        settings = self._site.file.bridge
        serial = self._bridge.serial
        anchors = self._site.file.anchors.values()
        uses_udp = (
            not serial or settings.gateways or any(a.unsigned or a.link in ("bridge", "usb") for a in anchors)
        )
        for kind, port in self._parts.ports.items():
            closed_s = port.closed_s
            if (
                closed_s is not None
                and self._has_lasted(f"port:{kind}", closed_s, now)
                and (kind != "udp" or uses_udp)
            ):
                advice = "Check the gateway's cable." if kind == "serial" else "Is another program using it?"
                yield f"port:{kind}", f"The bridge cannot open {port.name}. {advice}"
        if serial:
            trouble = self._bridge.serial_watch.trouble(
                is_open=serial.closed_s is None, may_be_quiet=settings.quiet_gateway, now_s=now.monotonic_s
            )
            if trouble:
                yield (
                    "self:serial",
                    f"The gateway's port {serial.name} {trouble}. {HINT.format(baud=settings.baud)}",
                )

    def _broker(self, now: Now) -> Faults:
        if self._parts.messages.urgent.session is not None:
            self._linked_s = now.monotonic_s
        elif self._site.file.broker and self._has_lasted("broker", self._linked_s, now):
            yield "broker", "The broker cannot be reached. Records wait for it on the bridge."

    def _storage(self, now: Now) -> Faults:
        bridge = self._bridge
        couriers = self._parts.couriers
        if (
            trouble := bridge.journal.trouble
            or bridge.spool.trouble
            or couriers.trouble
            or bridge.whereabouts.trouble
        ):
            yield "disk", f"The bridge cannot write to its disk ({trouble}). Alarms still work."
        elif complaints := couriers.complaints:
            for node, complaint in complaints.items():
                yield (
                    f"self:store:{node}",
                    f"The records of {node} cannot be stored, and are waiting ({complaint}).",
                )
        for node in bridge.spool.full_nodes:
            yield (
                f"self:spool:{node}",
                f"Node {node} has taken no records for so long that the spool is full, and its routine records are "
                "being lost. The other zones carry on. Bring it back, or raise spool_mb under [bridge].",
            )

    def _files(self, now: Now) -> Faults:
        for name, text in self._parts.startup.faults().items():
            yield f"self:file:{name}", text
        if trouble := self._parts.logins.trouble:
            yield "self:logins", trouble
        if trouble := self._bridge.paired_buttons.trouble:
            yield "self:buttons", trouble
        if self._bridge.engine.buttons.by_tag and not self._site.file.receivers:
            yield "self:no-receiver", f"The paired buttons cannot call: {NO_RECEIVER}."
        if self._site.file.receivers and self._bridge.adverts.uuid is None:
            yield "self:uuid", "The receivers cannot tell this site's own tags. Run `mibes init` on the site."
        yield from self._parts.settings.faults()

    def _reach(self, now: Now) -> Faults:
        for pager, _, duty in self._parts.paging.recipients.values():
            if pager.address.is_failing:
                name = pager.address.name
                yield f"notify:{name}", f"{'Pages' if duty else 'Escalations'} are not reaching {name}."
        if self._parts.pinger and self._parts.pinger.is_failing:
            yield (
                "self:heartbeat",
                "The heartbeat address cannot be reached. Check heartbeat_url under [alarms].",
            )

    def _threads(self, now: Now) -> Faults:
        for worker in [
            *self._parts.workers,
            *(each.worker for each in self._parts.paging.recipients.values()),
        ]:
            if trouble := worker.trouble(now.monotonic_s):
                yield f"self:thread:{worker.purpose}", trouble
        if self._parts.log.blocked_for_s(now.monotonic_s) >= BLOCKED_LOG_S:
            yield "self:log", "The bridge's log is blocked. If it runs in a terminal, press Ctrl-Q there."

    def _new_drops(self) -> Faults:
        drops = self.drops()
        for reason in (drops - self._drops_seen).keys() & DROP_FAULTS.keys():
            yield DROP_FAULTS[reason]
        self._drops_seen = drops

    def _slowness(self, now: Now) -> Faults:
        if self._bridge.journal.writing_for_s(now.monotonic_s) >= SLOW_DISK_S:
            yield (
                "slow-disk",
                "The bridge's disk is slow. Calls are shown at once, but are saved late. Replace it.",
            )

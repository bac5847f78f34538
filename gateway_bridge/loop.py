"""The bridge's main loop. It alone touches the engine; every other thread hands it jobs."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeVar

from gateway_bridge.alarms.actions import Action
from gateway_bridge.alarms.keeper import Keeper
from gateway_bridge.delivery.senders import Couriers
from gateway_bridge.delivery.spool_writer import Dispatch
from gateway_bridge.engine import Engine
from gateway_bridge.intake.lines import Intake
from gateway_bridge.intake.sightings import Batch
from gateway_bridge.intake.udp import Address, UdpPort
from gateway_bridge.now import Now
from gateway_bridge.outputs.live_feed import Feed
from gateway_bridge.outputs.mqtt import Announcer, last_will
from gateway_bridge.outputs.notifications import Escalation
from mibes.advisories import Advisory
from mibes.links import open_link
from mibes.pacing import Every
from mibes.ports import Port, SerialPort
from mibes.site import Site

log = logging.getLogger(__name__)
T = TypeVar("T")

TICK_S = 0.25
MAX_JOBS = 32  # a sender that is ahead waits outside, so an alarm from another is never far back
PORT_GRACE_S = 10.0
SUBSCRIPTIONS = (
    "nodes/+/health",
    "nodes/+/anchor",
    "nodes/+/advisory",
    "nodes/+/watching",
    "nodes/+/patients",
    "models/+",
    "runs/+",
    "simulator/tags",
)


class Bridge:
    def __init__(self, site: Site, serial_path: str | None, stop: threading.Event) -> None:
        now, settings = Now.read(), site.file.bridge
        self.site, self.stop, self.feed = site, stop, Feed()
        self.intake, self.dispatch, self.couriers = (
            Intake(site.file, site.radio_key()),
            Dispatch(site),
            Couriers(site),
        )
        self._keeper = Keeper(site, now)
        self.engine = Engine(site, self._keeper.book, self._keeper.memory, now)
        self.link = open_link(site, [site.topics.of(topic) for topic in SUBSCRIPTIONS], last_will(site))
        self._announcer = Announcer(self.engine, self.link) if site.file.broker else None
        self._escalation = Escalation(site, self.engine.book)
        self._jobs: queue.Queue[Callable[[], object]] = queue.Queue(MAX_JOBS)
        self._linked_s = now.monotonic_s

        self._udp = UdpPort((str(settings.udp_host), settings.udp_port), self._on_datagram, stop)
        path = serial_path or settings.serial
        self._serial = SerialPort(path, settings.baud, self._on_serial, stop) if path else None
        self.ports: dict[str, Port] = {"udp": self._udp} | ({"serial": self._serial} if self._serial else {})

    # For other threads

    def submit(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def call(self, job: Callable[[Now], T]) -> T:
        """Run `job` on the main loop, and return once what it changed has been shown and saved."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                result = job(Now.read())
                self._settle()
                outcome.set_result(result)
            except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
                outcome.set_exception(error)

        self._jobs.put(run, timeout=5)
        return outcome.result(timeout=5)

    def act(self, request: Action) -> None:
        self.call(partial(self.engine.act, request))

    def _on_serial(self, chunk: bytes) -> None:
        now, port = Now.read(), self._serial
        self._yield_to_dispatch()
        if chunk and port:
            self.submit(lambda: self.take(self.intake.from_serial(chunk, now), port.send, now))
        else:
            self.submit(self.intake.serial_lost)

    def _on_datagram(self, datagram: bytes, sender: Address) -> None:
        now, reply = Now.read(), partial(self._udp.send, address=sender)
        self.submit(lambda: self.take(self.intake.from_udp(datagram, sender[0], now), reply, now))

    def _yield_to_dispatch(self) -> None:
        """Slow a replay that outruns the disk. It is a pause, not a wait, so a disk that hangs stops nothing."""
        if self.dispatch.is_busy():
            time.sleep(0.02)

    # On the main loop

    def run(self) -> None:
        """Until `stop` is set. Everything read by then is stored or spooled."""
        with ExitStack() as stack:
            stack.enter_context(self.link)
            stack.callback(self._keeper.close)
            stack.callback(self._escalation.close)
            for worker in (self.couriers, self.dispatch):
                worker.start()
                stack.callback(worker.stop)
            for port in self.ports.values():
                port.start()
            ticks = Every(TICK_S)
            while (
                not self.stop.is_set() or self._jobs.qsize() or any(p.is_alive() for p in self.ports.values())
            ):
                with suppress(queue.Empty):
                    self._guarded(self._jobs.get(timeout=0.05))
                if ticks.due():
                    self._guarded(self._tick)
            self.dispatch.add(self.intake.close_due(math.inf))

    def _guarded(self, job: Callable[[], object]) -> None:
        try:
            job()
        except Exception:  # a bug in one job must not take the ward's alarms with it
            log.exception("Internal error")
            self.engine.health.passing("bug", "The bridge had an internal error. See its log.", Now.read())
            self._settle()

    def take(self, batch: Batch, reply: Callable[[bytes], object], now: Now) -> None:
        windows = self.engine.take(batch, now)
        for line in batch.replies + (batch.receipts if self._settle() else []):
            reply(line)
        self.dispatch.add(windows)

    def advise(self, advisory: Advisory, node: str, now: Now) -> None:
        """The node repeats it until it has the receipt, which waits until the alarm is on disk."""
        self.engine.advisories.take(advisory, node, now)
        if self._settle():
            self.link.publish(self.site.topics.to_node(node, "received"), advisory.id.encode())

    def _settle(self) -> bool:
        """Show and send what has changed, and only then wait for the disk. True if all of it is there."""
        now, book = Now.read(), self.engine.book
        changes, memories = self.engine.take_changes()
        if book.redraw:
            book.redraw = False
            self.feed.show(book, now, changes)
            if self._announcer:
                self._announcer.alarms(changes)
        self.dispatch.labels += self.engine.labels
        self.dispatch.verdicts += self.engine.verdicts
        if self._announcer and self.engine.crossings:
            self._announcer.doors(self.engine.crossings)
        for taken in (self.engine.labels, self.engine.verdicts, self.engine.crossings):
            taken.clear()
        return self._keeper.save(changes, memories, now)

    def _tick(self) -> None:
        now = Now.read()
        self.dispatch.add(self.engine.take(Batch(windows=self.intake.close_due(now.monotonic_s)), now))
        self.engine.tick(now)
        self._escalation.tick(now)
        self._check_self(now)
        self._settle()
        if self.feed.beats.due():
            self.feed.show(self.engine.book, now, [])
            if self._announcer:
                self._announcer.tick()

    def _check_self(self, now: Now) -> None:
        fault, anchors = self.engine.book.fault, self.site.file.anchors.values()
        uses_udp = (
            not self._serial
            or self.site.file.bridge.gateways
            or any(a.unsigned or a.link != "gateway" for a in anchors)
        )
        for kind in ("serial", "udp", "console"):
            port = self.ports.get(kind) if kind != "udp" or uses_udp else None
            if port is None or port.closed_s is None:
                fault(f"port:{kind}", None, now)
            elif now.monotonic_s - port.closed_s >= PORT_GRACE_S:
                advice = "Check the gateway's cable." if kind == "serial" else "Is another program using it?"
                fault(f"port:{kind}", f"The bridge cannot open {port.name}. {advice}", now)
        if self.link.connected or not self.site.file.broker:
            self._linked_s = now.monotonic_s
            fault("broker", None, now)
        elif now.monotonic_s - self._linked_s >= PORT_GRACE_S:
            fault("broker", "The broker cannot be reached. Records wait for it on the bridge.", now)
        trouble = self._keeper.trouble or self.dispatch.trouble or self.couriers.trouble
        fault("disk", trouble and f"The bridge cannot write to its disk ({trouble}). Alarms still work.", now)

    def status(self) -> dict[str, Any]:
        return {
            "ports": {port.name: port.closed_s is None for port in self.ports.values()},
            "accepted": self.intake.accepted,
            "rejected": dict(self.intake.rejected),
            "flawed": dict(self.intake.flawed),
            **{name: getattr(self.dispatch, name) for name in ("windows", "pending", "unplaced", "dropped")},
            "spooled": self.couriers.backlog,
        }

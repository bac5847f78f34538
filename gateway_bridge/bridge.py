"""The bridge's main loop: ports to intake to spool."""

import fcntl
import json
import logging
import math
import queue
import sqlite3
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from gateway_bridge.couriers import run_couriers
from gateway_bridge.dispatch import Dispatch
from gateway_bridge.intake import Intake
from gateway_bridge.ports import Arrival, Port, SerialPort, UdpPort
from gateway_bridge.spool import Spool
from mibes.errors import MibesError
from mibes.files import write_atomically
from mibes.records import Window
from mibes.site import Site

log = logging.getLogger(__name__)

FLUSH_S = 0.25
STATUS_S = 1.0
MAX_ARRIVALS = 512


def status_path(site: Site) -> Path:
    return site.state / "bridge.json"


class Bridge:
    def __init__(self, site: Site, spool: Spool, serial_path: str | None, stop: threading.Event) -> None:
        settings = site.file.bridge
        self._site, self._spool, self._stop = site, spool, stop
        self._intake, self._dispatch = Intake(site.file), Dispatch(site, spool)
        self._arrivals: queue.Queue[Arrival] = queue.Queue(MAX_ARRIVALS)
        self._ports: list[Port] = [UdpPort(str(settings.udp_host), settings.udp_port, self._arrivals, stop)]
        if path := serial_path or settings.serial:
            self._ports.append(SerialPort(path, settings.baud, self._arrivals, stop))
        self._in_alarm: set[int] = set()

    def run(self) -> None:
        for port in self._ports:
            port.start()
        flush_at_s = status_at_s = 0.0
        while (
            not self._stop.is_set()
            or any(port.is_alive() for port in self._ports)
            or not self._arrivals.empty()
        ):
            with suppress(queue.Empty):
                self._take(self._arrivals.get(timeout=0.05))
            if (now_s := time.monotonic()) >= flush_at_s:
                self._pass_on(self._intake.close_due(now_s))
                self._dispatch.flush()
                flush_at_s = now_s + FLUSH_S
            if now_s >= status_at_s:
                self.write_status()
                status_at_s = now_s + STATUS_S
        self._pass_on(self._intake.close_due(math.inf))
        self._dispatch.flush()

    def _take(self, arrival: Arrival) -> None:
        if arrival.data is None:
            self._intake.serial_lost()
        elif arrival.sender is None:
            self._pass_on(self._intake.from_serial(arrival.data, arrival.now))
        else:
            self._pass_on(self._intake.from_udp(arrival.data, arrival.sender, arrival.now))

    def _pass_on(self, windows: list[Window]) -> None:
        for window in windows:
            if window.status and (window.tag not in self._in_alarm or not window.readings):
                log.warning(
                    "EMERGENCY: tag %d, strongest at %r in %r.", window.tag, window.anchor, window.zone
                )
            (self._in_alarm.add if window.status else self._in_alarm.discard)(window.tag)
            self._dispatch.add(window)

    def write_status(self) -> dict[str, object]:
        status: dict[str, object] = {
            "ports": {port.name: port.is_open for port in self._ports},
            "accepted": self._intake.accepted,
            "rejected": self._intake.rejected,
            "flawed": self._intake.flawed,
            "windows": self._dispatch.windows,
            "pending": self._dispatch.pending,
            "unplaced": self._dispatch.unplaced,
            "dropped": self._dispatch.dropped,
            "trouble": self._dispatch.trouble,
        }
        with suppress(OSError, sqlite3.Error):  # a full disk is reported by the dispatch
            status["spooled"] = self._spool.backlog()
            write_atomically(status_path(self._site), json.dumps(status).encode())
        return status


def run_bridge(site: Site, serial_path: str | None, stop: threading.Event) -> None:
    """Until `stop` is set. Everything read by then is stored or spooled."""
    drained = threading.Event()
    with Spool(site) as spool, _only_bridge(site), ThreadPoolExecutor(1) as pool:
        bridge = Bridge(site, spool, serial_path, stop)
        couriers = pool.submit(run_couriers, site, drained)
        couriers.add_done_callback(lambda _: stop.set())
        try:
            bridge.run()
        finally:
            drained.set()
        couriers.result()
        log.info("Stopped: %s", json.dumps(bridge.write_status()))


@contextmanager
def _only_bridge(site: Site) -> Iterator[None]:
    with (site.state / "bridge.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MibesError(f"{site.root}: a bridge is already running for this site.") from None
        yield

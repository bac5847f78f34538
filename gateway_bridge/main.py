"""`mibes bridge`: put the bridge together, run it, and take it down in order."""

import gc
import json
import logging
import sys
import threading
import time
from functools import partial
from pathlib import Path

from gateway_bridge import chores
from gateway_bridge.cli_channel import ask_bridge
from gateway_bridge.cli_server import serve_commands
from gateway_bridge.console.logins import Logins
from gateway_bridge.console.server import ConsolePort
from gateway_bridge.console.services import Services
from gateway_bridge.console.sessions import Sessions
from gateway_bridge.delivery.senders import Couriers
from gateway_bridge.delivery.worn_data import WornRelay
from gateway_bridge.live_settings import LiveSettings
from gateway_bridge.loop import Bridge
from gateway_bridge.messages import Messages
from gateway_bridge.outputs.mqtt import Announcer
from gateway_bridge.outputs.notifications import Paging
from gateway_bridge.outputs.signs_of_life import HeartbeatPinger, tell_systemd
from gateway_bridge.self_check import Parts, SelfCheck
from gateway_bridge.startup import Startup
from gateway_bridge.supervision import Worker
from mibes.core.errors import MibesError
from mibes.core.files import folder_lock
from mibes.core.logs import BackgroundLog
from mibes.core.pacing import Every
from mibes.learning.live import live_tasks
from mibes.receivers.esphome import Proxy
from mibes.receivers.receiver import run_receivers

log = logging.getLogger(__name__)

LOCK_WAIT_S = 30.0  # a command may hold the lock while it writes to a slow disk
# How long a thread may go without a sign of life
QUICK_S = 15.0
SLOW_S = 120.0
STORES_S = 900.0  # checking or repairing large stores takes minutes on an SD card
# At a stop: how long inputs get to end, and then the writers to finish
DRAIN_S = 2.5
FLUSH_S = 6.0


def run_bridge(root: Path, serial_path: str | None, stop: threading.Event, handler: BackgroundLog) -> None:
    sys.setswitchinterval(0.001)  # a press crosses three threads, and each may wait this long for its turn
    startup = Startup(root)
    site = startup.site
    with folder_lock(site.root, 0 if ask_bridge(site) else LOCK_WAIT_S) as is_alone:
        if not is_alone:
            raise MibesError(f"{site.root}: a bridge is already running for this site.")
        bridge = Bridge(site, startup.radio_key, serial_path or site.file.bridge.serial, stop)
        _Running(bridge, startup, handler).run()


class _Running:
    def __init__(self, bridge: Bridge, startup: Startup, handler: BackgroundLog) -> None:
        site = bridge.site
        heartbeat_url = site.file.alarms.heartbeat_url
        pinger = None
        if heartbeat_url:
            pinger = HeartbeatPinger(heartbeat_url.get_secret_value(), lambda: bridge.feed.is_fresh)
        logins = Logins(site)
        paging = Paging(bridge.engine, bridge.jobs.submit)
        self._bridge = bridge
        self._parts = Parts(
            startup=startup,
            log=handler,
            logins=logins,
            messages=Messages(bridge),
            couriers=Couriers(site),
            paging=paging,
            settings=LiveSettings(bridge, startup, logins, paging),
            pinger=pinger,
        )
        self._parts.logins.look_for_trouble()
        self._self_check = SelfCheck(bridge, self._parts)
        self._sessions = Sessions(site, self._parts.logins)
        bridge.on_tick += [self._self_check.tick, paging.tick]

        self._inputs = self._input_workers()
        self._writers = self._writing_workers()
        self._parts.workers = [*self._writers, *self._inputs, *self._outward_workers()]

    def run(self) -> None:
        bridge = self._bridge
        gc.freeze()  # what has been loaded so far lasts, and scanning it again would pause the main loop
        bridge.turn()  # so that the first snapshot and the UDP port are there before anyone looks
        for worker in self._parts.workers:
            worker.start()
        tell_systemd("READY=1")
        watchdog = Every(1.0)
        try:
            while not bridge.stop.is_set():
                bridge.turn()
                if watchdog.due():
                    tell_systemd("WATCHDOG=1")
        finally:
            bridge.stop.set()
        self._shut_down()

    def _shut_down(self) -> None:
        """Everything that has been read by now is stored or spooled, if the disk allows."""
        tell_systemd("STOPPING=1")
        deadline_s = time.monotonic() + DRAIN_S
        while any(worker.is_running for worker in self._inputs) and time.monotonic() < deadline_s:
            self._bridge.turn()
        self._bridge.turn()
        self._bridge.finish()
        deadline_s = time.monotonic() + FLUSH_S
        for worker in self._writers:
            worker.finish(deadline_s)
        log.info("Stopped: %s", json.dumps(self._self_check.status()))

    def _input_workers(self) -> list[Worker]:
        """These feed the main loop, and end as soon as the bridge is told to stop."""
        bridge, parts = self._bridge, self._parts
        site = bridge.site
        worker = partial(Worker, stopping=bridge.stop)
        services = Services(
            bridge, parts.messages, self._self_check, self._sessions, parts.settings, parts.paging
        )
        bridge.on_tick.append(services.survey.tick)
        bridge.on_windows.append(services.survey.hear)
        console = ConsolePort(services, parts.startup.console_tls)
        parts.ports = {"udp": bridge.udp, "console": console}
        parts.connections.append(parts.messages.bulk)
        workers = [
            worker("serves the console", console.serve, stuck_after_s=QUICK_S),
            worker(
                "answers commands",
                partial(serve_commands, bridge, self._self_check, parts.settings),
                stuck_after_s=SLOW_S,
            ),
            worker("indexes past calls", partial(chores.index_calls, services.calls), stuck_after_s=None),
            worker("takes in models", parts.messages.bulk.run, stuck_after_s=SLOW_S),
            worker(
                "watches files",
                partial(chores.watch_files, bridge, parts, self._self_check),
                stuck_after_s=SLOW_S,
            ),
        ]
        for queue in bridge.scoring:
            workers.append(worker(f"runs the {queue.task} model", queue.run, stuck_after_s=QUICK_S))
        if serial := bridge.serial:
            parts.ports["serial"] = serial
            # If it hung, the gateway's heartbeats would stop, which is a fault already.
            workers.append(worker("reads the serial port", lambda _: serial.run(), stuck_after_s=None))
        parts.proxies = [
            Proxy(name, anchor, bridge.on_heard)
            for name, anchor in site.file.anchors.items()
            if anchor.link == "esphome"
        ]
        if parts.proxies:
            workers.append(worker("listens to the proxies", self._listen_to_proxies, stuck_after_s=QUICK_S))
        for task, live in live_tasks(site).items():
            if live.is_worn:
                relay = WornRelay(site, task, bridge.engine, bridge.jobs.submit, bridge.spool.add_event)
                parts.connections.append(relay.connection)
                workers.append(
                    worker(f"passes on {live.subject}", relay.connection.run, stuck_after_s=QUICK_S)
                )
        return workers

    def _listen_to_proxies(self, worker: Worker) -> None:
        run_receivers(self._parts.proxies, partial(worker.wait, 0), every_s=0.2)

    def _writing_workers(self) -> list[Worker]:
        """These are stopped last, one by one in this order."""
        bridge, parts = self._bridge, self._parts
        urgent = parts.messages.urgent
        parts.connections.append(urgent)
        if bridge.site.file.broker:
            bridge.announcer = Announcer(bridge.engine, urgent)
            bridge.on_tick.append(bridge.announcer.tick)
        save_copies = partial(chores.save_copies, bridge, parts, self._sessions)
        return [
            Worker("writes the alarm log", bridge.journal.run, stuck_after_s=SLOW_S),
            Worker("saves settings", save_copies, stuck_after_s=SLOW_S),
            Worker("exchanges messages", urgent.run, stuck_after_s=QUICK_S),
            Worker("records whereabouts", bridge.whereabouts.run, stuck_after_s=STORES_S),
            Worker("writes the spool", bridge.spool.run, stuck_after_s=STORES_S),
            Worker("delivers records", parts.couriers.run, stuck_after_s=STORES_S),
        ]

    def _outward_workers(self) -> list[Worker]:
        """These talk to other people's servers, so a stop never waits for them."""
        bridge, parts = self._bridge, self._parts
        worker = partial(Worker, stopping=bridge.stop, stuck_after_s=SLOW_S)
        return [worker("calls the heartbeat address", parts.pinger.run)] if parts.pinger else []

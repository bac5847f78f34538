"""`mibes bridge`: the main loop, with the threads that read messages and do its slow chores."""

import json
import logging
import sys
import threading
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from gateway_bridge.alarms.health import Device
from gateway_bridge.alarms.keeper import Keeper
from gateway_bridge.alarms.requests import Request, answer_requests, ask_bridge, sole_writer
from gateway_bridge.bridge import Bridge
from gateway_bridge.clock import Now
from gateway_bridge.console.server import ConsolePort
from gateway_bridge.engine import Engine
from gateway_bridge.labels import import_labels
from mibes.errors import MibesError
from mibes.files import write_atomically
from mibes.model import Model
from mibes.pacing import Every
from mibes.shelf import ModelWatch, shelve
from mibes.site import Site

log = logging.getLogger(__name__)


def status_path(site: Site) -> Path:
    return site.state / "bridge.json"


def run_bridge(site: Site, serial_path: str | None, stop: threading.Event) -> None:
    sys.setswitchinterval(0.001)  # an alarm crosses three threads, and each may wait this long for its turn
    with sole_writer(site, wait_s=2) as alone:
        if not alone:
            raise MibesError(f"{site.root}: a bridge is already running for this site.")
        bridge = Bridge(site, serial_path, stop)
        bridge.ports["console"] = ConsolePort(bridge)
        for work in (_read_messages, _do_chores):
            threading.Thread(target=work, args=(bridge,), daemon=True).start()
        try:
            bridge.run()
        finally:
            stop.set()
        log.info("Stopped: %s", json.dumps(bridge.status()))


def act_on_alarm(site: Site, request: Request) -> None:
    """Through the bridge if it runs, as the log has one writer at a time."""
    with sole_writer(site) as alone:
        if not alone:
            ask_bridge(site, request)
            return
        now = Now.read()
        with closing(Keeper(site, now)) as keeper:
            engine = Engine(site, keeper.book, keeper.memory, now)
            engine.act(request, now)
            if not keeper.save(*engine.take_changes(), now):
                raise MibesError(f"The alarm log cannot be written: {keeper.trouble}")
        import_labels(site, engine.labels)


def _read_messages(bridge: Bridge) -> None:
    site = bridge.site
    while not bridge.stop.is_set():
        if (message := bridge.link.receive(timeout_s=0.5)) is None:
            continue
        now, payload = Now.read(), message[1]
        match site.topics.parts(message[0]):
            case ["nodes", node, "health"] if node in site.layout.nodes:
                bridge.submit(partial(bridge.engine.health.heard, Device("node", node), now))
            case ["nodes", node, "anchor"] if node in site.layout.nodes:
                bridge.submit(partial(_relayed, bridge, node, payload, now))
            case [("models" | "runs") as word, task]:
                shelve(site, word, task, payload)
            case ["simulator", "tags"]:
                bridge.feed.simulator = (
                    now.monotonic_s,
                    [int(tag) for tag in payload[:200].split() if tag.isdigit()],
                )


def _relayed(bridge: Bridge, node: str, line: bytes, now: Now) -> None:
    reply = partial(bridge.link.publish, bridge.site.topics.to_node(node, "anchor"))
    bridge.take(bridge.intake.from_relay(line, node, now), reply, now)


def _do_chores(bridge: Bridge) -> None:
    def use(model: Model | None, trouble: str) -> None:
        bridge.submit(partial(bridge.engine.locator.use, model, trouble))

    models, statuses = ModelWatch(bridge.site, "room", use), Every(0.5)
    while not bridge.stop.wait(0.1):
        answer_requests(bridge.site, bridge.act)
        if statuses.due():
            models.look()
            with suppress(OSError):  # a full disk has its own fault
                write_atomically(
                    status_path(bridge.site), json.dumps(bridge.status()).encode(), durable=False
                )

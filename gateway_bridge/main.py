"""`mibes bridge`: the main loop, with the threads that read messages and do its slow chores."""

import json
import logging
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from gateway_bridge.alarms.actions import Action, answer_requests, ask_bridge, sole_writer
from gateway_bridge.alarms.device_faults import Device
from gateway_bridge.alarms.keeper import Keeper
from gateway_bridge.console.server import ConsolePort
from gateway_bridge.delivery.label_import import import_labels
from gateway_bridge.delivery.motion import pass_motion
from gateway_bridge.engine import Engine
from gateway_bridge.loop import Bridge
from gateway_bridge.now import Now
from mibes.advisories import Advisory, PatientList, Watching
from mibes.errors import MibesError, explain
from mibes.files import write_atomically
from mibes.model import Model
from mibes.pacing import Every
from mibes.shelf import ModelWatch, shelve
from mibes.site import Site

log = logging.getLogger(__name__)
M = TypeVar("M", bound=BaseModel)


def status_path(site: Site) -> Path:
    return site.state / "bridge.json"


def run_bridge(site: Site, serial_path: str | None, stop: threading.Event) -> None:
    sys.setswitchinterval(0.001)  # an alarm crosses three threads, and each may wait this long for its turn
    with sole_writer(site, wait_s=2) as alone:
        if not alone:
            raise MibesError(f"{site.root}: a bridge is already running for this site.")
        bridge = Bridge(site, serial_path, stop)
        bridge.ports["console"] = ConsolePort(bridge)
        for work in (_read_messages, _do_chores, *([pass_motion] if "fall" in site.watched else [])):
            threading.Thread(target=work, args=(bridge,), daemon=True).start()
        try:
            bridge.run()
        finally:
            stop.set()
        log.info("Stopped: %s", json.dumps(bridge.status()))


def act_on_alarm(site: Site, request: Action) -> None:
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
        import_labels(site, engine.labels, engine.verdicts)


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
            case ["nodes", node, "advisory"] if node in site.layout.nodes:
                if advisory := _parsed(Advisory, payload, node):
                    bridge.submit(partial(bridge.advise, advisory, node, now))
            case ["nodes", node, "watching"] if node in site.layout.nodes:
                if watching := _parsed(Watching, payload, node):
                    bridge.submit(partial(bridge.engine.advisories.watching, watching, node, now))
            case ["nodes", node, "patients"] if node in site.layout.nodes:
                if patients := _parsed(PatientList, payload, node):
                    bridge.feed.patients[node] = now.monotonic_s, patients
            case [("models" | "runs") as word, task]:
                shelve(site, word, task, payload)
            case ["simulator", "tags"]:
                bridge.feed.simulator = (
                    now.monotonic_s,
                    [int(tag) for tag in payload[:200].split() if tag.isdigit()],
                )


def _parsed(kind: type[M], payload: bytes, node: str) -> M | None:
    try:
        return kind.model_validate_json(payload)
    except ValidationError as error:
        log.warning("Refused a message from %s: %s", node, explain(error)[:200])
        return None


def _relayed(bridge: Bridge, node: str, line: bytes, now: Now) -> None:
    reply = partial(bridge.link.publish, bridge.site.topics.to_node(node, "anchor"))
    bridge.take(bridge.intake.from_relay(line, node, now), reply, now)


def _do_chores(bridge: Bridge) -> None:
    def watch(task: str, use: Callable[[Model | None, str], None]) -> ModelWatch:
        return ModelWatch(
            bridge.site, task, lambda model, trouble: bridge.submit(partial(use, model, trouble))
        )

    watches, statuses = [watch("room", bridge.engine.locator.use)], Every(0.5)
    if bridge.site.file.doors:
        watches.append(watch("door", bridge.engine.doorways.use))
    while not bridge.stop.wait(0.1):
        answer_requests(bridge.site, bridge.act)
        if statuses.due():
            for models in watches:
                models.look()
            with suppress(OSError):  # a full disk has its own fault
                write_atomically(
                    status_path(bridge.site), json.dumps(bridge.status()).encode(), durable=False
                )

"""What the bridge does with messages from nodes, the server and a simulated ward.

There are two connections. Presses and advisories come on one whose reader never touches the disk. Models and
long lists come on the other, so that neither their size nor their storing can hold up a press.
"""

import logging
import math
import time
from collections import Counter
from functools import partial
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from gateway_bridge.alarms.device_faults import Device
from gateway_bridge.connection import Connection
from gateway_bridge.loop import Bridge
from gateway_bridge.now import Now
from gateway_bridge.outputs.home_assistant import config_topic
from gateway_bridge.outputs.mqtt import last_will, own_topics
from gateway_bridge.people.export_parts import save_part
from mibes.core.errors import explain
from mibes.learning.live import live_tasks
from mibes.learning.release.model_sync import save_published
from mibes.messaging.link import Message
from mibes.messaging.payloads import Advisory, NodeHealth, RelayedAdverts, ServerStatus, Watching
from mibes.receivers.adverts import Advert

log = logging.getLogger(__name__)
Body = TypeVar("Body", bound=BaseModel)

URGENT_TOPICS = tuple(
    f"nodes/+/{subject}" for subject in ("health", "anchor", "adverts", "advisory", "watching")
)
BULK_TOPICS = ("models/+", "runs/+", "simulator/tags", "server/status", "nodes/+/export")


class Messages:
    def __init__(self, bridge: Bridge) -> None:
        site = bridge.site
        urgent_topics = [site.topics.of(topic) for topic in URGENT_TOPICS]
        if site.file.broker:
            urgent_topics += own_topics(site)
        self.urgent = Connection(site, urgent_topics, self._take_urgent, will=last_will(site))
        self.boards = {live.board.subject: live.board for live in live_tasks(site).values() if live.board}
        bulk_topics = [*BULK_TOPICS, *(f"nodes/+/{subject}" for subject in self.boards)]
        sensors = [config_topic(site, "+", "+")] if site.file.broker else []
        self.bulk = Connection(site, [*map(site.topics.of, bulk_topics), *sensors], self._take_bulk)
        self.refused: Counter[str] = Counter()  # by the name of what each should have been
        # The latest of each, with when it came
        self.lists: dict[tuple[str, str], tuple[float, BaseModel]] = {}  # by the board's subject and the node
        self.simulated_tags: tuple[float, list[int]] = 0.0, []
        self.server: tuple[float, ServerStatus] = -math.inf, ServerStatus()

        self._bridge = bridge
        self._site = site
        self.board_tasks = {live.board.subject: task for task, live in live_tasks(site).items() if live.board}
        self._nodes = set(site.layout.nodes)
        self._submit = bridge.jobs.submit
        self._dropped_by_node: dict[str, int] = {}

    # On the connections' threads

    def _take_urgent(self, message: Message) -> None:
        match self._site.topics.parts(message.topic):
            case ["nodes", node, subject] if node in self._nodes:
                self._take_from_node(node, subject, message.payload)
            case ["bridge" | "alarms", _]:
                announcer = self._bridge.announcer
                if announcer and not message.from_store and not announcer.is_own(message):
                    self._submit(partial(announcer.overwritten, message.topic))

    def _take_from_node(self, node: str, subject: str, payload: bytes) -> None:
        if subject == "anchor":
            arrived = Now.read()
            self._submit(lambda _: self._take_relayed(node, payload, arrived))
        elif subject == "adverts" and (relayed := self._parsed(RelayedAdverts, payload, node)):
            arrived = Now.read()
            self._submit(lambda _: self._take_adverts(node, relayed, arrived))
        elif subject == "advisory" and (advisory := self._parsed(Advisory, payload, node)):
            self._submit(partial(self._take_advisory, node, advisory))
        elif subject == "health" and (health := self._parsed(NodeHealth, payload, node)):
            self._submit(partial(self._take_health, node, health))
        elif subject == "watching" and (watching := self._parsed(Watching, payload, node)):
            self._submit(partial(self._take_watching, node, watching))

    def _take_bulk(self, message: Message) -> None:
        if message.topic.startswith("homeassistant/"):
            if self._bridge.announcer and message.from_store:
                self._submit(partial(self._bridge.announcer.found_retained, message.topic))
            return
        match self._site.topics.parts(message.topic):
            case ["nodes", node, "export"] if node in self._nodes:
                save_part(self._site, node, message.payload)
            case ["server", "status"]:
                if status := self._parsed(ServerStatus, message.payload, "the server"):
                    self.server = time.monotonic(), status
            case ["nodes", node, subject] if node in self._nodes:
                self._take_list(node, subject, message.payload)
            case [("models" | "runs") as word, task]:
                save_published(self._site, word, task, message.payload)
            case ["simulator", "tags"]:
                tags = [int(tag) for tag in message.payload[:400].split() if tag.isdigit()]
                self.simulated_tags = time.monotonic(), tags

    def _take_list(self, node: str, subject: str, payload: bytes) -> None:
        board = self.boards[subject]
        if listed := self._parsed(board.message_type, payload, node):
            self.lists[subject, node] = time.monotonic(), listed
            beds = self._bridge.engine.beds
            self._submit(partial(beds.take, self.board_tasks[subject], node, board.beds(listed)))

    def _parsed(self, kind: type[Body], payload: bytes, node: str) -> Body | None:
        try:
            return kind.model_validate_json(payload)
        except ValidationError as error:
            self.refused[kind.__name__] += 1
            if self.refused[kind.__name__].bit_count() == 1:
                log.warning("Refused a message from %s: %s", node, explain(error)[:200])
            return None

    # On the main loop

    def _take_relayed(self, node: str, line: bytes, arrived: Now) -> None:
        reply = partial(self.urgent.publish, self._site.topics.to_node(node, "anchor"))
        self._bridge.take(self._bridge.intake.from_relay(line, node, arrived), reply, arrived)

    def _take_adverts(self, node: str, relayed: RelayedAdverts, arrived: Now) -> None:
        """A node may speak only for its own Bluetooth."""
        if relayed.anchor not in self._site.bluetooth_anchors(node):
            return
        adverts = [Advert(*advert) for advert in relayed.adverts]
        batch = self._bridge.adverts.take(relayed.anchor, relayed.total, adverts, arrived)
        batch.receipts = [relayed.receipt.encode()] if relayed.receipt else []
        self._bridge.take(
            batch, partial(self.urgent.publish, self._site.topics.to_node(node, "adverts")), arrived
        )

    def _take_advisory(self, node: str, advisory: Advisory, now: Now) -> None:
        """The node repeats it until it has the receipt."""
        self._bridge.engine.advisories.take(advisory, node, now)
        receipt = partial(
            self.urgent.publish, self._site.topics.to_node(node, "received"), advisory.id.encode()
        )
        self._bridge.confirm_once_saved([receipt], now)

    def _take_health(self, node: str, health: NodeHealth, now: Now) -> None:
        engine = self._bridge.engine
        device = Device("node", node)
        engine.health.heard(device, now)
        engine.damage.report(health.set_aside, now)
        text = (
            f"Node {node} cannot store its records, which wait on the bridge. Check that its disk has room."
        )
        engine.alarms.fault(f"storage:{device}", text if health.cannot_store else None, now)

    def _take_watching(self, node: str, watching: Watching, now: Now) -> None:
        engine = self._bridge.engine
        engine.advisories.watching(watching, node, now)
        if watching.dropped > self._dropped_by_node.get(node, 0):
            text = f"Node {node} is dropping messages that are too large, or come too fast."
            engine.health.passing(f"dropping:{node}", text, now)
        self._dropped_by_node[node] = watching.dropped

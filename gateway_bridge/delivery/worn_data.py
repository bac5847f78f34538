"""Pass a worn task's data, such as wrist motion, to the node of the zone that each tag is in.

This has a thread and a connection of its own, so that no flood of data can hold up a press.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from gateway_bridge.alarms.device_faults import LINGER_S, Device
from gateway_bridge.alarms.records import NOTICE
from gateway_bridge.connection import Connection
from gateway_bridge.delivery.spool import WornEvent
from gateway_bridge.engine import Engine
from gateway_bridge.jobs import Submit
from gateway_bridge.location.place import Place
from gateway_bridge.now import Now
from mibes.core import cells
from mibes.core.errors import Rejected
from mibes.core.layout import Layout, zone_of
from mibes.core.pacing import Every
from mibes.learning.live import get_live_task
from mibes.messaging.link import Message
from mibes.site import Site

log = logging.getLogger(__name__)

REFUSED = "sends messages that cannot be used, perhaps in the wrong unit. See the bridge's log"
MOST_REFUSED_TAGS = 200


class WornRelay:
    def __init__(
        self, site: Site, task: str, engine: Engine, submit: Submit, on_event: Callable[[WornEvent], None]
    ) -> None:
        self.live = get_live_task(task)
        subscriptions = [site.topics.of(self.live.subject, "+")]
        self.connection = Connection(site, subscriptions, self._take, on_turn=self._report_if_due)
        self._site = site
        self._task = task
        self._engine = engine
        self._submit = submit
        self._on_event = on_event
        self._router = self.live.router()
        self._reports = Every(1.0)
        self._refused: Counter[str] = Counter()
        self._refused_s: dict[int, float] = {}  # by tag: when a message of its was last refused
        # Since the last report to the main loop
        self._flaws: dict[int, str | None] = {}  # of every tag that has been heard
        self._has_refused = False

    def _take(self, message: Message) -> None:
        topics = self._site.topics
        tag = None
        try:
            tag = cells.tag(topics.parts(message.topic)[1], "tag")
            node = node_at(self._site.layout, self._engine.locator.place_of(tag))
            passing = self._router.route(
                tag, message.payload, node, self._engine.advisories.since, time.monotonic()
            )
        except Rejected as error:
            self._refuse(tag, error)
            return
        for payload in passing.payloads:
            self.connection.publish(topics.to_node(passing.node, f"{self.live.subject}/{tag}"), payload)
        if event := passing.event:
            self._on_event(WornEvent(tag, event.time_ms, passing.node, event.strength, self._task))
        if passing.notice:
            self._submit(partial(self._engine.alarms.fault, f"{NOTICE}{self.live.device}", passing.notice))
        is_still_refused = time.monotonic() - self._refused_s.get(tag, -math.inf) < LINGER_S
        self._flaws[tag] = passing.flaw or (REFUSED if is_still_refused else None)

    def _refuse(self, tag: int | None, error: Rejected) -> None:
        self._refused[error.reason] += 1
        if self._refused[error.reason].bit_count() == 1:
            log.warning("Refused %s: %s (%d so far).", self.live.subject, error, self._refused[error.reason])
        if tag is None or (tag not in self._refused_s and len(self._refused_s) >= MOST_REFUSED_TAGS):
            self._has_refused = True
        else:
            self._refused_s[tag] = time.monotonic()
            self._flaws[tag] = REFUSED

    def _report_if_due(self) -> None:
        if self._reports.due():
            self._submit(partial(self._report, self._flaws, self._has_refused))
            self._flaws = {}
            self._has_refused = False

    def _report(self, flaws: dict[int, str | None], has_refused: bool, now: Now) -> None:
        """On the main loop."""
        health = self._engine.health
        for tag, flaw in flaws.items():
            health.worn_heard(Device(self.live.device, str(tag)), flaw, now)
        if has_refused:
            text = (
                f"Some {self.live.subject} from {self.live.device}s is being refused. See the bridge's log."
            )
            health.passing(self.live.subject, text, now)


def node_at(layout: Layout, place: Place) -> str:
    """A tag that no anchor has heard goes to the first node, as an emergency with no place is still one."""
    in_zone = [node for node in layout.nodes if zone_of(node) == place.zone]
    in_room = [
        anchor.node for anchor in layout.anchors if anchor.room == place.room and anchor.node in in_zone
    ]
    return [*in_room, *in_zone, *layout.nodes][0]

"""Pass each wearable's motion to the node of the zone that its tag is in.

This has a thread and a connection of its own, so that no flood of motion can hold up a press.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from pydantic import ValidationError

from gateway_bridge.alarms.device_faults import Device, Health
from gateway_bridge.connection import Connection
from gateway_bridge.delivery.spool import Impact
from gateway_bridge.engine import Engine
from gateway_bridge.jobs import Submit
from gateway_bridge.location.place import Place
from gateway_bridge.now import Now
from mibes.core import cells
from mibes.core.errors import Rejected, explain
from mibes.core.layout import Layout, zone_of
from mibes.core.pacing import Every
from mibes.messaging.mqtt_link import Message
from mibes.site import Site
from mibes.tasks.fall.impacts import AFTER_S, APART_S, BEFORE_S, IMPACT_G
from mibes.tasks.fall.motion import PLAUSIBLE_G, MotionMessage, as_samples, strength_g

log = logging.getLogger(__name__)

TRAIL_S, TRAIL_MESSAGES = 25.0, 1500  # sent again to a node that has been away
MAX_WEARABLES = 200
FORGET_S = 600.0
WRONG_UNITS_S = 30.0  # no wrist accelerates far from 1 g for this long


class Passing(NamedTuple):
    node: str
    payloads: list[bytes]
    impact: Impact | None


@dataclass
class _Wrist:
    node: str
    heard_s: float
    plausible_s: float
    since: str | None
    trail: deque[tuple[float, bytes]] = field(default_factory=lambda: deque(maxlen=TRAIL_MESSAGES))  # by end
    struck_s: float = 0.0  # the source time of its last strong sample


class MotionRouter:
    """It does no I/O."""

    def __init__(self, layout: Layout) -> None:
        self.wrists: dict[int, _Wrist] = {}
        self._layout = layout

    def route(
        self, tag: int, payload: bytes, place: Place, since: Mapping[str, str], now_s: float
    ) -> Passing:
        """A tag that no anchor has heard goes to the first node, as a fall with no place is still a fall."""
        try:
            samples = as_samples(MotionMessage.model_validate_json(payload).samples)
        except ValidationError as error:
            raise Rejected("bad_motion", explain(error)[:200]) from None
        wanted = self._node_at(place)
        wrist = self.wrists.get(tag) or self._welcome(tag, wanted or self._layout.nodes[0], since, now_s)
        latest_s, again = wrist.trail[-1][0] if wrist.trail else 0, False
        # A node keeps a tag until it has all of its last impact. The next needs only a lead-up.
        if (
            wanted not in (None, wrist.node)
            and abs(latest_s - wrist.struck_s) > max(AFTER_S, BEFORE_S) + APART_S
        ):
            wrist.node, again = wanted or wrist.node, True
            _trim(wrist.trail, latest_s, BEFORE_S)
        again |= wrist.since != since.get(wrist.node)
        wrist.since, wrist.heard_s = since.get(wrist.node), now_s
        wrist.trail.append((samples[-1, 0], payload))
        _trim(wrist.trail, samples[-1, 0], TRAIL_S)

        strengths, impact = strength_g(samples), None
        if PLAUSIBLE_G[0] <= strengths.mean() <= PLAUSIBLE_G[1]:
            wrist.plausible_s = now_s
        if strengths.max() >= IMPACT_G:
            wrist.struck_s = samples[strengths >= IMPACT_G][-1, 0]
            impact = Impact(
                tag, round(samples[strengths.argmax(), 0] * 1000), wrist.node, float(strengths.max())
            )
        return Passing(wrist.node, [body for _, body in wrist.trail] if again else [payload], impact)

    def _welcome(self, tag: int, node: str, since: Mapping[str, str], now_s: float) -> _Wrist:
        self.wrists = {
            other: wrist for other, wrist in self.wrists.items() if now_s - wrist.heard_s < FORGET_S
        }
        if len(self.wrists) >= MAX_WEARABLES:
            raise Rejected("motion_tags", f"more than {MAX_WEARABLES} wearables")
        return self.wrists.setdefault(tag, _Wrist(node, now_s, now_s, since.get(node)))

    def _node_at(self, place: Place) -> str | None:
        nodes = [node for node in self._layout.nodes if zone_of(node) == place.zone]
        in_room = [a.node for a in self._layout.anchors if a.room == place.room and a.node in nodes]
        return next(iter(in_room + nodes), None)


def _trim(trail: deque[tuple[float, bytes]], latest_s: float, span_s: float) -> None:
    while trail and abs(latest_s - trail[0][0]) > span_s:
        trail.popleft()


class MotionRelay:
    """Runs the router on the messages of a connection of its own."""

    def __init__(
        self, site: Site, engine: Engine, submit: Submit, on_impact: Callable[[Impact], None]
    ) -> None:
        subscriptions = [site.topics.of("motion", "+")]
        self.connection = Connection(site, subscriptions, self._take, on_turn=self._report_if_due)
        self._topics = site.topics
        self._engine = engine
        self._submit = submit
        self._on_impact = on_impact
        self._router = MotionRouter(site.layout)
        self._reports = Every(1.0)
        self._refused: Counter[str] = Counter()
        # Since the last report to the main loop
        self._heard: set[int] = set()
        self._complaint = ""

    def _take(self, message: Message) -> None:
        now_s = time.monotonic()
        try:
            tag = cells.tag(self._topics.parts(message.topic)[1], "tag")
            place = self._engine.locator.place_of(tag)
            passing = self._router.route(tag, message.payload, place, self._engine.advisories.since, now_s)
        except Rejected as error:
            self._complaint = "Some wearables' motion is being refused. See the bridge's log."
            self._refused[error.reason] += 1
            if self._refused[error.reason].bit_count() == 1:
                log.warning("Refused motion: %s (%d so far).", error, self._refused[error.reason])
            return
        for payload in passing.payloads:
            self.connection.publish(self._topics.to_node(passing.node, f"motion/{tag}"), payload)
        if passing.impact:
            self._on_impact(passing.impact)
        self._heard.add(tag)
        if now_s - self._router.wrists[tag].plausible_s > WRONG_UNITS_S:
            self._complaint = (
                f"The motion of tag {tag} is not in g with gravity left in, so it cannot be judged."
            )

    def _report_if_due(self) -> None:
        if self._reports.due():
            self._submit(partial(_report, self._engine.health, self._heard, self._complaint))
            self._heard = set()
            self._complaint = ""


def _report(health: Health, heard: set[int], complaint: str, now: Now) -> None:
    for tag in heard:
        health.heard(Device("wearable", str(tag)), now)
    if complaint:
        health.passing("motion", complaint, now)

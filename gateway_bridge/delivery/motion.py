"""Pass each wearable's motion to the node of the zone that its tag is in.

This has a thread and a connection of its own, so that no flood of motion can hold up a press.
"""

import logging
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from pydantic import ValidationError

from gateway_bridge.alarms.device_faults import Device
from gateway_bridge.alarms.lifecycle import Place
from gateway_bridge.delivery.spool import Impact
from gateway_bridge.loop import Bridge
from gateway_bridge.now import Now
from mibes import cells
from mibes.errors import Rejected, explain
from mibes.layout import Layout, zone_of
from mibes.links import open_link
from mibes.motion import MAX_MESSAGE_BYTES, PLAUSIBLE_G, MotionMessage, as_samples, strength_g
from mibes.pacing import Every
from mibes.tasks.fall.impacts import AFTER_S, APART_S, BEFORE_S, IMPACT_G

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
        if len(payload) > MAX_MESSAGE_BYTES:
            raise Rejected("motion_size", f"more than {MAX_MESSAGE_BYTES:,} bytes")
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


def pass_motion(bridge: Bridge) -> None:
    site, engine = bridge.site, bridge.engine
    router, reports, refused = MotionRouter(site.layout), Every(1.0), Counter[str]()
    heard: set[int] = set()
    complaint = ""
    with open_link(site, [site.topics.of("motion", "+")]) as link:
        while not bridge.stop.is_set():
            message, now = link.receive(timeout_s=0.5), Now.read()
            try:
                if message:
                    tag = cells.tag(site.topics.parts(message[0])[1], "tag")
                    place = engine.locator.place_of(tag)
                    node, payloads, impact = router.route(
                        tag, message[1], place, engine.advisories.since, now.monotonic_s
                    )
                    for payload in payloads:
                        link.publish(site.topics.to_node(node, f"motion/{tag}"), payload)
                    bridge.dispatch.impacts += [impact] if impact else []
                    heard.add(tag)
                    if now.monotonic_s - router.wrists[tag].plausible_s > WRONG_UNITS_S:
                        complaint = f"The motion of tag {tag} is not in g with gravity left in, so it cannot be judged."
            except Rejected as error:
                complaint = "Some wearables' motion is being refused. See the bridge's log."
                refused[error.reason] += 1
                if refused[error.reason].bit_count() == 1:
                    log.warning("Refused motion: %s (%d so far).", error, refused[error.reason])
            if reports.due():
                bridge.submit(partial(_report, bridge, heard, complaint, now))
                heard, complaint = set(), ""


def _report(bridge: Bridge, heard: set[int], complaint: str, now: Now) -> None:
    for tag in heard:
        bridge.engine.health.heard(Device("wearable", str(tag)), now)
    if complaint:
        bridge.engine.health.passing("motion", complaint, now)

"""Alarms and whereabouts on MQTT. docs/alarms.md lists the topics. It all runs on the main loop, and never waits."""

import json
import secrets
from collections import deque
from typing import Any

from gateway_bridge.alarms.device_faults import Device
from gateway_bridge.alarms.records import Change
from gateway_bridge.connection import Connection
from gateway_bridge.engine import Engine
from gateway_bridge.location.doors import Crossing
from gateway_bridge.now import Now
from gateway_bridge.outputs.home_assistant import discovery, tag_topics
from gateway_bridge.people.register import Register
from mibes.messaging.link import Message
from mibes.site import Site

MAX_HELD = 5000  # events, through an outage of the broker
# Each turn of the main loop sends only so much, so that a press is never far back in the connection's queue.
EVENTS_A_TURN = 50
TAGS_A_BEAT = 200
MAX_LISTED_FAULTS = 200  # in the summary, which counts them all
ONLINE = b"online"
OFFLINE = b"offline"


def last_will(site: Site) -> Message:
    return Message(site.topics.bridge_status, OFFLINE)


def own_topics(site: Site) -> list[str]:
    """The bridge listens to these, in order to see whether anyone else writes to them."""
    return [site.topics.bridge_status, site.topics.bridge_heartbeat, site.topics.open_alarms]


class Announcer:
    def __init__(self, engine: Engine, connection: Connection) -> None:
        self.dropped = 0
        self._run_id = secrets.token_hex(8).encode()  # marks this bridge's own messages
        self._engine = engine
        self._connection = connection
        self._topics = engine.site.topics
        self._session: tuple[int, int] | None = None
        self._urgent_events: deque[Message] = deque()
        self._other_events: deque[Message] = deque()
        self._retained: dict[str, bytes] = {}  # what the broker is believed to hold, by topic
        self._summary_is_stale = True
        self._was_overwritten = False
        self._unpublished_tags: list[int] = []
        self._announced: Register | None = None  # the one that the broker has been told of
        self._unwanted: deque[str] = deque(maxlen=MAX_HELD)  # retained topics that are yet to be cleared

    def alarms(self, changes: list[Change], now: Now) -> None:
        """An emergency goes out at once. A fault, of which there may be thousands, waits for the next tick."""
        self._summary_is_stale = True
        is_urgent = False
        for time_ms, event, by, _, alarm in changes:
            if alarm is None:
                continue
            is_urgent |= alarm.kind != "fault"
            events = self._other_events if alarm.kind == "fault" else self._urgent_events
            body = {"event": event, "time_ms": time_ms, "by": by, **alarm.as_dict()}
            self._hold(events, self._topics.of("alarms", "events"), body)
        if is_urgent:
            self.tick(now)

    def doors(self, crossings: list[Crossing]) -> None:
        for crossing in crossings:
            self._hold(
                self._other_events, self._topics.of("doors", crossing.door, "crossings"), crossing._asdict()
            )

    def tick(self, now: Now) -> None:
        if not self._is_ready(now):
            return
        self._send_held(self._urgent_events)
        self._announce_people()
        if self._summary_is_stale:
            self._summary_is_stale = not self._retain(self._topics.open_alarms, self._summary())
        self._send_held(self._other_events)

    def beat(self, now: Now) -> None:
        """Once a second."""
        if not self._is_ready(now):
            return
        if self._was_overwritten:
            self._introduce()
        self._connection.publish(self._topics.bridge_heartbeat, self._run_id)
        for door, state in self._engine.occupancy(now).items():
            self._retain(self._topics.of("doors", door), state)
        self._publish_some_tags()

    def found_retained(self, topic: str, now: Now) -> None:
        """A sensor that the broker holds, perhaps from before an upgrade. One that is no longer wanted is cleared."""
        site = self._engine.site
        if topic not in discovery(site, self._engine.wearers.register):
            tag = topic.split("/")[-2].removeprefix("tag_")
            self._unwanted += tag_topics(site, int(tag)) if tag.isdecimal() else [topic]

    def is_own(self, message: Message) -> bool:
        """For a message on one of `own_topics`. Any thread may ask."""
        if message.topic == self._topics.bridge_status:
            return message.payload == ONLINE
        return self._run_id in message.payload[:100]

    def overwritten(self, topic: str, now: Now) -> None:
        """Someone else has written to one of this bridge's topics. The next beat puts them all right."""
        self._was_overwritten = True
        # This may be the bridge's own will: from its last connection, or from a broker that is shutting down.
        if topic == self._topics.bridge_status:
            return
        name = self._engine.site.file.name
        text = f'Another bridge or program is writing to the MQTT topics of "{name}". Give each site its own `name`.'
        self._engine.health.passing("topics", text, now)

    def _is_ready(self, now: Now) -> bool:
        session = self._connection.session
        if session is not None and session != self._session:
            self._session = session
            self._introduce()
        return session is not None

    def _introduce(self) -> None:
        self._retained.clear()
        self._summary_is_stale = True
        self._was_overwritten = not self._connection.publish(self._topics.bridge_status, ONLINE, retain=True)
        self._announced = None

    def _announce_people(self) -> None:
        site = self._engine.site
        register = self._engine.wearers.register
        if register is not self._announced:
            cleared = self._announced.returned_tags if self._announced else frozenset()
            self._unwanted += (
                topic for tag in register.returned_tags - cleared for topic in tag_topics(site, tag)
            )
            configs = discovery(site, register)
            self._unwanted = deque((topic for topic in self._unwanted if topic not in configs), MAX_HELD)
            was_taken = [self._retain(topic, config) for topic, config in configs.items()]
            self._announced = register if all(was_taken) else None
        for _ in range(min(len(self._unwanted), EVENTS_A_TURN)):
            if self._connection.publish(self._unwanted[0], b"", retain=True):
                self._retained.pop(self._unwanted.popleft(), None)

    def _summary(self) -> dict[str, Any]:
        ranked = self._engine.alarms.ranked()
        faults = sum(alarm.kind == "fault" for alarm in ranked)
        return {
            "bridge": self._run_id.decode(),
            "emergencies": sum(alarm.is_emergency for alarm in ranked),
            "faults": faults,
            "alarms": [alarm.as_dict() for alarm in ranked[: len(ranked) - faults + MAX_LISTED_FAULTS]],
        }

    def _publish_some_tags(self) -> None:
        tags = self._engine.locator.tags
        self._unpublished_tags = self._unpublished_tags or list(tags)
        for tag in self._unpublished_tags[:TAGS_A_BEAT]:
            if tag in tags and tag not in self._engine.wearers.register.returned_tags:
                is_heard = not self._engine.health.has_fault(Device("tag", str(tag)), "silent")
                self._retain(self._topics.of("tags", tag), tags[tag].place._asdict() | {"heard": is_heard})
        del self._unpublished_tags[:TAGS_A_BEAT]

    def _hold(self, events: deque[Message], topic: str, body: dict[str, Any]) -> None:
        if len(events) >= MAX_HELD:
            events.popleft()
            self.dropped += 1
        events.append(Message(topic, json.dumps(body).encode()))

    def _send_held(self, events: deque[Message]) -> None:
        for _ in range(min(len(events), EVENTS_A_TURN)):
            if not self._connection.publish(events[0].topic, events[0].payload):
                return
            events.popleft()

    def _retain(self, topic: str, value: Any) -> bool:
        """Returns whether the broker has it, or will."""
        payload = json.dumps(value).encode()
        if self._retained.get(topic) == payload:
            return True
        was_taken = self._connection.publish(topic, payload, retain=True)
        if was_taken:
            self._retained[topic] = payload
        return was_taken

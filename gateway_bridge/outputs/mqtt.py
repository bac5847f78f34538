"""Alarms and whereabouts on MQTT, with Home Assistant's discovery. docs/alarms.md lists the topics."""

import json
from collections import deque
from typing import Any

from gateway_bridge.alarms.lifecycle import Change
from gateway_bridge.engine import Engine
from gateway_bridge.location.doors import Crossing
from gateway_bridge.now import Now
from mibes.broker import Link
from mibes.site import Site

MAX_HELD = 1000  # events, through an outage of the broker


def last_will(site: Site) -> tuple[str, bytes]:
    return site.topics.of("bridge", "status"), b"offline"


class Announcer:
    def __init__(self, engine: Engine, link: Link) -> None:
        self._engine, self._link, self._topics = engine, link, engine.site.topics
        self._held: deque[Change] = deque(maxlen=MAX_HELD)
        self._crossings: deque[Crossing] = deque(maxlen=MAX_HELD)
        self._retained: dict[str, bytes] = {}
        self._connection = 0

    def alarms(self, changes: list[Change]) -> None:
        self._held += changes
        if not self._ready():
            return
        while self._held:
            change = self._held.popleft()
            event = {
                "event": change.event,
                "time_ms": change.time_ms,
                "by": change.by,
                **change.alarm.model_dump(),
            }
            self._link.publish(self._topics.of("alarms", "events"), json.dumps(event).encode())
        ranked = self._engine.book.ranked()
        faults = sum(alarm.kind == "fault" for alarm in ranked)
        summary = {
            "emergencies": len(ranked) - faults,
            "faults": faults,
            "alarms": [a.model_dump() for a in ranked],
        }
        self._retain(self._topics.of("alarms", "open"), summary)

    def doors(self, crossings: list[Crossing]) -> None:
        self._crossings += crossings
        if not self._ready():
            return
        while self._crossings:
            crossing = self._crossings.popleft()
            self._link.publish(
                self._topics.of("doors", crossing.door, "crossings"), json.dumps(crossing._asdict()).encode()
            )
        for door, state in self._engine.occupancy(Now.read()).items():
            self._retain(self._topics.of("doors", door), state)

    def tick(self) -> None:
        self.alarms([])
        self.doors([])
        if self._ready():
            for tag, followed in self._engine.locator.tags.items():
                heard = f"silent:tag:{tag}" not in self._engine.book.open
                self._retain(self._topics.of("tags", tag), followed.place._asdict() | {"heard": heard})

    def _ready(self) -> bool:
        if self._link.connected and self._connection != self._link.connections:
            self._connection = self._link.connections
            self._retained.clear()
            self._link.publish(last_will(self._engine.site)[0], b"online", retain=True)
            self._introduce()
        return self._link.connected

    def _introduce(self) -> None:
        site, alarms = self._engine.site, self._topics.of("alarms", "open")
        entities = [
            (
                "binary_sensor",
                "emergency",
                "Emergency",
                alarms,
                "'ON' if value_json.emergencies else 'OFF'",
                "safety",
            ),
            ("binary_sensor", "fault", "Fault", alarms, "'ON' if value_json.faults else 'OFF'", "problem"),
            *(
                (
                    "sensor",
                    f"tag_{tag}",
                    site.tag_name(tag),
                    self._topics.of("tags", tag),
                    "value_json.room",
                    None,
                )
                for tag in site.file.tags
            ),
            *(
                (
                    "sensor",
                    f"door_{door}",
                    f"Inside {door}",
                    self._topics.of("doors", door),
                    "value_json.occupancy",
                    None,
                )
                for door in site.file.doors
            ),
        ]
        device = f"mibes_{site.file.name}"
        for platform, key, name, topic, template, kind in entities:
            config = {
                "name": name,
                "unique_id": f"{device}_{key}",
                "state_topic": topic,
                "json_attributes_topic": topic,
                "value_template": f"{{{{ {template} }}}}",
                "availability_topic": last_will(site)[0],
                "device": {"identifiers": [device], "name": f"MIBES {site.file.name}"},
            }
            self._retain(
                f"homeassistant/{platform}/{device}/{key}/config",
                config | ({"device_class": kind} if kind else {}),
            )

    def _retain(self, topic: str, value: Any) -> None:
        if self._retained.get(topic) != (payload := json.dumps(value).encode()):
            self._retained[topic] = payload
            self._link.publish(topic, payload, retain=True)

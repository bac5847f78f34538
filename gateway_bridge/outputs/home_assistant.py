"""The retained messages by which Home Assistant discovers a site's sensors."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gateway_bridge.people.register import Register
from mibes.site import Site


class _Entity(NamedTuple):
    platform: str
    key: str
    name: str
    topic: str
    value: str  # a template expression
    device_class: str | None = None


def config_topic(site: Site, platform: str, key: str) -> str:
    return f"homeassistant/{platform}/mibes_{site.file.name}/{key}/config"


def tag_topics(site: Site, tag: int) -> tuple[str, str]:
    """All that is retained about one tag."""
    return config_topic(site, "sensor", f"tag_{tag}"), site.topics.of("tags", tag)


def discovery(site: Site, register: Register) -> dict[str, dict[str, Any]]:
    """By topic."""
    device = f"mibes_{site.file.name}"
    configs = {}
    for entity in _entities(site, register):
        config = {
            "name": entity.name,
            "unique_id": f"{device}_{entity.key}",
            "state_topic": entity.topic,
            "json_attributes_topic": entity.topic,
            "value_template": "{{ " + entity.value + " }}",
            "availability_topic": site.topics.bridge_status,
            "device": {"identifiers": [device], "name": f"MIBES {site.file.name}"},
        }
        if entity.device_class:
            config["device_class"] = entity.device_class
        configs[config_topic(site, entity.platform, entity.key)] = config
    return configs


def _entities(site: Site, register: Register) -> Iterator[_Entity]:
    topics = site.topics
    any_emergency = "'ON' if value_json.emergencies else 'OFF'"
    any_fault = "'ON' if value_json.faults else 'OFF'"
    yield _Entity("binary_sensor", "emergency", "Emergency", topics.open_alarms, any_emergency, "safety")
    yield _Entity("binary_sensor", "fault", "Fault", topics.open_alarms, any_fault, "problem")
    for tag in register.by_tag:
        yield _Entity("sensor", f"tag_{tag}", register.label(tag), topics.of("tags", tag), "value_json.room")
    for door in site.file.doors:
        yield _Entity(
            "sensor", f"door_{door}", f"Inside {door}", topics.of("doors", door), "value_json.occupancy"
        )

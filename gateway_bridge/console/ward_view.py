"""The ward at one moment: each resident with what is wrong, the doors and the devices. It runs on the main loop."""

from typing import Any

from gateway_bridge.engine import LEAVING_MS, Engine
from gateway_bridge.location.place import Place
from gateway_bridge.now import Now
from gateway_bridge.people.register import Resident

GONE_S = 3600  # a tag that nobody wears leaves the page after this long
MOST_STRANGERS = 200
LATELY_S = 10


def ward_view(engine: Engine, now: Now) -> dict[str, Any]:
    register = engine.wearers.register
    strangers = [
        tag
        for tag, followed in reversed(engine.locator.tags.items())
        if now.monotonic_s - followed.heard_s < GONE_S
        and tag not in register.by_tag
        and tag not in register.returned_tags
    ]
    calling = {(alarm.tag, alarm.resident) for alarm in engine.alarms.emergencies()}
    people = [
        _person(engine, tag, register.by_tag.get(tag), now)
        | {"calling": (tag, engine.wearers.id_of(tag)) in calling}
        for tag in [*register.by_tag, *strangers[:MOST_STRANGERS]]
    ]
    floors: dict[str, list[str]] = {}
    for name, zone in engine.site.file.zones.items():
        floors.setdefault(engine.floors[name], []).extend(zone.rooms)
    return {
        "floors": [{"name": name, "rooms": rooms} for name, rooms in floors.items()],
        "people": people,
        "former": [
            {"id": each.id, "name": each.shown_name} for each in register.residents if each.tag is None
        ],
        "calls": [{"room": alarm.room, "state": alarm.state} for alarm in engine.alarms.emergencies()],
        "doors": engine.occupancy(now),
        "crossings": [crossing._asdict() for crossing in reversed(engine.doorways.latest)],
        "wearables": {
            tag: engine.wearers.label(tag) for tag in sorted({*register.by_tag, *engine.health.wearables})
        },
        "devices": engine.health.equipment_view(now),
    }


def _person(engine: Engine, tag: int, resident: Resident | None, now: Now) -> dict[str, Any]:
    followed = engine.locator.tags.get(tag)
    quiet_s = round(now.monotonic_s - followed.heard_s) if followed else None
    away_ms = resident and resident.away_ms
    problems = engine.health.worn_problems(tag)
    if quiet_s is None and not away_ms:
        problems = ["never", *(problem for problem in problems if problem != "silent")]
    if away_ms and now.utc_ms - away_ms > LEAVING_MS and quiet_s is not None and quiet_s < LATELY_S:
        problems.append("back")
    return {
        "id": resident and resident.id,
        "name": resident.shown_name if resident else f"Tag {tag}",
        "tag": tag,
        "bedroom": resident and resident.bedroom,
        "at_risk": bool(resident and resident.at_risk),
        "away": bool(away_ms),
        "quiet_s": quiet_s,
        "problems": problems,
        **(followed.place if followed else Place())._asdict(),
    }

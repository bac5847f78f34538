"""What every signed-in person may see of the ward."""

from functools import partial
from typing import Any, Literal

from fastapi import APIRouter, Depends, HTTPException

from gateway_bridge.console.auth_routes import staff
from gateway_bridge.console.services import Services, TheServices
from gateway_bridge.now import Now

STALE_S = 10
GONE_S = 3600  # a tag that is not listed leaves the ward page after this long

router = APIRouter(prefix="/api", dependencies=[Depends(staff)])


@router.get("/ward")
def ward(services: TheServices) -> dict[str, Any]:
    return services.bridge.call(partial(_ward, services))


def _ward(services: Services, now: Now) -> dict[str, Any]:
    site = services.bridge.site
    engine = services.bridge.engine
    calling = {alarm.tag for alarm in engine.alarms.emergencies()}
    at_risk = {tag for tag, listed in site.file.tags.items() if listed.at_risk}
    tags = [
        {
            "tag": tag,
            "name": site.tag_name(tag),
            "quiet_s": round(quiet_s),
            "calling": tag in calling,
            "at_risk": tag in at_risk,
        }
        | followed.place._asdict()
        for tag, followed in sorted(engine.locator.tags.items())
        if (quiet_s := now.monotonic_s - followed.heard_s) < GONE_S or tag in site.file.tags
    ]
    return {
        "zones": {name: zone.rooms for name, zone in site.file.zones.items()},
        "tags": tags,
        "doors": engine.occupancy(now),
        "crossings": [crossing._asdict() for crossing in reversed(engine.doorways.latest)],
        "wearables": {tag: site.tag_name(tag) for tag in sorted({*site.file.tags, *engine.health.wearables})},
        "devices": engine.health.view(now),
        "simulator": _simulated_tags(services),
    }


@router.get("/patients")
def patients(services: TheServices) -> dict[str, Any]:
    if "vitals" not in services.bridge.site.watched:
        raise HTTPException(404, "This site does not have the vitals task.")
    now = Now.read()
    lists = dict(services.messages.patients)
    scored = [(score, node, at_s) for node, (at_s, listed) in lists.items() for score in listed.patients]
    return {
        "patients": [
            score.model_dump()
            | {
                "node": node,
                "quiet_s": max(0, round(now.utc_s - score.latest_ms / 1000)),
                "stale": now.monotonic_s - at_s > STALE_S,
            }
            for score, node, at_s in sorted(scored, key=lambda entry: entry[0].rank)
        ],
        "set_aside": sum(listed.set_aside for _, listed in lists.values()),
    }


@router.get("/simulator")
def simulator(services: TheServices) -> list[dict[str, Any]]:
    """The tags that a program is playing."""
    site = services.bridge.site
    has_exit = any(door.exit for door in site.file.doors.values())
    at_risk = {tag for tag, listed in site.file.tags.items() if listed.at_risk}
    return [
        {"tag": tag, "name": site.tag_name(tag), "can_leave": has_exit and tag in at_risk}
        for tag in _simulated_tags(services)
    ]


def _simulated_tags(services: Services) -> list[int]:
    heard_s, tags = services.messages.simulated_tags
    return tags if Now.read().monotonic_s - heard_s < STALE_S else []


@router.post("/simulator/{tag}/{deed}")
def simulate(tag: int, deed: Literal["press", "fall", "leave"], services: TheServices) -> None:
    """Asks a simulated ward, if one is playing. What it does then arrives like anything real."""
    services.messages.urgent.publish(services.bridge.site.topics.of("simulator", deed), str(tag).encode())

"""What every signed-in person may do: watch and answer alarms, and see the ward."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, BaseModel, Field

from gateway_bridge.alarms import actions as requests
from gateway_bridge.alarms.lifecycle import Outcome
from gateway_bridge.console.auth_routes import Staff, TheBridge, current_login, staff
from gateway_bridge.loop import Bridge
from gateway_bridge.now import Now
from mibes.pacing import Every
from mibes.records import MAX_TAG

STALE_S = 10
GONE_S = 3600  # a tag that is not listed leaves the ward page after this long

router = APIRouter(prefix="/api", dependencies=[Depends(staff)])


@router.get("/events")
async def events(request: Request, bridge: TheBridge) -> StreamingResponse:
    """Every message is the whole list, so a browser that missed some is right again with the next."""
    changed, checks = asyncio.Event(), Every(5, at_once=False)
    wake = partial(asyncio.get_running_loop().call_soon_threadsafe, changed.set)

    async def stream() -> AsyncIterator[str]:
        bridge.feed.listeners.add(wake)
        try:
            yield "retry: 1000\n\n"
            if bridge.feed.is_fresh:
                changed.set()
            while not bridge.stop.is_set():
                if checks.due() and await asyncio.to_thread(current_login, request) is None:
                    return
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), 0.5)
                    changed.clear()
                    yield f"data: {bridge.feed.latest}\n\n"
        finally:
            bridge.feed.listeners.discard(wake)

    return StreamingResponse(stream(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.post("/alarms/{alarm}/acknowledge")
def acknowledge(alarm: int, login: Staff, bridge: TheBridge) -> None:
    bridge.act(requests.Request(alarm=alarm, by=login.name))


class Closing(BaseModel):
    outcome: Outcome
    person: str = Field("", max_length=64)  # a station's login may be shared
    note: str = Field("", max_length=1000)
    room: str | None = Field(None, max_length=64)


@router.post("/alarms/{alarm}/close")
def close(alarm: int, closing: Closing, login: Staff, bridge: TheBridge) -> None:
    by = _signature(closing.person, login.name)
    bridge.act(
        requests.Request(alarm=alarm, by=by, outcome=closing.outcome, note=closing.note, room=closing.room)
    )


def _signature(person: str, login: str) -> str:
    return login if person.strip() in ("", login) else f"{person.strip()} ({login})"


class Missed(BaseModel):
    tag: int = Field(ge=0, le=MAX_TAG)
    time: AwareDatetime
    person: str = Field("", max_length=64)
    note: str = Field("", max_length=1000)


@router.post("/missed-falls")
def missed_fall(missed: Missed, login: Staff, bridge: TheBridge) -> str:
    time_ms, by = round(missed.time.timestamp() * 1000), _signature(missed.person, login.name)
    fall = requests.MissedFall.near(bridge.site, missed.tag, time_ms, by, missed.note)
    bridge.act(fall)
    return f"Recorded as a fall: {fall.words}."


@router.get("/ward")
def ward(bridge: TheBridge) -> dict[str, Any]:
    return bridge.call(partial(_ward, bridge))


def _ward(bridge: Bridge, now: Now) -> dict[str, Any]:
    site, engine, (simulated_s, simulated_tags) = bridge.site, bridge.engine, bridge.feed.simulator
    calling = {alarm.tag for alarm in engine.book.open.values() if alarm.kind != "fault"}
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
        "simulator": simulated_tags if now.monotonic_s - simulated_s < 5 else [],
    }


@router.get("/patients")
def patients(bridge: TheBridge) -> dict[str, Any]:
    if "vitals" not in bridge.site.watched:
        raise HTTPException(404, "This site does not have the vitals task.")
    now, lists = Now.read(), dict(bridge.feed.patients)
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


@router.post("/simulator/{tag}/{deed}")
def simulate(tag: int, deed: Literal["press", "fall", "leave"], bridge: TheBridge) -> None:
    """Asks a simulated ward, if one is playing. What it does then arrives like anything real."""
    bridge.link.publish(bridge.site.topics.of("simulator", deed), str(tag).encode())

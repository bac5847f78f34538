"""The live feed of alarms, and what staff can do to one."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import APIRouter, Depends, Request
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, BaseModel, Field

from gateway_bridge.alarms import actions
from gateway_bridge.alarms.records import Alarm, Outcome
from gateway_bridge.console.routes.auth_routes import Staff, current_login, staff
from gateway_bridge.console.services import Services, TheBridge, services_of
from gateway_bridge.loop import Bridge
from gateway_bridge.now import Now
from gateway_bridge.outputs.live_feed import Shown, Snapshot
from gateway_bridge.rota import concerns
from mibes.core.errors import MibesError
from mibes.core.pacing import Every
from mibes.core.records import MAX_TAG

LOGIN_CHECK_S = 5.0
LEAST_GAP_S = 0.02  # changes that come faster than this are sent together

router = APIRouter(prefix="/api", dependencies=[Depends(staff)])


@router.get("/events")
async def events(request: Request, login: Staff, bridge: TheBridge) -> StreamingResponse:
    """Each list is sent whole, and only when it has changed. A `beat` ends every update, and comes each second."""
    return StreamingResponse(
        _stream(request, login.name, bridge),
        media_type="text/event-stream",
        headers={"X-Accel-Buffering": "no"},
    )


async def _stream(request: Request, person: str, bridge: Bridge) -> AsyncIterator[str]:
    feed = bridge.feed
    has_news = asyncio.Event()
    wake = partial(asyncio.get_running_loop().call_soon_threadsafe, has_news.set)
    login_checks = Every(LOGIN_CHECK_S, first_after_s=LOGIN_CHECK_S)
    sent: Snapshot | None = None
    feed.listeners.add(wake)
    try:
        yield "retry: 1000\n\n"
        if feed.is_fresh:
            has_news.set()
        while not bridge.stop.is_set():
            if login_checks.due() and not await asyncio.to_thread(_is_signed_in, request):
                yield _event("signed-out", {})
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(has_news.wait(), 0.5)
                has_news.clear()
                snapshot = feed.snapshot
                yield _update(sent, snapshot, _others_calls(services_of(request), person, snapshot))
                sent = snapshot
                await asyncio.sleep(LEAST_GAP_S)
    finally:
        feed.listeners.discard(wake)


def _is_signed_in(request: Request) -> bool:
    try:
        return current_login(request) is not None
    except MibesError:
        return True  # the logins are damaged, which is no reason to take the alarms off a screen


def _others_calls(services: Services, person: str, snapshot: Snapshot) -> dict[str, Any]:
    """This person's floors, and the calls that their screen may leave to those who cover another."""
    rota = services.paging.rota
    floors = next((duty.floors for duty in rota.staff if duty.name == person), frozenset[str]())
    covered = rota.covered
    elsewhere = [
        alarm.id
        for alarm, _ in snapshot.alarms
        if floors
        and alarm.is_emergency
        and not alarm.has_escalated
        and not concerns(floors, services.bridge.engine.floor_of(alarm), covered)
    ]
    return {"floors": sorted(floors), "elsewhere": elsewhere}


def _update(sent: Snapshot | None, snapshot: Snapshot, duty: dict[str, Any]) -> str:
    parts = []
    if sent is None or snapshot.alarms != sent.alarms:
        parts.append(_event("message", [_with_wait(shown) for shown in snapshot.alarms]))
    if sent is None or snapshot.closed != sent.closed:
        parts.append(_event("closed", [alarm.as_dict() for alarm in snapshot.closed]))
    counts = {"faults": snapshot.open_by_kind["fault"], "unanswered_faults": snapshot.unanswered_faults}
    parts.append(_event("beat", counts | duty))
    return "".join(parts)


def _event(name: str, body: object) -> str:
    return f"event: {name}\ndata: {json.dumps(body)}\n\n"


def _with_wait(shown: Shown) -> dict[str, Any]:
    return shown.alarm.as_dict() | {"elapsed_s": round(time.monotonic() - shown.raised_s, 1)}


@router.get("/faults")
def faults(bridge: TheBridge) -> list[dict[str, Any]]:
    """All of them, where the feed has only the first few."""

    def open_faults(_: Now) -> list[Shown]:
        alarms = bridge.engine.alarms
        return [Shown(alarm, alarms.raised_s(alarm)) for alarm in alarms.ranked() if alarm.kind == "fault"]

    return [_with_wait(shown) for shown in bridge.call(open_faults)]


class UpTo(BaseModel):
    newest: int  # the id of the newest fault that the person has been shown


@router.post("/faults/acknowledge")
def acknowledge_faults(up_to: UpTo, login: Staff, bridge: TheBridge) -> str:
    def acknowledge_all(now: Now) -> list[Alarm]:
        alarms = bridge.engine.alarms
        seen = [alarm for alarm in alarms.ranked() if alarm.kind == "fault" and alarm.id <= up_to.newest]
        return [alarms.acknowledge(fault, login.name, now) for fault in seen if fault.state != "acknowledged"]

    return f"You acknowledged {len(bridge.call(acknowledge_all)):,} faults."


class Answers(BaseModel):
    version: int | None = None
    outcome: Outcome | None = None
    person: str = Field("", max_length=64)  # a station's login may be shared
    note: str = Field("", max_length=1000)
    room: str | None = Field(None, max_length=64)
    retire: bool = False


@router.post("/alarms/{alarm}/{verb}")
def act(alarm: int, verb: actions.Verb, answers: Answers, login: Staff, bridge: TheBridge) -> dict[str, Any]:
    by = _signature(answers.person, login.name)
    outcome = bridge.act(
        actions.Request(verb=verb, alarm=alarm, by=by, **answers.model_dump(exclude={"person"}))
    )
    return {"alarm": outcome.alarm.as_dict(), "saved": outcome.saved}


class Missed(BaseModel):
    tag: int = Field(ge=0, le=MAX_TAG)
    time: AwareDatetime
    person: str = Field("", max_length=64)
    note: str = Field("", max_length=1000)


@router.post("/missed-{task}s")
def record_missed(task: str, missed: Missed, login: Staff, bridge: TheBridge) -> str:
    time_ms = round(missed.time.timestamp() * 1000)
    by = _signature(missed.person, login.name)
    event = actions.MissedEvent.near(bridge.site, task, missed.tag, time_ms, by, missed.note)
    bridge.act(event)
    return f"Recorded as a {task}: {event.words}."


def _signature(person: str, login: str) -> str:
    person = person.strip()
    return login if person in ("", login) else f"{person} ({login})"

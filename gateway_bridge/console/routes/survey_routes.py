"""The survey, for admins."""

from functools import partial
from itertools import groupby
from typing import Any

from fastapi import APIRouter, Depends
from pydantic import BaseModel

from gateway_bridge.console.routes.auth_routes import Staff, admin
from gateway_bridge.console.services import TheBridge, TheServices
from gateway_bridge.console.survey import HEARD_S, PREFIX
from gateway_bridge.console.survey_needs import needs_of, wants_check
from gateway_bridge.delivery.spool import Spool
from gateway_bridge.now import Now
from mibes.core.errors import MibesError

LISTED_LABELS = 300

router = APIRouter(prefix="/api/survey", dependencies=[Depends(admin)])


@router.get("")
def survey(services: TheServices, bridge: TheBridge) -> dict[str, Any]:
    with Spool(bridge.site) as spool:
        needs = needs_of(bridge.site, spool.labelled_seconds())
        labels = spool.latest_labels(PREFIX, LISTED_LABELS)
    stays = [
        {
            "tag": tag,
            "entered_ms": entered_ms,
            "room": room,
            "seconds": sum(label.end_ms - label.start_ms for label in own) // 1000,
        }
        for (tag, entered_ms, room), own in groupby(
            labels, lambda label: (label.tag, label.entered_ms, label.room)
        )
    ]

    def live(now: Now) -> dict[str, Any]:
        engine = bridge.engine
        walks = services.survey.view(now)
        heard = [
            tag
            for tag, followed in engine.locator.tags.items()
            if now.monotonic_s - followed.heard_s < HEARD_S
        ]
        tags = [{"tag": tag, "name": engine.wearers.label(tag)} for tag in sorted({*heard, *walks})]
        return {"walks": walks, "tags": tags}

    rooms = [need._asdict() | {"enough": need.is_met} for need in needs]
    return {"rooms": rooms, "stays": stays, **bridge.call(live)}


class Entry(BaseModel):
    room: str | None


@router.post("/{tag}/enter")
def enter(tag: int, entry: Entry, login: Staff, services: TheServices, bridge: TheBridge) -> None:
    with Spool(bridge.site) as spool:
        needs = needs_of(bridge.site, spool.labelled_seconds())
    if bridge.site.file.training.validation.get("room"):  # the site file names the check walks
        needs = []
    bridge.call(partial(services.survey.enter, tag, entry.room, login.name, partial(wants_check, needs)))


@router.post("/{tag}/discard")
def discard(tag: int, services: TheServices, bridge: TheBridge) -> None:
    bridge.call(lambda _: services.survey.discard_stay(tag))


@router.post("/{tag}/finish")
def finish(tag: int, services: TheServices, bridge: TheBridge) -> None:
    bridge.call(partial(services.survey.finish, tag))


@router.post("/{tag}/stays/{entered_ms}/delete")
def delete_stay(tag: int, entered_ms: int, bridge: TheBridge) -> str:
    with Spool(bridge.site) as spool:
        labels = [
            label
            for label in spool.latest_labels(PREFIX, LISTED_LABELS)
            if (label.tag, label.entered_ms) == (tag, entered_ms)
        ]
        if not labels:
            raise MibesError("That stay has already been deleted.")
        # Of two labels for the same time the later holds, even if the clock has been set back.
        later_ms = max(Now.read().utc_ms, entered_ms + 1)
        spool.add_labels(label._replace(room="", entered_ms=later_ms) for label in labels)
    return f"Deleted that stay in {labels[0].room}."

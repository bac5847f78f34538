"""What admins may do as well: survey the ward, see how learning goes, and export the audit log."""

import io
from typing import Any

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel, ValidationError

from gateway_bridge.alarms.recall import export_audit
from gateway_bridge.console.auth_routes import admin
from gateway_bridge.console.services import TheBridge, TheServices
from gateway_bridge.delivery.spool import Spool
from mibes.core.registry import task_names
from mibes.learning.run_record import load_run

ENOUGH_S, ENOUGH_WALKS = 180, 3

router = APIRouter(prefix="/api", dependencies=[Depends(admin)])


@router.get("/survey")
def survey(services: TheServices, bridge: TheBridge) -> dict[str, Any]:
    with Spool(bridge.site) as spool:
        coverage = spool.coverage()
    rooms = []
    for room in bridge.site.file.rooms:
        seconds, walks = coverage.get(room, (0, 0))
        enough = seconds >= ENOUGH_S and walks >= ENOUGH_WALKS
        rooms.append({"room": room, "seconds": seconds, "walks": walks, "enough": enough})
    return {
        "rooms": rooms,
        "walks": bridge.call(services.survey.view),
        "wanted": (ENOUGH_S, ENOUGH_WALKS),
    }


class Stay(BaseModel):
    room: str | None


@router.post("/survey/{tag}/enter")
def enter(tag: int, stay: Stay, services: TheServices, bridge: TheBridge) -> None:
    with Spool(bridge.site) as spool:
        earlier = sum(walk.startswith("survey-") for walk in spool.walks())
    bridge.call(lambda now: services.survey.enter(tag, stay.room, earlier, now))


@router.post("/survey/{tag}/finish")
def finish(tag: int, services: TheServices, bridge: TheBridge) -> None:
    bridge.call(lambda now: services.survey.finish(tag, now))


@router.get("/learning")
def learning(bridge: TheBridge) -> dict[str, Any]:
    runs = {}
    for task in task_names():
        try:
            run = load_run(bridge.site.models(task))
        except ValidationError:
            continue
        if run:
            runs[task] = run.model_dump(exclude={"plan", "confusion"})
    locator = bridge.engine.locator
    model = locator.model
    return {
        "runs": runs,
        "model": model and model.about,
        "notices": model.notices if model else [],
        "trouble": locator.trouble,
    }


@router.get("/audit.csv")
def audit(bridge: TheBridge) -> Response:
    text = io.StringIO()
    export_audit(bridge.site, text)
    headers = {"Content-Disposition": 'attachment; filename="alarms.csv"'}
    return Response(text.getvalue().encode("utf-8-sig"), media_type="text/csv", headers=headers)

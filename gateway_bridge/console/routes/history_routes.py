"""Past calls: the shift's list, the report on waits, and both as files."""

import io
from collections.abc import Iterator
from datetime import tzinfo
from typing import Annotated, Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from gateway_bridge.alarms.recall import export_audit
from gateway_bridge.console.routes.auth_routes import admin, staff
from gateway_bridge.console.services import TheBridge, TheServices
from gateway_bridge.history.calls import ROWS_AT_A_TIME, call_record, write_calls
from gateway_bridge.history.waits import wait_report
from mibes.core.errors import MibesError

MOST_LISTED = 500
LATEST_MS = 2**46

router = APIRouter(prefix="/api", dependencies=[Depends(staff)])


class Period(NamedTuple):
    start_ms: int
    end_ms: int
    zone: tzinfo | None


async def _period(
    start_ms: Annotated[int, Query(ge=0, le=LATEST_MS)] = 0,
    end_ms: Annotated[int, Query(ge=0, le=LATEST_MS)] = LATEST_MS,
    zone: Annotated[str, Query(max_length=64)] = "",
) -> Period:
    """The browser names its time zone, as the bridge's machine may well be set to UTC."""
    try:
        return Period(start_ms, end_ms, ZoneInfo(zone) if zone else None)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise MibesError("The bridge does not know this browser's time zone.") from None


ThePeriod = Annotated[Period, Depends(_period)]


@router.get("/history")
def history(period: ThePeriod, services: TheServices) -> dict[str, Any]:
    floors = services.bridge.engine.floors
    calls = services.calls.between(period.start_ms, period.end_ms)
    latest = services.calls.alarms(calls["id"][::-1][:MOST_LISTED].tolist())
    return {"count": len(calls), "calls": [call_record(alarm, floors, period.zone) for alarm in latest]}


@router.get("/report")
def report(period: ThePeriod, services: TheServices) -> dict[str, Any]:
    calls = services.calls.between(period.start_ms, period.end_ms)
    floors = [services.bridge.engine.floors.get(zone or "") for zone in services.calls.zones]
    return wait_report(calls, floors, period.zone)


@router.get("/calls.csv")
def calls_file(period: ThePeriod, services: TheServices) -> Response:
    floors = services.bridge.engine.floors
    ids = services.calls.between(period.start_ms, period.end_ms)["id"].tolist()

    def parts() -> Iterator[bytes]:
        for start in range(0, len(ids) or 1, ROWS_AT_A_TIME):
            alarms = services.calls.alarms(ids[start : start + ROWS_AT_A_TIME])
            text = io.StringIO()
            write_calls((call_record(alarm, floors, period.zone) for alarm in alarms), text, header=not start)
            yield text.getvalue().encode("utf-8" if start else "utf-8-sig")

    return StreamingResponse(parts(), media_type="text/csv", headers=_attachment("calls.csv"))


@router.get("/audit.csv", dependencies=[Depends(admin)])
def audit_file(bridge: TheBridge) -> Response:
    text = io.StringIO()
    export_audit(bridge.site, text)
    return Response(
        text.getvalue().encode("utf-8-sig"), media_type="text/csv", headers=_attachment("alarms.csv")
    )


def _attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}

"""Admitting and changing residents, and each one's own page."""

import tempfile
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, Depends

from gateway_bridge.console.routes.auth_routes import Staff, Upload, admin, staff
from gateway_bridge.console.services import Services, TheServices
from gateway_bridge.history.calls import call_record
from gateway_bridge.now import Now
from gateway_bridge.people.changes import Details
from gateway_bridge.people.lists import imported_words, read_list
from gateway_bridge.people.ward_book import Access, Stay, WardBook
from mibes.core.database import STORAGE_ERRORS
from mibes.core.errors import MibesError
from mibes.core.times import DAY_MS

SHOWN_CALLS = 20
SHOWN_ACCESSES = 20
SHORTEST_STAY_MS = 15_000  # a shorter one, between two others, was only passing through

router = APIRouter(prefix="/api/residents", dependencies=[Depends(staff)])


def _record(services: Services, resident: int, person: str, deed: str) -> None:
    with WardBook(services.bridge.site) as book:
        book.add_access(resident, Access(Now.read().utc_ms, person, deed))


def _record_change(services: Services, resident: int, person: str, deed: str) -> None:
    """The change itself has been made, and a disk that refuses has a fault of its own."""
    with suppress(*STORAGE_ERRORS):
        _record(services, resident, person, deed)


@router.post("")
def admit(details: Details, login: Staff, services: TheServices) -> str:
    register = services.settings.change_residents(partial(details.admit, services.bridge.site.layout))
    resident = register.by_tag[details.tag or 0]
    _record_change(services, resident.id, login.name, "admitted them")
    return f"{resident.shown_name} is admitted, with tag {resident.tag}."


@router.post("/import/{kind}", dependencies=[Depends(admin)])
def import_list(kind: Literal["csv", "xlsx"], contents: Upload, services: TheServices) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"list.{kind}"
        path.write_bytes(contents)
        try:
            rows = read_list(path, services.bridge.site.layout)
        except MibesError as error:
            words = str(error).replace(f"{path}: ", "The file: ").replace(f"{path}:", "Line ")
            raise MibesError(words) from None
    services.settings.change_residents(lambda register, now_ms: register.with_list(rows, now_ms))
    return imported_words(rows)


@router.post("/{resident}/change")
def change(resident: int, details: Details, login: Staff, services: TheServices) -> str:
    layout = services.bridge.site.layout
    services.settings.change_residents(
        lambda register, now_ms: details.change(layout, register.with_id(resident), register, now_ms)
    )
    _record_change(services, resident, login.name, details.words)
    return "Saved."


@router.post("/{resident}/discharge")
def discharge(resident: int, login: Staff, services: TheServices) -> str:
    register = services.settings.change_residents(
        lambda register, now_ms: register.discharge(register.with_id(resident), now_ms)
    )
    _record_change(services, resident, login.name, "discharged them")
    return f"{register.with_id(resident).shown_name} is discharged."


@router.post("/{resident}/look")
def look(resident: int, login: Staff, services: TheServices) -> dict[str, Any]:
    """Nothing is shown unless the look has been logged."""
    bridge = services.bridge
    person = bridge.engine.wearers.register.with_id(resident)
    now_ms = Now.read().utc_ms
    since_ms = round(now_ms - bridge.site.file.retention_days * DAY_MS)
    unwritten = bridge.whereabouts.unwritten(resident)
    with WardBook(bridge.site) as book:
        book.add_access(resident, Access(now_ms, login.name, "looked at this page"))
        by_start = {
            stay.start_ms: stay for stay in [*book.stays(resident), *unwritten] if stay.end_ms >= since_ms
        }
        accesses = book.accesses(resident, SHOWN_ACCESSES)
    calls = services.calls.between(0, 2**62)
    latest = services.calls.alarms(calls["id"][calls["resident"] == resident][::-1][:SHOWN_CALLS].tolist())
    return {
        "resident": asdict(person) | {"tag": person.tag, "name": person.shown_name},
        "since_ms": since_ms,
        "stays": [stay[1:] for stay in _steadied(sorted(by_start.values()))],
        "calls": [call_record(alarm, bridge.engine.floors) for alarm in latest],
        "accesses": [access._asdict() for access in accesses],
    }


def _steadied(stays: list[Stay]) -> list[Stay]:
    """A moment in another room joins the stay before it. The latest is always kept."""
    joined: list[Stay] = []
    for stay in stays:
        follows_on = joined and stay.start_ms - joined[-1].end_ms < SHORTEST_STAY_MS
        is_passing = stay.end_ms - stay.start_ms < SHORTEST_STAY_MS and stay is not stays[-1]
        if follows_on and (is_passing or stay.room == joined[-1].room):
            joined[-1] = joined[-1]._replace(end_ms=stay.end_ms)
        else:
            joined.append(stay)
    return joined

"""Each person's own floors and address, and an admin's list of logins."""

import time
from typing import Any

from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field

from gateway_bridge.console.logins import Login, Role
from gateway_bridge.console.routes.auth_routes import Staff, admin, staff
from gateway_bridge.console.services import TheServices
from gateway_bridge.rota import SHIFT_S
from mibes.core.errors import MibesError
from mibes.messaging.notify import Address

MOST_LOGINS = 200

router = APIRouter(prefix="/api", dependencies=[Depends(staff)])
for_admins = [Depends(admin)]


def _view_of(login: Login) -> dict[str, Any]:
    """An address may hold a password, so only its kind is ever shown."""
    return {
        "name": login.name,
        "role": login.role,
        "floors": sorted(login.duty(time.time()).floors),
        "paged_by": login.address and login.address.partition(":")[0],
    }


@router.get("/duty")
def duty(login: Staff, services: TheServices) -> dict[str, Any]:
    rota = services.paging.rota
    floors = dict.fromkeys(services.bridge.engine.floors.values())
    cover = {floor: [each.name for each in rota.staff if floor in each.floors] for floor in floors}
    return {"me": _view_of(login), "cover": cover}


class Floors(BaseModel):
    floors: list[str] = Field(max_length=64)


@router.post("/duty/floors")
def choose_floors(chosen: Floors, login: Staff, services: TheServices) -> None:
    if not set(chosen.floors) <= set(services.bridge.engine.floors.values()):
        raise MibesError("That floor is no longer in the site file.")
    services.sessions.logins.change(login.name, floors=chosen.floors, on_duty_until_s=time.time() + SHIFT_S)
    services.settings.reread_rota()


class OwnAddress(BaseModel):
    address: str = Field(max_length=1000)


@router.post("/duty/address")
def set_address(given: OwnAddress, login: Staff, services: TheServices) -> str:
    url = given.address.strip()
    if url:
        Address(url, "That address")
    services.sessions.logins.change(login.name, address=url or None)
    services.settings.reread_rota()
    return "Saved. Send yourself a test page." if url else "You will no longer be paged."


@router.post("/duty/test")
def send_test(login: Staff, services: TheServices) -> str:
    title = f"MIBES {services.bridge.site.file.name}"
    if not login.address or not Address(login.address, "Your address").send(
        title, "This is a test.", urgent=False
    ):
        raise MibesError("The test page did not go through. Check the address.")
    return "The test page was sent."


@router.get("/logins", dependencies=for_admins)
def logins(services: TheServices) -> list[dict[str, Any]]:
    return [_view_of(login) for login in services.sessions.logins.read().values()]


class Named(BaseModel):
    name: str = Field(max_length=200)
    role: Role | None = None


@router.post("/logins/add", dependencies=for_admins)
def add(named: Named, services: TheServices) -> dict[str, str]:
    known = services.sessions.logins.read()
    if " ".join(named.name.split()).casefold() in known:
        raise MibesError("There is already a login with that name.")
    if len(known) >= MOST_LOGINS:
        raise MibesError(f"A site may have up to {MOST_LOGINS} logins.")
    return {"password": services.sessions.logins.set(named.name, named.role)}


def _another(named: Named, login: Login, services: TheServices) -> str:
    """Admins cannot act on their own login, so one admin always remains."""
    if named.name.casefold() == login.name.casefold():
        raise MibesError("Ask another admin to change your own login.")
    if named.name.casefold() not in services.sessions.logins.read():
        raise MibesError("That login has been removed.")
    return named.name


@router.post("/logins/password", dependencies=for_admins)
def new_password(named: Named, login: Staff, services: TheServices) -> dict[str, str]:
    return {"password": services.sessions.logins.set(_another(named, login, services))}


@router.post("/logins/role", dependencies=for_admins)
def set_role(named: Named, login: Staff, services: TheServices) -> None:
    services.sessions.logins.change(_another(named, login, services), role=named.role or "staff")


@router.post("/logins/remove", dependencies=for_admins)
def remove(named: Named, login: Staff, services: TheServices) -> str:
    services.sessions.logins.remove(_another(named, login, services))
    services.settings.reread_rota()
    return f"{named.name} is removed, and signed out everywhere."

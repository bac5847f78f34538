"""The floor plans. Everyone may see them, and admins may change them."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path
from fastapi.responses import FileResponse
from pydantic import BaseModel

from gateway_bridge.console.floor_plans import Share
from gateway_bridge.console.routes.auth_routes import Upload, admin, staff
from gateway_bridge.console.services import TheServices
from mibes.core.errors import MibesError

router = APIRouter(prefix="/api/plans", dependencies=[Depends(staff)])
for_admins = [Depends(admin)]


def _floor(floor: str, services: TheServices) -> str:
    if floor not in services.bridge.engine.floors.values():
        raise MibesError("That floor is not in the site file.")
    return floor


TheFloor = Annotated[str, Depends(_floor)]


@router.get("/{picture}.webp")
def picture(picture: Annotated[str, Path(pattern="^[0-9a-f]{32}$")], services: TheServices) -> FileResponse:
    path = services.plans.folder / f"{picture}.webp"
    if not path.exists():
        raise HTTPException(404, "That picture has been replaced.")
    return FileResponse(path, media_type="image/webp")


@router.post("/picture", dependencies=for_admins)
def upload(floor: TheFloor, contents: Upload, services: TheServices) -> str:
    services.plans.set_picture(floor, contents)
    return "The picture is saved. Now tap where each room is."


class Placing(BaseModel):
    room: str
    x: Share
    y: Share


@router.post("/place", dependencies=for_admins)
def place(floor: TheFloor, placing: Placing, services: TheServices) -> None:
    if placing.room not in services.bridge.site.layout.rooms:
        raise MibesError("That room is not in the site file.")
    services.plans.place(floor, {placing.room: (placing.x, placing.y)})


@router.post("/remove", dependencies=for_admins)
def remove(floor: TheFloor, services: TheServices) -> None:
    services.plans.remove(floor)

"""What makes a simulated building look lived in: floors, their plans, and made-up residents as examples."""

import io
from collections.abc import Iterator

from PIL import Image, ImageDraw

from gateway_bridge.console.floor_plans import FloorPlans
from gateway_bridge.people.register import Listed
from gateway_bridge.people.register_file import RegisterFile
from mibes.site import Site
from mibes.tasks.radio.simulation.buildings import HOME, STOREYS, haunts_of
from mibes.tasks.radio.simulation.floor import Floor, Room

FIRST_NAMES = (
    *("Ada", "Bert", "Cora", "Dev", "Edith", "Frank", "Grace", "Hugh", "Iris", "Jamal"),
    *("Kit", "Lena", "Mabel", "Ned", "Olive", "Pavel", "Queenie", "Rosa", "Sam", "Tess"),
    *("Umar", "Vera", "Walt", "Xenia", "Yusuf", "Zoe", "Alf", "Bea", "Cyril", "Dot"),
)
PIXELS_A_METRE = 50
MARGIN_M = 0.3
WALL, ROOM, CORRIDOR = "#8795a1", "#fbfcfd", "#e9eef2"


def example_name(tag: int) -> str:
    lap, place = divmod(tag - 1, len(FIRST_NAMES))
    return f"{FIRST_NAMES[place]} Example" + (f" {lap + 1}" if lap else "")


def floor_name(floor: Floor, room: Room) -> str:
    return f"{STOREYS[room.storey]} floor" if floor is HOME else "Ward"


def zone_floors(floor: Floor) -> dict[str, str]:
    return {room.zone: floor_name(floor, room) for room in floor.rooms.values()}


def example_residents(floor: Floor, count: int) -> Iterator[tuple[str, int, dict[str, object]]]:
    """Each one's name, tag and details. The first is at risk, and every tenth after that."""
    for tag in range(1, count + 1):
        bedroom = haunts_of(tag, floor)[0] if floor is HOME else None
        yield example_name(tag), tag, {"bedroom": bedroom, "at_risk": tag % 10 == 1}


def move_in(site: Site, floor: Floor, count: int) -> None:
    rows = [Listed(*resident) for resident in example_residents(floor, count)]
    RegisterFile(site).change(lambda register, now_ms: register.with_list(rows, now_ms))
    plans = FloorPlans(site)
    for name in dict.fromkeys(zone_floors(floor).values()):
        rooms = {
            room_name: room for room_name, room in floor.rooms.items() if floor_name(floor, room) == name
        }
        picture, places = drawn(rooms)
        plans.set_picture(name, picture)
        plans.place(name, places)


def drawn(rooms: dict[str, Room]) -> tuple[bytes, dict[str, tuple[float, float]]]:
    """A PNG of one storey, and the middle of each room on it."""
    west = min(room.west for room in rooms.values()) - MARGIN_M
    north = max(room.north for room in rooms.values()) + MARGIN_M
    width_m = max(room.east for room in rooms.values()) + MARGIN_M - west
    height_m = north - min(room.south for room in rooms.values()) + MARGIN_M

    def at(x_m: float, y_m: float) -> tuple[float, float]:
        return (x_m - west) * PIXELS_A_METRE, (north - y_m) * PIXELS_A_METRE

    image = Image.new("RGB", (round(width_m * PIXELS_A_METRE), round(height_m * PIXELS_A_METRE)), "white")
    pen = ImageDraw.Draw(image)
    for room in rooms.values():
        pen.rectangle(
            [at(room.west, room.north), at(room.east, room.south)], ROOM if room.door else CORRIDOR, WALL, 3
        )
    for room in rooms.values():
        if room.door:
            x_m, y_m = room.door
            pen.line([at(x_m - 0.5, y_m), at(x_m + 0.5, y_m)], CORRIDOR, 9)
    picture = io.BytesIO()
    image.save(picture, "PNG")
    places = {
        name: (
            ((room.west + room.east) / 2 - west) / width_m,
            (north - (room.south + room.north) / 2) / height_m,
        )
        for name, room in rooms.items()
    }
    return picture.getvalue(), places

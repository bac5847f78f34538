"""The simulated buildings: a small ward, the same with a garden exit, and a care home on two floors."""

from collections.abc import Iterator, Sequence

from mibes.core.layout import Door
from mibes.tasks.radio.simulation.floor import GARDEN, STOREY_M, Floor, Point, Room

CORRIDOR = "Corridor"

WARD = Floor(
    {
        "Bedroom 1": Room("Zone_A", 0, 5, 2, 7, (4, 2), 60, 6),
        "Bathroom": Room("Zone_A", 5, 8, 2, 7, (6.5, 2), 35, 45),
        "Lounge": Room("Zone_B", 8, 16, 2, 7, (12, 2), 70, 1),
        CORRIDOR: Room("Zone_B", 0, 22, 0, 2, None, 8, 1),
        "Bedroom 2": Room("Zone_C", 16, 22, 2, 7, (17.5, 2), 60, 8),
        "Dining room": Room("Zone_C", 15, 22, -6, 0, (20, 0), 45, 3),
    },
    {
        "ANCHOR_A": ("Bedroom 1", (2.5, 5.0, 0)),
        "ANCHOR_B": ("Lounge", (12.5, 6.0, 0)),
        "ANCHOR_C": ("Bedroom 2", (20.0, 4.0, 0)),
    },
)

# A garden south of the corridor, with an anchor on the wall at either side of its door.
WARD_WITH_EXIT = Floor(
    {**WARD.rooms, GARDEN: Room("Zone_B", 6, 13, -6, 0, (9.5, 0), 40, 3)},
    {**WARD.anchors, "EXIT_IN": (CORRIDOR, (10.6, 0.4, 0)), "EXIT_OUT": (GARDEN, (10.6, -0.4, 0))},
    (
        Door(
            name="garden",
            room=CORRIDOR,
            inside_anchor="EXIT_IN",
            outside_anchor="EXIT_OUT",
            outside_room=GARDEN,
        ),
    ),
)

HOME_LENGTH_M = 36
BEDROOM_M = 4
STOREYS = ("Ground", "Upper")
HABITS = {"Bedroom": (40, 6), "bathroom": (30, 45), "Lounge": (60, 1), "Dining": (45, 3)}  # as in `Room`


def _bedrooms(first: int, last: int) -> list[tuple[str, int]]:
    return [(f"Bedroom {number}", BEDROOM_M) for number in range(first, last + 1)]


def _row_of_rooms(
    widths_m: Sequence[tuple[str, int]], storey: int, *, is_north: bool
) -> Iterator[tuple[str, Room]]:
    """From west to east along one side of the corridor."""
    south, north, door_y = (2, 7, 2) if is_north else (-5, 0, 0)
    west = 0
    for name, width_m in widths_m:
        zone = f"{STOREYS[storey]}_{'west' if 2 * west < HOME_LENGTH_M else 'east'}"
        habits = next(habits for word, habits in HABITS.items() if word in name)
        yield name, Room(zone, west, west + width_m, south, north, (west + 1, door_y), *habits, storey)
        west += width_m


def _home() -> Floor:
    north_sides = [_bedrooms(1, 9), _bedrooms(15, 23)]
    south_sides = [
        [("Lounge", 7), ("Dining room", 6), ("Ground bathroom", 3), *_bedrooms(10, 14)],
        [*_bedrooms(24, 27), ("Upper bathroom", 4), *_bedrooms(28, 30)],
    ]
    rooms: dict[str, Room] = {}
    for storey, word in enumerate(STOREYS):
        rooms[f"{word} corridor"] = Room(f"{word}_west", 0, HOME_LENGTH_M, 0, 2, None, 8, 1, storey)
        rooms |= _row_of_rooms(north_sides[storey], storey, is_north=True)
        rooms |= _row_of_rooms(south_sides[storey], storey, is_north=False)

    def middle(room: Room) -> Point:
        return (room.west + room.east) / 2, (room.south + room.north) / 2, room.storey * STOREY_M

    with_anchors = ["Lounge", *(f"Bedroom {number}" for number in (2, 5, 11, 8, 14, 15, 25, 18, 28, 22, 30))]
    anchors = {
        f"ANCHOR_{number:02}": (room, middle(rooms[room]))
        for number, room in enumerate(with_anchors, start=1)
    }
    return Floor(rooms, anchors, residents=30)


HOME = _home()


def haunts_of(tag: int, floor: Floor) -> list[str]:
    """Where a resident goes from day to day. In the home, they keep out of other people's bedrooms."""
    if floor is not HOME:
        return list(floor.rooms)
    bedroom = f"Bedroom {(tag - 1) % HOME.residents + 1}"
    return [bedroom, f"{STOREYS[HOME.rooms[bedroom].storey]} bathroom", "Lounge", "Dining room"]

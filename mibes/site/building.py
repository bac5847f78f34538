"""What has changed in the building: rooms that were renamed, and anchors that were added or moved.

People edit `site.toml` without saying what the edit means. So a site remembers its rooms and anchors in
`state/building.json`, and compares them with the file. What the file does say, under `renamed_rooms` and in an
anchor's `since`, outranks what is inferred.
"""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from mibes.core.files import write_atomically
from mibes.core.layout import Layout
from mibes.site.schema import SiteFile

FILE_NAME = "building.json"


class Building(BaseModel):
    version: Literal[1] = 1
    rooms: dict[str, list[str]]  # by zone
    anchors: dict[str, str]  # each one's room
    renamed: dict[str, str] = {}  # a room's present name, by its former one
    since_ms: dict[str, int] = {}  # when each anchor that was added or moved came to its place

    def layout(self, file: SiteFile) -> Layout:
        plain = file.layout
        anchors = tuple(
            anchor.model_copy(update={"since_ms": self.since_ms.get(anchor.name)}) for anchor in plain.anchors
        )
        renamed = tuple(sorted(self.renamed.items()))
        return Layout(
            anchors=anchors,
            rooms=plain.rooms,
            doors=plain.doors,
            bare_nodes=plain.bare_nodes,
            renamed=renamed,
        )

    def save(self, state: Path) -> None:
        if _stored(state) != self:
            write_atomically(state / FILE_NAME, self.model_dump_json(indent=1).encode())


def read_building(state: Path, file: SiteFile, now_ms: int) -> Building:
    """As the file has it now, with all that has changed up to now."""
    present = Building(
        rooms={name: zone.rooms for name, zone in file.zones.items()},
        anchors={name: anchor.room for name, anchor in file.anchors.items()},
    )
    earlier = _stored(state)
    if earlier is None or not _is_the_same_building(earlier, present):
        earlier = present

    renamed = earlier.renamed | _inferred_renames(earlier, present) | file.renamed_rooms
    renamed = {old: _followed(old, renamed) for old in renamed if old not in file.rooms}
    present.renamed = {old: new for old, new in renamed.items() if new in file.rooms}

    for name, anchor in file.anchors.items():
        known_as = next((other for other in (name, *anchor.formerly) if other in earlier.anchors), None)
        earlier_room = earlier.anchors.get(known_as or "", "")
        has_stayed = present.renamed.get(earlier_room, earlier_room).casefold() == anchor.room.casefold()
        if anchor.since:
            present.since_ms[name] = round(anchor.since.timestamp() * 1000)
        elif not has_stayed:
            present.since_ms[name] = now_ms
        elif known_as in earlier.since_ms:
            present.since_ms[name] = earlier.since_ms[known_as]
    return present


def _stored(state: Path) -> Building | None:
    try:
        return Building.model_validate_json((state / FILE_NAME).read_bytes())
    except (OSError, ValidationError):
        return None


def _all_rooms(building: Building) -> set[str]:
    return {room for rooms in building.rooms.values() for room in rooms}


def _is_the_same_building(earlier: Building, present: Building) -> bool:
    """If most rooms are new, someone has replaced the example site with their own."""
    kept = _all_rooms(earlier) & _all_rooms(present)
    return 2 * len(kept) >= len(_all_rooms(earlier))


def _inferred_renames(earlier: Building, present: Building) -> dict[str, str]:
    """A name that has gone is paired with the new one in its place in the zone's list, or with the only new one."""
    gone = _all_rooms(earlier) - _all_rooms(present)
    new = _all_rooms(present) - _all_rooms(earlier)
    renames: dict[str, str] = {}
    for zone in earlier.rooms.keys() & present.rooms.keys():
        before = earlier.rooms[zone]
        after = present.rooms[zone]
        if len(before) != len(after):
            continue
        pairs = list(zip(before, after, strict=True))
        lost = [room for room in before if room in gone]
        found = [room for room in after if room in new]
        if len(lost) == len(found) == 1:
            pairs = [(lost[0], found[0])]
        renames |= {old: name for old, name in pairs if old in gone and name in new}
    return renames


def _followed(name: str, renamed: dict[str, str]) -> str:
    """A room may have been renamed more than once."""
    seen = set()
    while name in renamed and name not in seen:
        seen.add(name)
        name = renamed[name]
    return name

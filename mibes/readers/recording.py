"""Read a recording: a folder of walks, as `packets`, `rooms`, `anchors` and `doors` tables."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from mibes.core import cells
from mibes.core.errors import MibesError
from mibes.core.layout import MAX_ANCHORS, MAX_DOORS, MAX_ROOMS, Anchor, Door, Layout
from mibes.core.records import WINDOW_MS, Label
from mibes.core.walks import Recording, Walk
from mibes.readers.anchor_table import Names, read_anchors, zones_of
from mibes.readers.columns import Column, time_column
from mibes.readers.packets import MAX_WALK_S, Anchors, read_walks
from mibes.readers.simulated import is_simulated
from mibes.readers.table_files import Coverage, conflict, folder_tables
from mibes.readers.tables import Problem, Table, warn
from mibes.readers.time_columns import require_times

log = logging.getLogger(__name__)

START = time_column("start_s", "start")
END = time_column("end_s", "end")
ROOMS = (Column("walk"), START, END, Column("room"))
DOORS = (
    Column("door"),
    Column("room"),
    Column("inside_anchor"),
    Column("outside_anchor"),
    Column("outside_room", required=False),
)


def read_recording(folders: Sequence[Path], *, labelled: bool = True, packet_loss: float = 0.0) -> Recording:
    """Folders of one building. An anchor that a folder does not list is dead throughout its walks."""
    names = Names(cells.Spellings(), cells.Spellings(), cells.Spellings())
    listed = [read_anchors(folder, names) for folder in folders]
    listings = {anchor: listing for anchors in listed for anchor, listing in anchors.items()}
    if len(listings) > MAX_ANCHORS:
        raise MibesError(f"{folders[0]}: a ward may have up to {MAX_ANCHORS} anchors.")
    homes = {anchor: listing.room for anchor, listing in listings.items()}
    zones = zones_of(listings)

    walks: list[Walk] = []
    for folder, alive in zip(folders, listed, strict=True):
        walk_names = cells.Spellings()
        offsets_db = {anchor: listing.offset_db for anchor, listing in alive.items()}
        found = read_walks(folder, Anchors(zones, offsets_db, names.anchors), walk_names, packet_loss)
        if labelled:
            _read_labels(folder, found, walk_names, names.rooms)
        _add_walks(folder, found.values(), walks)

    rooms = {label.room for walk in walks for label in walk.labels} | set(homes.values())
    if len(rooms) > MAX_ROOMS:
        raise MibesError(f"{folders[0]}: a ward may have up to {MAX_ROOMS} rooms.")
    layout = Layout(
        anchors=tuple(Anchor(name=name, node=zones[name], room=homes[name]) for name in sorted(homes)),
        rooms=tuple(sorted(rooms)),
        doors=_read_doors(folders, homes, rooms, names) if labelled else (),
    )
    return Recording(layout, walks, any(map(is_simulated, folders)))


def walks_for(folders: Sequence[Path], layout: Layout) -> list[Walk]:
    """Unlabelled walks for a model of `layout`. Its anchors that a folder does not list are dead."""
    recording = read_recording(folders, labelled=False)
    expected = ", ".join(anchor.name for anchor in layout.anchors)
    strangers = [anchor.name for anchor in recording.layout.anchors if layout.column(anchor.name) is None]
    if len(strangers) == len(recording.layout.anchors):
        raise MibesError(f"{folders[0]}: has none of the anchors that the model was trained on: {expected}.")
    if strangers:
        log.warning("The model was trained on %s, so it cannot use %s.", expected, ", ".join(strangers))
    absent = tuple(anchor.name for anchor in layout.anchors if recording.layout.column(anchor.name) is None)
    if not absent:
        return recording.walks
    log.warning("Taken to be dead, as no anchors file lists them: %s.", ", ".join(absent))
    return [
        Walk(walk.name, [window._replace(dead=window.dead + absent) for window in walk.windows])
        for walk in recording.walks
    ]


def read_intervals(table: Table) -> list[tuple[int, int]]:
    """The start and end of each row, in milliseconds."""
    starts_s = require_times(table, START.name).tolist()
    ends_s = require_times(table, END.name).tolist()
    spans = []
    for row, (start_s, end_s) in enumerate(zip(starts_s, ends_s, strict=True)):
        if not 0 <= end_s - start_s <= MAX_WALK_S:
            raise table.fail(row, "a label must end after it starts, and within 7 days.")
        spans.append((round(start_s * 1000), round(end_s * 1000)))
    return spans


def _add_walks(folder: Path, found: Collection[Walk], walks: list[Walk]) -> None:
    """A walk whose name an earlier folder has used is renamed, unless it is the very same walk."""
    earlier = list(walks)
    for walk in found:
        if any(walk.name == other.name for other in earlier):
            if any(walk.windows == other.windows for other in earlier):
                raise MibesError(f"{folder}: walk {walk.name!r} is given twice. Give each walk once.")
            walk.name = f"{walk.name}-{len(walks) + 1}"
            walk.labels = [label._replace(walk=walk.name) for label in walk.labels]
        walks.append(walk)


def _read_doors(
    folders: Sequence[Path],
    anchors: Collection[str],
    rooms: Collection[str],
    names: Names,
) -> tuple[Door, ...]:
    doors: dict[str, Door] = {}
    sources: dict[str, Path] = {}
    door_names = cells.Spellings()
    tables = [table for folder in folders for table in folder_tables(folder, "doors", DOORS, required=False)]
    for table in tables:
        rows = zip(
            table.parse("door", door_names),
            table.parse("room", names.rooms),
            table.parse("inside_anchor", names.anchors),
            table.parse("outside_anchor", names.anchors),
            table.parse("outside_room", lambda text, column: names.rooms(text, column) if text else None),
            strict=True,
        )
        for row, (name, room, inside, outside, beyond) in enumerate(rows):
            door = Door(
                name=name, room=room, inside_anchor=inside, outside_anchor=outside, outside_room=beyond
            )
            if flaw := door.flaw(anchors, rooms):
                raise table.fail(row, f"{flaw}.")
            sources.setdefault(name, table.path)
            if doors.setdefault(name, door) != door:
                raise conflict(table, row, f"door {name!r}", sources[name])
            if len(doors) > MAX_DOORS:
                raise table.fail(row, f"a ward may have up to {MAX_DOORS} doors.")
    return tuple(doors[name] for name in sorted(doors))


def _read_labels(
    folder: Path, walks: dict[str, Walk], walk_names: cells.Spellings, room_names: cells.Spellings
) -> None:
    coverage = Coverage()
    for table in folder_tables(folder, "rooms", ROOMS):
        unheard = []
        rows = zip(
            table.parse("walk", walk_names),
            read_intervals(table),
            table.parse("room", room_names),
            strict=True,
        )
        for row, (name, (start_ms, end_ms), room) in enumerate(rows):
            coverage.add(table.path, name, start_ms, end_ms, f"a label of walk {name!r}")
            if name in walks:
                # Cut to the walk, so that a label cannot reach into the next one on a timeline.
                windows = walks[name].windows
                start_ms = max(start_ms, windows[0].time_ms - WINDOW_MS)
                end_ms = min(end_ms, windows[-1].time_ms)
            if name in walks and start_ms < end_ms:
                walks[name].labels.append(Label(windows[0].tag, start_ms, end_ms, room, name))
            else:
                detail = f"walk {name!r} has no packets then, left out"
                unheard.append(Problem(int(table.lines[row]), "unheard", detail))
        warn(table.path, unheard)
    if not any(walk.labels for walk in walks.values()):
        raise MibesError(
            f"{folder}: no label covers any packet. Do rooms and packets share walk names and a clock?"
        )

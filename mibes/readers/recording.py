"""Read a recording: a folder of walks, as `packets`, `rooms`, `anchors` and `doors` tables."""

import logging
import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median

from mibes.core import cells
from mibes.core.errors import MibesError, Rejected
from mibes.core.layout import MAX_ANCHORS, MAX_DOORS, MAX_ROOMS, Anchor, Door, Layout, zone_word
from mibes.core.records import MAX_TAG, WINDOW_MS, Label, Reading, Window, plausible_rssi, summarise
from mibes.core.walks import Recording, Walk
from mibes.readers.simulated import is_simulated
from mibes.readers.table_files import folder_table, read_table, table_paths
from mibes.readers.tables import Column, Problem, Table, warn
from mibes.readers.time_columns import require_times

log = logging.getLogger(__name__)

MAX_WALK_S = 7 * 86400
PACKETS = (
    Column("walk"),
    Column("time_s", ("time", "timestamp", "time_ms", "timestamp_ms"), numeric=True),
    Column("tag", ("user", "tag_id")),
    Column("anchor", ("anchor_id",)),
    Column("rssi", ("rssi_dbm",), numeric=True),
    Column("status", required=False),
)
START = Column("start_s", ("start", "start_ms"), numeric=True)
END = Column("end_s", ("end", "end_ms"), numeric=True)
ROOMS = (Column("walk"), START, END, Column("room"))
ANCHORS = (Column("anchor", ("anchor_id",)), Column("room"))
DOORS = (
    *map(Column, ("door", "room", "inside_anchor", "outside_anchor")),
    Column("outside_room", required=False),
)


def read_recording(folders: Sequence[Path], *, labelled: bool = True, packet_loss: float = 0.0) -> Recording:
    """Folders of one building. An anchor that a folder does not list is dead throughout its walks."""
    anchor_names, room_names = cells.Spellings(), cells.Spellings()
    listed = [_read_anchors(folder, anchor_names, room_names) for folder in folders]
    homes = {anchor: room for anchors in listed for anchor, room in anchors.items()}
    zones = _zone_names(sorted(homes))
    walks: list[Walk] = []
    for folder, anchors in zip(folders, listed, strict=True):
        walk_names = cells.Spellings()
        found = _read_walks(
            folder,
            {anchor: zones[anchor] for anchor in anchors},
            zones,
            anchor_names,
            walk_names,
            packet_loss,
        )
        if labelled:
            _read_labels(folder, found, walk_names, room_names)
        taken = {walk.name for walk in walks}
        for walk in found.values():
            if any(walk.windows == other.windows for other in walks) and walk.name in taken:
                raise MibesError(f"{folder}: walk {walk.name!r} is given twice. Give each walk once.")
            if walk.name in taken:
                walk.name = f"{walk.name}-{len(walks) + 1}"
                walk.labels = [label._replace(walk=walk.name) for label in walk.labels]
            walks.append(walk)
    rooms = {label.room for walk in walks for label in walk.labels} | set(homes.values())
    if len(homes) > MAX_ANCHORS or len(rooms) > MAX_ROOMS:
        raise MibesError(f"{folders[0]}: a ward may have up to {MAX_ANCHORS} anchors and {MAX_ROOMS} rooms.")
    layout = Layout(
        anchors=tuple(
            Anchor(name=anchor, node=zones[anchor], room=homes[anchor]) for anchor in sorted(homes)
        ),
        rooms=tuple(sorted(rooms)),
        doors=_read_doors(folders, homes, rooms, anchor_names, room_names) if labelled else (),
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
    if absent:
        log.warning("Taken to be dead, as no anchors file lists them: %s.", ", ".join(absent))
    return [
        Walk(walk.name, [window._replace(dead=window.dead + absent) for window in walk.windows])
        for walk in recording.walks
    ]


def _tables(folder: Path, word: str, columns: Sequence[Column]) -> list[Table]:
    if not folder.is_dir():
        raise MibesError(
            f"{folder}: expected a recording, a folder with packets.csv, anchors.csv and rooms.csv. "
            "A gateway CSV has no room labels: use it for `status`, "
            "or replay it into a site and import labels."
        )
    tables = [read_table(path, columns) for path in table_paths(folder, word)]
    for table in tables:
        warn(table.path, table.preamble + table.rejected)
    return tables


def _read_anchors(folder: Path, anchor_names: cells.Spellings, room_names: cells.Spellings) -> dict[str, str]:
    homes: dict[str, str] = {}
    for table in _tables(folder, "anchors", ANCHORS):
        pairs = zip(table.parse("anchor", anchor_names), table.parse("room", room_names), strict=True)
        for row, (anchor, room) in enumerate(pairs):
            if homes.setdefault(anchor, room) != room:
                raise table.fail(row, f"anchor {anchor!r} is already in {homes[anchor]!r}.")
    return homes


def _read_doors(
    folders: Sequence[Path],
    anchors: Collection[str],
    rooms: Collection[str],
    anchor_names: cells.Spellings,
    room_names: cells.Spellings,
) -> tuple[Door, ...]:
    doors: dict[str, Door] = {}
    door_names = cells.Spellings()
    for table in (
        table for folder in folders for table in folder_table(folder, "doors", DOORS, required=False)
    ):
        rows = zip(
            table.parse("door", door_names),
            table.parse("room", room_names),
            table.parse("inside_anchor", anchor_names),
            table.parse("outside_anchor", anchor_names),
            table.parse("outside_room", lambda text, column: text and room_names(text, column)),
            strict=True,
        )
        for row, (name, room, inside, outside, beyond) in enumerate(rows):
            door = Door(
                name=name,
                room=room,
                inside_anchor=inside,
                outside_anchor=outside,
                outside_room=beyond or None,
            )
            if flaw := door.flaw(anchors, rooms):
                raise table.fail(row, f"{flaw}.")
            if doors.setdefault(name, door) != door:
                raise table.fail(row, f"door {name!r} is already listed, differently.")
            if len(doors) > MAX_DOORS:
                raise table.fail(row, f"a ward may have up to {MAX_DOORS} doors.")
    return tuple(door for _, door in sorted(doors.items()))


def _zone_names(anchors: list[str]) -> dict[str, str]:
    """A zone for each anchor, named after it."""
    plain = [zone_word(anchor) for anchor in anchors]
    uses = Counter(name.lower() for name in plain)
    return {
        anchor: name if uses[name.lower()] == 1 else f"{name}-{number}"
        for number, (anchor, name) in enumerate(zip(anchors, plain, strict=True), start=1)
    }


def _read_walks(
    folder: Path,
    alive: dict[str, str],
    zones: dict[str, str],
    anchor_names: cells.Spellings,
    walk_names: cells.Spellings,
    packet_loss: float,
) -> dict[str, Walk]:
    chance = random.Random(0).random
    heard: dict[str, dict[int, list[tuple[float, str, float]]]] = defaultdict(lambda: defaultdict(list))
    alarms: set[tuple[str, int]] = set()
    tags: dict[str, str] = {}
    for table in _tables(folder, "packets", PACKETS):
        impossible = []
        packets = zip(
            table.parse("walk", walk_names),
            require_times(table, "time_s"),
            table.parse("tag", cells.Spellings()),
            table.parse("anchor", anchor_names),
            table.parse("rssi", cells.number),
            table.parse("status", lambda text, column: cells.flag(text or "0", column)),
            strict=True,
        )
        for row, (walk, time_s, tag, anchor, rssi_dbm, status) in enumerate(packets):
            if anchor not in alive:
                raise table.fail(
                    row, f"anchor {anchor!r} is not in the anchors file, which has {', '.join(alive)}."
                )
            if tags.setdefault(walk, tag) != tag:
                raise table.fail(
                    row, f"walk {walk!r} has tags {tags[walk]} and {tag}. A walk follows one tag."
                )
            if not plausible_rssi(rssi_dbm):
                impossible.append(
                    Problem(table.lines[row], "bad_rssi", f"rssi {rssi_dbm:g} is impossible, left out")
                )
                continue
            if chance() < packet_loss:
                continue
            second = math.floor(time_s) + 1
            heard[walk][second].append((time_s, anchor, rssi_dbm))
            if status:
                alarms.add((walk, second))
        warn(table.path, impossible)
    if not heard:
        raise MibesError(f"{folder}: the packets file has no usable rows.")

    dead = tuple(anchor for anchor in zones if anchor not in alive)
    walks = {}
    for walk in sorted(heard, key=natural_order):
        seconds = sorted(heard[walk])
        if seconds[-1] - seconds[0] > MAX_WALK_S or (
            len(seconds) > 9 and median(b - a for a, b in pairwise(seconds)) > 30
        ):
            raise MibesError(
                f"{folder}: walk {walk!r} lasts {seconds[-1] - seconds[0]} s, "
                f"for {len(seconds)} s with packets. "
                "If its times are in milliseconds, head the column time_ms. A walk may last up to 7 days."
            )
        number = _tag_number(tags[walk], sorted(set(tags.values())))
        windows = []
        for second in seconds:
            readings = summarise(Reading(anchor, rssi, 1) for _, anchor, rssi in sorted(heard[walk][second]))
            best, status = readings[0], int((walk, second) in alarms)
            windows.append(
                Window(
                    second * 1000,
                    number,
                    zones[best.anchor],
                    best.anchor,
                    best.rssi_dbm,
                    None,
                    status,
                    readings,
                    dead,
                )
            )
        walks[walk] = Walk(walk, windows)
    return walks


def natural_order(name: str) -> list[int | str]:
    """Sorts w2 before w10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]


def _tag_number(tag: str, tags: list[str]) -> int:
    """Tags that are named, by address for example, are numbered down from the top of the range."""
    try:
        return cells.tag(tag, "tag")
    except Rejected:
        return MAX_TAG - tags.index(tag)


def read_intervals(table: Table) -> list[tuple[int, int]]:
    """The start and end of each row, in milliseconds."""
    spans = list(zip(require_times(table, START.name), require_times(table, END.name), strict=True))
    for row, (start_s, end_s) in enumerate(spans):
        if not 0 <= end_s - start_s <= MAX_WALK_S:
            raise table.fail(row, "a label must end after it starts, and within 7 days.")
    return [(round(start_s * 1000), round(end_s * 1000)) for start_s, end_s in spans]


def _read_labels(
    folder: Path, walks: dict[str, Walk], walk_names: cells.Spellings, room_names: cells.Spellings
) -> None:
    for table in _tables(folder, "rooms", ROOMS):
        unheard = []
        labels = zip(
            table.parse("walk", walk_names),
            read_intervals(table),
            table.parse("room", room_names),
            strict=True,
        )
        for row, (name, (start_ms, end_ms), room) in enumerate(labels):
            windows = walks[name].windows if name in walks else []
            # Cut to the walk, so that a label cannot reach into the next one on a timeline.
            if windows:
                start_ms, end_ms = (
                    max(start_ms, windows[0].time_ms - WINDOW_MS),
                    min(end_ms, windows[-1].time_ms),
                )
            if windows and start_ms < end_ms:
                walks[name].labels.append(Label(windows[0].tag, start_ms, end_ms, room, name))
            else:
                unheard.append(
                    Problem(table.lines[row], "unheard", f"walk {name!r} has no packets then, left out")
                )
        warn(table.path, unheard)
    if not any(walk.labels for walk in walks.values()):
        raise MibesError(
            f"{folder}: no label covers any packet. Do rooms and packets share walk names and a clock?"
        )

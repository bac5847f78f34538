"""Read a recording's packets, and gather each walk's into one window a second."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core import cells
from mibes.core.errors import MibesError, Rejected
from mibes.core.records import MAX_TAG, STRONGEST_DBM, WEAKEST_DBM, WINDOW_MS, Reading, Window
from mibes.core.walks import Walk
from mibes.readers.columns import SAME, Column, time_column
from mibes.readers.table_files import Coverage, folder_tables
from mibes.readers.tables import Coded, Problem, Table, warn
from mibes.readers.time_columns import require_times

MAX_WALK_S = 7 * 86400
COLUMNS = (
    Column("walk"),
    time_column("time_s", "time", "timestamp"),
    Column("tag", ("user", "tag_id")),
    Column("anchor", ("anchor_id",)),
    Column("rssi", numeric=True, units={"dBm": SAME, "dB": SAME}),
    Column("status", required=False),
)


class Packets(NamedTuple):
    """An array for each column."""

    time_s: NDArray[np.float64]
    anchor: NDArray[np.int64]  # its place among the anchors, in order of name
    rssi_dbm: NDArray[np.float64]
    status: NDArray[np.bool_]


@dataclass(frozen=True)
class Anchors:
    zones: Mapping[str, str]  # of every anchor of the building
    offsets_db: Mapping[str, float]  # of those that this folder lists. The others are dead
    spellings: cells.Spellings


def read_walks(
    folder: Path, anchors: Anchors, walk_names: cells.Spellings, packet_loss: float
) -> dict[str, Walk]:
    """`packet_loss` drops that share of the packets, the same ones each time."""
    rng = np.random.default_rng(0)
    names = sorted(anchors.zones)
    parts: dict[str, list[Packets]] = {}
    tags: dict[str, str] = {}
    coverage = Coverage()
    for table in folder_tables(folder, "packets", COLUMNS):
        walks = table.coded("walk", walk_names)
        _note_tags(table, walks, tags)
        packets = _packets(table, anchors, names)
        is_kept = _plausible(table, packets.rssi_dbm)
        table.cells.clear()
        packets = _corrected(packets, [anchors.offsets_db.get(name, 0.0) for name in names])
        if packet_loss:
            is_kept &= rng.random(len(table)) >= packet_loss
        for walk, rows in walks.rows_by_value().items():
            own = Packets._make(column[rows[is_kept[rows]]] for column in packets)
            if len(own.time_s):
                for anchor in np.unique(own.anchor).tolist():
                    times_s = own.time_s[own.anchor == anchor]
                    coverage.add(table.path, (walk, anchor), times_s.min(), times_s.max(), f"walk {walk!r}")
                parts.setdefault(walk, []).append(own)
    if not parts:
        raise MibesError(f"{folder}: the packets file has no usable rows.")

    found = {}
    all_tags = sorted(set(tags.values()))
    for walk in sorted(parts, key=natural_order):
        packets = Packets(*map(np.concatenate, zip(*parts.pop(walk), strict=True)))
        _check_pace(folder, walk, packets.time_s)
        found[walk] = Walk(walk, _windows(packets, _tag_number(tags[walk], all_tags), anchors))
    return found


def natural_order(name: str) -> list[int | str]:
    """Sorts w2 before w10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]


def _packets(table: Table, anchors: Anchors, names: list[str]) -> Packets:
    def place_of(text: str, column: str) -> int:
        name = anchors.spellings(text, column)
        if name not in anchors.offsets_db:
            listed = ", ".join(sorted(anchors.offsets_db))
            raise Rejected("bad_anchor", f"anchor {name!r} is not in the anchors file, which has {listed}.")
        return names.index(name)

    return Packets(
        require_times(table, "time_s"),
        table.coded("anchor", place_of).array(np.int8),
        table.required_numbers("rssi"),
        table.coded("status", lambda text, column: cells.flag(text or "0", column)).array(bool),
    )


def _corrected(packets: Packets, offsets_db: list[float]) -> Packets:
    if not any(offsets_db):
        return packets
    rssi_dbm = packets.rssi_dbm + np.array(offsets_db)[packets.anchor]
    return packets._replace(rssi_dbm=rssi_dbm.clip(WEAKEST_DBM, STRONGEST_DBM))


def _note_tags(table: Table, walks: Coded[str], tags: dict[str, str]) -> None:
    found = table.coded("tag", cells.Spellings())
    for walk, rows in walks.rows_by_value().items():
        tag = tags.setdefault(walk, found.values[found.codes[rows[0]]])
        is_other = np.array([other != tag for other in found.values])[found.codes[rows]]
        if is_other.any():
            row = rows[is_other.argmax()]
            other = found.values[found.codes[row]]
            raise table.fail(row, f"walk {walk!r} has tags {tag} and {other}. A walk follows one tag.")


def _plausible(table: Table, rssi_dbm: NDArray[np.float64]) -> NDArray[np.bool_]:
    is_plausible = (rssi_dbm >= WEAKEST_DBM) & (rssi_dbm < 0)
    problems = (
        Problem(int(table.lines[row]), "bad_rssi", f"rssi {rssi_dbm[row]:g} is impossible, left out")
        for row in np.flatnonzero(~is_plausible)
    )
    warn(table.path, problems)
    return is_plausible


def _check_pace(folder: Path, walk: str, times_s: NDArray[np.float64]) -> None:
    seconds = np.unique(np.floor(times_s))
    length_s = seconds[-1] - seconds[0]
    if length_s > MAX_WALK_S or (len(seconds) > 9 and np.median(np.diff(seconds)) > 30):
        raise MibesError(
            f"{folder}: walk {walk!r} lasts {length_s:.0f} s, for {len(seconds)} s with packets. "
            "If its times are in milliseconds, head the column time_ms. A walk may last up to 7 days."
        )


def _tag_number(tag: str, tags: list[str]) -> int:
    """Tags that are named, by address for example, are numbered down from the top of the range."""
    try:
        return cells.tag(tag, "tag")
    except Rejected:
        return MAX_TAG - tags.index(tag)


def _windows(packets: Packets, tag: int, anchors: Anchors) -> list[Window]:
    """As `records.summarise` would make of each second, but for all of them at once."""
    names = sorted(anchors.zones)
    second_of_packet = np.floor(packets.time_s).astype(np.int64) + 1  # a second is named by its end

    # A reading is what one anchor heard in one second.
    keys, reading_of_packet = np.unique(second_of_packet * len(names) + packets.anchor, return_inverse=True)
    second, anchor = np.divmod(keys, len(names))
    counts = np.bincount(reading_of_packet)
    means, mean_of_reading = np.unique(
        np.bincount(reading_of_packet, packets.rssi_dbm) / counts, return_inverse=True
    )
    rssi_dbm = np.array([round(mean, 2) for mean in means.tolist()])[mean_of_reading]
    first_heard_s = np.full(len(keys), np.inf)
    np.minimum.at(first_heard_s, reading_of_packet, packets.time_s)

    order = np.lexsort((first_heard_s, -rssi_dbm, second))
    readings = _shared_readings(names, anchor[order], rssi_dbm[order], counts[order])
    seconds, starts = np.unique(second, return_index=True)
    is_alarmed = np.isin(seconds, second_of_packet[packets.status])
    dead = tuple(name for name in anchors.zones if name not in anchors.offsets_db)

    windows = []
    spans = pairwise([*starts.tolist(), len(readings)])
    for end_s, status, (start, end) in zip(seconds.tolist(), is_alarmed.tolist(), spans, strict=True):
        heard = readings[start:end]
        best, best_dbm, _ = heard[0]
        zone = anchors.zones[best]
        windows.append(Window(end_s * WINDOW_MS, tag, zone, best, best_dbm, None, int(status), heard, dead))
    return windows


def _shared_readings(
    names: list[str], anchor: NDArray[Any], rssi_dbm: NDArray[np.float64], counts: NDArray[Any]
) -> tuple[Reading, ...]:
    """Equal readings are one object, which saves most of the time and the memory."""
    hundredths = np.rint(-100 * rssi_dbm).astype(np.int64)
    keys = (counts * len(names) + anchor) * (1 - 100 * WEAKEST_DBM) + hundredths
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    fields = (
        [names[place] for place in anchor[firsts].tolist()],
        rssi_dbm[firsts].tolist(),
        counts[firsts].tolist(),
    )
    distinct = np.fromiter(map(Reading, *fields), object)
    return tuple(distinct[places].tolist())

"""Read a recording's `anchors` table: each anchor's room and, if it says, its zone and its offset."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from mibes.core import cells
from mibes.core.errors import MibesError, Rejected
from mibes.core.layout import MAX_OFFSET_DB, zone_word
from mibes.readers.columns import SAME, Column
from mibes.readers.table_files import conflict, folder_tables

COLUMNS = (
    Column("anchor", ("anchor_id",)),
    Column("room"),
    Column("zone", required=False),
    Column("offset_db", ("offset",), numeric=True, required=False, units={"dB": SAME}, as_text=True),
)


class Listing(NamedTuple):
    room: str
    zone: str | None
    offset_db: float


class Names(NamedTuple):
    """The spellings that all folders of one recording share."""

    anchors: cells.Spellings
    rooms: cells.Spellings
    zones: cells.Spellings


def read_anchors(folder: Path, names: Names) -> dict[str, Listing]:
    if not folder.is_dir():
        raise MibesError(
            f"{folder}: expected a recording, a folder with packets.csv, anchors.csv and rooms.csv. "
            "A gateway CSV has no room labels: use it for `status`, or replay it into a site and import labels."
        )
    listings: dict[str, Listing] = {}
    sources: dict[str, Path] = {}
    for table in folder_tables(folder, "anchors", COLUMNS):
        rows = map(
            Listing,
            table.parse("room", names.rooms),
            table.parse("zone", lambda text, column: names.zones(text, column) if text else None),
            table.parse("offset_db", _offset_db),
        )
        for row, (anchor, listing) in enumerate(zip(table.parse("anchor", names.anchors), rows, strict=True)):
            sources.setdefault(anchor, table.path)
            if listings.setdefault(anchor, listing) != listing:
                raise conflict(table, row, f"anchor {anchor!r}", sources[anchor])
    return listings


def zones_of(listings: Mapping[str, Listing]) -> dict[str, str]:
    """By anchor. One that names no zone has a zone to itself, which is named after it."""
    named = {anchor: listings[anchor].zone or anchor for anchor in sorted(listings)}
    words = _distinct_words(named.values())
    return {anchor: words[zone] for anchor, zone in named.items()}


def _distinct_words(names: Iterable[str]) -> dict[str, str]:
    words = {name: zone_word(name) for name in names}
    uses = Counter(word.lower() for word in words.values())
    return {
        name: word if uses[word.lower()] == 1 else f"{word}-{number}"
        for number, (name, word) in enumerate(words.items(), start=1)
    }


def _offset_db(text: str, column: str) -> float:
    if cells.is_blank(text):
        return 0.0
    offset_db = cells.number(text, column)
    if abs(offset_db) > MAX_OFFSET_DB:
        raise Rejected("bad_offset", f"{column} {offset_db:g} is not within {MAX_OFFSET_DB} dB of 0")
    return offset_db

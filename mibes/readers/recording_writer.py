"""Write a recording, as `read_recording` reads it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mibes.core.cells import for_spreadsheet
from mibes.core.layout import zone_of
from mibes.core.records import WINDOW_MS
from mibes.core.walks import Recording
from mibes.readers.recording import DOORS
from mibes.readers.simulated import mark_simulated, write_table

Row = Sequence[object]

PACKETS = ("walk", "time_s", "tag", "anchor", "rssi", "status")


def write_recording(folder: Path, recording: Recording, packets: Iterable[Row] | None = None) -> None:
    """Without `packets`, each of a window's readings becomes as many rows as it had, all at its mean strength."""
    layout = recording.layout
    stays = (
        (label.walk, _seconds(label.start_ms), _seconds(label.end_ms), label.room)
        for walk in recording.walks
        for label in walk.labels
    )
    anchors = ((anchor.name, anchor.room, zone_of(anchor.node)) for anchor in layout.anchors)
    write_table(folder / "packets.csv", PACKETS, packets or _packets(recording))
    write_table(folder / "rooms.csv", ("walk", "start_s", "end_s", "room"), map(_as_text, stays))
    write_table(folder / "anchors.csv", ("anchor", "room", "zone"), map(_as_text, anchors))
    if layout.doors:
        doors = (_as_text(list(door.model_dump().values())) for door in layout.doors)
        write_table(folder / "doors.csv", [column.name for column in DOORS], doors)
    else:
        (folder / "doors.csv").unlink(missing_ok=True)
    if recording.simulated:
        mark_simulated(folder)


def _packets(recording: Recording) -> Iterator[Row]:
    for walk in recording.walks:
        for window in walk.windows:
            middle_s = _seconds(window.time_ms - WINDOW_MS // 2)
            for anchor, rssi_dbm, packets in window.readings:
                yield from [
                    _as_text((walk.name, middle_s, window.tag, anchor, rssi_dbm, window.status))
                ] * packets


def _seconds(time_ms: int) -> float:
    return time_ms / 1000 if time_ms % 1000 else time_ms // 1000


def _as_text(row: Row) -> Row:
    return [for_spreadsheet(cell) for cell in row]

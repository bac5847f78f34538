"""Bring room labels into a site. They reach the zones the way windows do."""

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from gateway_bridge.delivery.senders import LocalCourier, local_nodes
from gateway_bridge.delivery.spool import Spool
from mibes.core import cells
from mibes.core.errors import MibesError, Rejected
from mibes.core.records import Label, Verdict
from mibes.core.times import UNIX_FROM_S
from mibes.readers.columns import Column
from mibes.readers.recording import END, START, read_intervals, read_recording
from mibes.readers.table_files import read_table
from mibes.readers.tables import warn
from mibes.site import Site

COLUMNS = (
    Column("tag", ("user", "tag_id"), numeric=True, as_text=True),
    START,
    END,
    Column("room"),
    Column("walk"),
)


def read_labels(path: Path, site: Site) -> list[Label]:
    table = read_table(path, COLUMNS)
    if table.rejected:
        raise MibesError(
            f"{path}:{table.rejected[0].line}: {table.rejected[0].detail}. Nothing was imported."
        )
    warn(path, table.preamble)
    spans = read_intervals(table)
    for row, (start_ms, _) in enumerate(spans):
        if start_ms < UNIX_FROM_S * 1000:
            raise table.fail(row, "a label needs a date and time, or a Unix time, to be matched to windows.")
    rooms = table.parse("room", lambda text, column: site.layout.room_named(cells.name(text, column)))
    rows = zip(
        table.parse("tag", cells.tag), spans, rooms, table.parse("walk", cells.Spellings()), strict=True
    )
    return [Label(tag, *span, room, walk) for tag, span, room, walk in rows]


def recording_labels(folder: Path, site: Site, start_ms: int) -> list[Label]:
    """A recording's labels, at the times that a replay from `start_ms` gave its windows."""
    labels = [label for walk in read_recording([folder]).timeline(start_ms) for label in walk.labels]
    try:
        return [label._replace(room=site.layout.room_named(label.room)) for label in labels]
    except Rejected as error:
        raise MibesError(f"{folder}: {error}") from None


def import_labels(site: Site, labels: Sequence[Label], verdicts: Sequence[tuple[str, Verdict]] = ()) -> int:
    """Works whether or not the bridge runs. Returns how many labels cover windows seen so far."""
    entered_ms = round(time.time() * 1000)
    with Spool(site) as spool, closing(LocalCourier(site, spool, local_nodes(site))) as courier:
        stamped = (label._replace(entered_ms=max(label.entered_ms, entered_ms)) for label in labels)
        covering = spool.add_labels(stamped)
        for node, verdict in verdicts:
            spool.add_verdict(node, verdict)
        while courier.deliver():
            pass
    return covering

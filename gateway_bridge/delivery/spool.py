"""The bridge's own database: deliveries that no node has stored yet, labels, and who has whose windows."""

import logging
import secrets
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mibes.core.database import Database
from mibes.core.files import damaged_name, write_atomically
from mibes.core.records import WINDOW_MS, Label, Span, Verdict, Window
from mibes.core.retention import believed_time_ms, retention_table
from mibes.core.salvage import Row, repair_if_damaged, rows_of
from mibes.core.times import DAY_MS
from mibes.messaging.payloads import MAX_BATCH, Delivery, ExportRequest
from mibes.site import Site
from mibes.zone_store import personal

log = logging.getLogger(__name__)

UNPLACED = "_unplaced"  # the store, kept beside the bridge, for windows of no known anchor or zone
MINUTE_MS = 60_000

MIGRATIONS = (
    """
    CREATE TABLE outbox (
        place INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE, node TEXT NOT NULL, body BLOB NOT NULL
    );
    CREATE INDEX outbox_by_node ON outbox (node, place);
    CREATE TABLE labels (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        tag INTEGER NOT NULL, start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL,
        room TEXT NOT NULL, walk TEXT NOT NULL, entered_ms INTEGER NOT NULL,
        UNIQUE (tag, end_ms, start_ms)
    );
    CREATE TABLE labels_sent (
        label INTEGER NOT NULL, node TEXT NOT NULL, PRIMARY KEY (label, node)
    ) WITHOUT ROWID;
    CREATE TABLE visits (
        tag INTEGER NOT NULL, minute INTEGER NOT NULL, node TEXT NOT NULL, seconds INTEGER NOT NULL,
        PRIMARY KEY (tag, minute, node)
    ) WITHOUT ROWID
    """,
    """
    CREATE TABLE impacts (
        tag INTEGER NOT NULL, time_ms INTEGER NOT NULL, node TEXT NOT NULL, peak_g REAL NOT NULL,
        PRIMARY KEY (tag, time_ms)
    ) WITHOUT ROWID
    """,
    f"""
    ALTER TABLE outbox ADD COLUMN compressed INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE impacts RENAME TO events;
    ALTER TABLE events RENAME COLUMN peak_g TO strength;
    ALTER TABLE events ADD COLUMN task TEXT NOT NULL DEFAULT 'fall';
    {retention_table(f"SELECT max(minute) * {MINUTE_MS} FROM visits")}
    """,
)


class WornEvent(NamedTuple):
    """Enough to find a missed emergency again, and the node that has its data."""

    tag: int
    time_ms: int
    node: str
    strength: float
    task: str


class Waiting(NamedTuple):
    """A delivery in the spool."""

    id: str
    body: bytes  # as JSON


def repair_spool(site: Site) -> bool:
    return repair_if_damaged(site.state / "bridge.db", MIGRATIONS)


class Spool(Database):
    """Labels may come before or after the windows they cover. `visits` remembers, as one bit a second,
    which nodes hold each tag's windows, so that either way a node gets just the labels that concern it."""

    def __init__(self, site: Site) -> None:
        super().__init__(site.state / "bridge.db", MIGRATIONS)
        self._layout = site.layout

    def add_windows(self, routed: Mapping[str, Sequence[tuple[Window, bool]]]) -> None:
        with self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            for node, windows in routed.items():
                for start in range(0, len(windows), MAX_BATCH):
                    self._enqueue(node, windows=list(windows[start : start + MAX_BATCH]))
                visits: defaultdict[tuple[int, int], int] = defaultdict(int)
                for window, _ in windows:
                    minute, into_ms = divmod(window.time_ms - WINDOW_MS // 2, MINUTE_MS)
                    visits[window.tag, minute] |= 1 << into_ms // 1000
                self.connection.executemany(
                    "INSERT INTO visits VALUES (?,?,?,?) "
                    "ON CONFLICT DO UPDATE SET seconds = seconds | excluded.seconds",
                    ((tag, minute, node, seconds) for (tag, minute), seconds in visits.items()),
                )
                self._send_labels(node, visits)

    def add_labels(self, labels: Iterable[Label]) -> int:
        """Returns how many of them cover windows that the bridge has already seen."""
        covering = 0
        with self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            for label in labels:
                self.connection.execute("INSERT OR REPLACE INTO labels VALUES (NULL,?,?,?,?,?,?)", label)
                query = "SELECT node, minute, seconds FROM visits WHERE tag = ? AND minute BETWEEN ? AND ?"
                found = self.connection.execute(
                    query, (label.tag, label.start_ms // MINUTE_MS, label.end_ms // MINUTE_MS)
                )
                nodes = {
                    node: {(label.tag, minute): seconds}
                    for node, minute, seconds in found
                    if _covers(label, minute, seconds)
                }
                covering += bool(nodes)
                for node, visit in nodes.items():
                    self._send_labels(node, visit)
        return covering

    def add_verdict(self, node: str, verdict: Verdict) -> None:
        with self.connection:
            self._enqueue(node, verdicts=[verdict])

    def ask_for_export(self, node: str, request: ExportRequest) -> None:
        with self.connection:
            self._enqueue(node, version=3, export=request)

    def erase(self, spans: Sequence[Span], nodes: Iterable[str]) -> list[str]:
        """From the spool at once, and from each node's store by a delivery. Returns those deliveries' ids."""
        places = [place for (place,) in self.connection.execute("SELECT place FROM outbox")]
        for place in places:
            self._erase_from_delivery(place, spans)
        with self.erasing():
            for span in spans:
                minutes = span.tag, span.start_ms // MINUTE_MS, span.end_ms // MINUTE_MS
                self.connection.execute(
                    "DELETE FROM visits WHERE tag = ? AND minute BETWEEN ? AND ?", minutes
                )
                self.connection.execute(f"DELETE FROM labels WHERE {personal.LABEL_IN_SPAN}", span)
                self.connection.execute(f"DELETE FROM events WHERE {personal.IN_SPAN}", span)
            return [self._enqueue(node, version=3, erasures=list(spans)) for node in nodes]

    def nodes_awaiting(self, delivery_ids: Iterable[str]) -> list[str]:
        query = "SELECT node FROM outbox WHERE id = ?"
        return sorted(node for each in delivery_ids for (node,) in self.connection.execute(query, (each,)))

    def records_of(self, span: Span) -> dict[str, list[Row]]:
        conditions = {"labels": personal.LABEL_IN_SPAN, "events": personal.IN_SPAN}
        return {
            table: list(rows_of(self.connection, f"SELECT * FROM {table} WHERE {condition}", *span))
            for table, condition in conditions.items()
        }

    def add_events(self, events: Iterable[WornEvent]) -> None:
        with self.connection:
            self.connection.executemany("INSERT OR IGNORE INTO events VALUES (?,?,?,?,?)", events)

    def strongest_event(self, task: str, tag: int, start_ms: int, end_ms: int) -> WornEvent | None:
        query = """SELECT * FROM events WHERE task = ? AND tag = ? AND time_ms BETWEEN ? AND ?
            ORDER BY strength DESC, time_ms"""
        row = self.connection.execute(query, (task, tag, start_ms, end_ms)).fetchone()
        return WornEvent(*row) if row else None

    def expire(self, keep_days: float, clock_ms: int, monotonic_s: float) -> None:
        """Forget who holds windows that the zones have let go."""
        now_ms = believed_time_ms(self.connection, keep_days, clock_ms, monotonic_s)
        with self.connection:
            self.connection.execute(
                "DELETE FROM visits WHERE minute < (SELECT min(max(minute), ?) FROM visits) - ?",
                (now_ms // MINUTE_MS, keep_days * 1440 + 2),
            )
            self.connection.execute(
                "DELETE FROM events WHERE time_ms < (SELECT min(max(time_ms), ?) FROM events) - ?",
                (now_ms, keep_days * DAY_MS),
            )

    def coverage(self) -> dict[str, tuple[int, int]]:
        """For each room, its labelled seconds and the number of walks they come from."""
        return {room: (walks.total(), len(walks)) for room, walks in self.labelled_seconds().items()}

    def labelled_seconds(self) -> dict[str, Counter[str]]:
        """By room and walk."""
        seconds: defaultdict[str, Counter[str]] = defaultdict(Counter)
        query = "SELECT room, walk, sum(end_ms - start_ms) / 1000 FROM labels GROUP BY room, walk"
        for name, walk, length_s in self.connection.execute(query):
            if room := self._layout.present_name(name):
                seconds[room][walk] += length_s
        return dict(seconds)

    def latest_labels(self, walk_prefix: str, most: int) -> list[Label]:
        query = """SELECT tag, start_ms, end_ms, room, walk, entered_ms FROM labels
            WHERE room != '' AND walk LIKE ? || '%' ORDER BY id DESC LIMIT ?"""
        return list(map(Label._make, self.connection.execute(query, (walk_prefix, most))))

    def walks(self) -> list[str]:
        query = "SELECT DISTINCT walk FROM labels WHERE room != ''"
        return [walk for (walk,) in self.connection.execute(query)]

    def waiting(self, node: str, most: int) -> list[Waiting]:
        """The oldest deliveries for `node`. Any that is damaged is taken out, so that it holds up no other."""
        query = """SELECT place, CAST(id AS BLOB), CAST(body AS BLOB), compressed FROM outbox
            WHERE node = ? ORDER BY place LIMIT ?"""
        found = []
        for place, delivery_id, stored, compressed in self.connection.execute(query, (node, most)).fetchall():
            if delivery := _unpacked(delivery_id or b"", stored or b"", compressed=compressed):
                found.append(delivery)
            else:
                self._set_aside(place, stored or b"")
        return found

    def remove(self, node: str, delivery_id: str) -> None:
        with self.connection:
            self.connection.execute("DELETE FROM outbox WHERE node = ? AND id = ?", (node, delivery_id))

    def backlog(self) -> dict[str, int]:
        return dict(self.connection.execute("SELECT node, count(*) FROM outbox GROUP BY node"))

    def megabytes_by_node(self) -> dict[str, float]:
        query = "SELECT node, sum(length(body)) / 1048576.0 FROM outbox GROUP BY node"
        return dict(self.connection.execute(query))

    def size_mb(self) -> float:
        query = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        return float(self.connection.execute(query).fetchone()[0]) / 2**20

    def _send_labels(self, node: str, visits: Mapping[tuple[int, int], int]) -> None:
        due: dict[int, Label] = {}
        for (tag, minute), seconds in visits.items():
            unsent = self.connection.execute(
                """SELECT * FROM labels WHERE tag = ? AND end_ms > ? AND start_ms < ?
                AND NOT EXISTS (SELECT 1 FROM labels_sent WHERE label = id AND node = ?)""",
                (tag, minute * MINUTE_MS, (minute + 1) * MINUTE_MS, node),
            )
            due |= {
                label_id: Label(*row) for label_id, *row in unsent if _covers(Label(*row), minute, seconds)
            }
        if due:
            self.connection.executemany(
                "INSERT INTO labels_sent VALUES (?,?)", ((label_id, node) for label_id in due)
            )
            self._enqueue(node, labels=list(due.values()))

    def _enqueue(self, node: str, **contents: Any) -> str:
        delivery = Delivery.model_construct(id=secrets.token_hex(12), **contents)
        self.connection.execute(
            "INSERT INTO outbox VALUES (NULL,?,?,?,1)", (delivery.id, node, _packed(delivery))
        )
        return delivery.id

    def _erase_from_delivery(self, place: int, spans: Sequence[Span]) -> None:
        query = "SELECT CAST(id AS BLOB), CAST(body AS BLOB), compressed FROM outbox WHERE place = ?"
        for delivery_id, stored, compressed in self.connection.execute(query, (place,)).fetchall():
            if waiting := _unpacked(delivery_id, stored, compressed=compressed):
                whole = Delivery.model_validate_json(waiting.body)
                if (rest := personal.without(spans, whole)) != whole:
                    with self.connection:
                        statement = "UPDATE outbox SET body = ?, compressed = 1 WHERE place = ?"
                        self.connection.execute(statement, (_packed(rest), place))

    def _set_aside(self, place: int, body: bytes) -> None:
        log.error("A delivery in the spool is damaged. It is kept aside, and the others carry on.")
        write_atomically(damaged_name(self.path.with_name("delivery")), body, mode=0o600)
        with self.connection:
            self.connection.execute("DELETE FROM outbox WHERE place = ?", (place,))


def _packed(delivery: Delivery) -> bytes:
    """Compression spares the disk most of the writing, and its checksum shows any damage."""
    return zlib.compress(delivery.model_dump_json().encode(), level=1)


def _unpacked(delivery_id: bytes, stored: bytes, *, compressed: bool) -> Waiting | None:
    """None if the row is damaged."""
    try:
        body = zlib.decompress(stored) if compressed else stored
        if not compressed:  # from format 2, which had no checksum
            Delivery.model_validate_json(body)
        is_its_own_id = b'"id":"%s"' % delivery_id in body[:100]
        return Waiting(delivery_id.decode(), body) if is_its_own_id else None
    except (zlib.error, ValueError):
        return None


def _covers(label: Label, minute: int, seconds: int) -> bool:
    first = max((label.start_ms - minute * MINUTE_MS) // 1000, 0)
    last = min((label.end_ms - 1 - minute * MINUTE_MS) // 1000, 59)
    return first <= last and bool(seconds >> first & (1 << last - first + 1) - 1)

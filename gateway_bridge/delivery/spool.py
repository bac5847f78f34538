"""The bridge's own database: deliveries that no node has stored yet, labels, and who has whose windows."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mibes.database import Database
from mibes.deliveries import MAX_BATCH, Delivery
from mibes.records import WINDOW_MS, Label, Verdict, Window
from mibes.site import Site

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
)


class Impact(NamedTuple):
    """Enough to find a missed fall again, and the node that has its motion."""

    tag: int
    time_ms: int
    node: str
    peak_g: float


class Spool(Database):
    """Labels may come before or after the windows they cover. `visits` remembers, as one bit a second,
    which node owns each tag's windows, so that either way a node gets just the labels that concern it."""

    def __init__(self, site: Site) -> None:
        super().__init__(site.state / "bridge.db", MIGRATIONS)
        self._layout = site.layout

    def add_windows(self, routed: Mapping[str, Sequence[tuple[Window, bool]]]) -> None:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            for node, windows in routed.items():
                for start in range(0, len(windows), MAX_BATCH):
                    self._enqueue(node, windows=list(windows[start : start + MAX_BATCH]))
                visits: defaultdict[tuple[int, int], int] = defaultdict(int)
                for window, own in windows:
                    if own or node in self._layout.door_nodes(window):
                        minute, into_ms = divmod(window.time_ms - WINDOW_MS // 2, MINUTE_MS)
                        visits[window.tag, minute] |= 1 << into_ms // 1000
                self._database.executemany(
                    "INSERT INTO visits VALUES (?,?,?,?) "
                    "ON CONFLICT DO UPDATE SET seconds = seconds | excluded.seconds",
                    ((tag, minute, node, seconds) for (tag, minute), seconds in visits.items()),
                )
                self._send_labels(node, visits)

    def add_labels(self, labels: Iterable[Label]) -> int:
        """Returns how many of them cover windows that the bridge has already seen."""
        covering = 0
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            for label in labels:
                self._database.execute("INSERT OR REPLACE INTO labels VALUES (NULL,?,?,?,?,?,?)", label)
                query = "SELECT node, minute, seconds FROM visits WHERE tag = ? AND minute BETWEEN ? AND ?"
                found = self._database.execute(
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
        with self._database:
            self._enqueue(node, verdicts=[verdict])

    def add_impacts(self, impacts: Iterable[Impact]) -> None:
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO impacts VALUES (?,?,?,?)", impacts)

    def strongest_impact(self, tag: int, start_ms: int, end_ms: int) -> Impact | None:
        query = (
            "SELECT * FROM impacts WHERE tag = ? AND time_ms BETWEEN ? AND ? ORDER BY peak_g DESC, time_ms"
        )
        row = self._database.execute(query, (tag, start_ms, end_ms)).fetchone()
        return row and Impact(*row)

    def expire(self, keep_days: float, now_ms: int) -> None:
        """Forget who holds windows that the zones have let go."""
        with self._database:
            self._database.execute(
                "DELETE FROM visits WHERE minute < (SELECT min(max(minute), ?) FROM visits) - ?",
                (now_ms // MINUTE_MS, keep_days * 1440 + 2),
            )
            self._database.execute(
                "DELETE FROM impacts WHERE time_ms < (SELECT min(max(time_ms), ?) FROM impacts) - ?",
                (now_ms, keep_days * 86_400_000),
            )

    def coverage(self) -> dict[str, tuple[int, int]]:
        """For each room, its labelled seconds and the number of walks they come from."""
        query = "SELECT room, sum(end_ms - start_ms) / 1000, count(DISTINCT walk) FROM labels GROUP BY room"
        return {room: (seconds, walks) for room, seconds, walks in self._database.execute(query)}

    def walks(self) -> list[str]:
        return [walk for (walk,) in self._database.execute("SELECT DISTINCT walk FROM labels")]

    def waiting(self, node: str, most: int) -> list[tuple[str, bytes]]:
        """The oldest deliveries for `node`: each one's id and body."""
        query = "SELECT id, body FROM outbox WHERE node = ? ORDER BY place LIMIT ?"
        return self._database.execute(query, (node, most)).fetchall()

    def remove(self, node: str, delivery_id: str) -> None:
        with self._database:
            self._database.execute("DELETE FROM outbox WHERE node = ? AND id = ?", (node, delivery_id))

    def backlog(self) -> dict[str, int]:
        return dict(self._database.execute("SELECT node, count(*) FROM outbox GROUP BY node"))

    def size_mb(self) -> float:
        query = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        return float(self._database.execute(query).fetchone()[0]) / 2**20

    def _send_labels(self, node: str, visits: Mapping[tuple[int, int], int]) -> None:
        due: dict[int, Label] = {}
        for (tag, minute), seconds in visits.items():
            unsent = self._database.execute(
                """SELECT * FROM labels WHERE tag = ? AND end_ms > ? AND start_ms < ?
                AND NOT EXISTS (SELECT 1 FROM labels_sent WHERE label = id AND node = ?)""",
                (tag, minute * MINUTE_MS, (minute + 1) * MINUTE_MS, node),
            )
            due |= {
                label_id: Label(*row) for label_id, *row in unsent if _covers(Label(*row), minute, seconds)
            }
        if due:
            self._database.executemany(
                "INSERT INTO labels_sent VALUES (?,?)", ((label_id, node) for label_id in due)
            )
            self._enqueue(node, labels=list(due.values()))

    def _enqueue(self, node: str, **contents: Any) -> None:
        delivery = Delivery.model_construct(id=secrets.token_hex(12), **contents)
        self._database.execute(
            "INSERT INTO outbox VALUES (NULL,?,?,?)", (delivery.id, node, delivery.model_dump_json().encode())
        )


def _covers(label: Label, minute: int, seconds: int) -> bool:
    first = max((label.start_ms - minute * MINUTE_MS) // 1000, 0)
    last = min((label.end_ms - 1 - minute * MINUTE_MS) // 1000, 59)
    return first <= last and bool(seconds >> first & (1 << last - first + 1) - 1)

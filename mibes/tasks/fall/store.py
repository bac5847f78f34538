"""The part of a zone's store that holds motion: a few seconds around each impact, and more after a doubtful one."""

import numpy as np
from numpy.typing import NDArray

from mibes.zone_store.store import WITHDRAWN, TaskTables

# A verdict on a missed fall names the bridge's strongest sample, which may be a neighbour of the node's.
MATCHING = """verdicts.task = 'fall' AND verdicts.tag = clips.tag
    AND verdicts.time_ms BETWEEN clips.time_ms - 499 AND clips.time_ms + 499"""


class Clips(TaskTables):
    task = "fall"
    migrations = (
        """
        CREATE TABLE IF NOT EXISTS clips (
            tag INTEGER NOT NULL, time_ms INTEGER NOT NULL, samples BLOB NOT NULL, PRIMARY KEY (tag, time_ms)
        )
        """,
    )

    def add(self, tag: int, time_ms: int, samples: NDArray[np.float64]) -> None:
        """`samples` have their times counted from the impact. Of two clips of one impact, the longer stays."""
        with self.database:
            self.database.execute(
                """INSERT INTO clips VALUES (?,?,?) ON CONFLICT DO UPDATE SET samples = excluded.samples
                WHERE length(excluded.samples) > length(samples)""",
                (tag, time_ms, samples.astype("<f4").tobytes()),
            )

    def judged(self) -> list[tuple[int, NDArray[np.float64], bool]]:
        """Each clip that has a verdict: its tag, its samples, and whether it was a fall."""
        query = f"""SELECT clips.tag, samples, real, max(entered_ms) FROM clips JOIN verdicts ON {MATCHING}
            GROUP BY clips.tag, clips.time_ms"""
        return [
            (tag, np.frombuffer(samples, "<f4").reshape(-1, 4).astype(np.float64), bool(real))
            for tag, samples, real, _ in self.database.execute(query)
            if real != WITHDRAWN
        ]

    def expire(self, keep_ms: float, now_ms: int) -> None:
        statement = f"""
            DELETE FROM clips WHERE rowid IN (
                SELECT rowid FROM clips WHERE time_ms < (SELECT min(max(time_ms), ?) FROM clips) - ?
                AND NOT EXISTS (SELECT 1 FROM verdicts WHERE {MATCHING} AND real != {WITHDRAWN})
            )"""
        with self.database:
            self.database.execute(statement, (now_ms, keep_ms))

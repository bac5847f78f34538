"""The part of a zone's store that holds motion: a few seconds around each impact, and staff's verdicts."""

import sqlite3
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mibes.core.records import Verdict

# A verdict on a missed fall names the bridge's strongest sample, which may be a neighbour of the node's.
MATCHING = "verdicts.tag = clips.tag AND verdicts.time_ms BETWEEN clips.time_ms - 499 AND clips.time_ms + 499"
WITHDRAWN = -1  # in the `fall` column


class Clips:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, tag: int, time_ms: int, samples: NDArray[np.float64]) -> None:
        """`samples` have their times counted from the impact. Of two clips of one impact, the longer stays."""
        with self._database:
            self._database.execute(
                """INSERT INTO clips VALUES (?,?,?) ON CONFLICT DO UPDATE SET samples = excluded.samples
                WHERE length(excluded.samples) > length(samples)""",
                (tag, time_ms, samples.astype("<f4").tobytes()),
            )

    def judge(self, verdicts: Iterable[Verdict]) -> None:
        self._database.executemany(
            f"""INSERT INTO verdicts VALUES (?,?,coalesce(?, {WITHDRAWN}),?) ON CONFLICT DO UPDATE
            SET fall = excluded.fall, entered_ms = excluded.entered_ms WHERE excluded.entered_ms > entered_ms""",
            verdicts,
        )

    def judged(self) -> list[tuple[int, NDArray[np.float64], bool]]:
        """Each clip that has a verdict: its tag, its samples, and whether it was a fall."""
        query = f"""SELECT clips.tag, samples, fall, max(entered_ms) FROM clips JOIN verdicts ON {MATCHING}
            GROUP BY clips.tag, clips.time_ms"""
        return [
            (tag, np.frombuffer(samples, "<f4").reshape(-1, 4).astype(np.float64), bool(fall))
            for tag, samples, fall, _ in self._database.execute(query)
            if fall != WITHDRAWN
        ]

    def expire(self, keep_days: float, now_ms: int) -> None:
        with self._database:
            self._database.execute(
                f"""DELETE FROM clips WHERE rowid IN (
                    SELECT rowid FROM clips WHERE time_ms < (SELECT min(max(time_ms), ?) FROM clips) - ?
                    AND NOT EXISTS (SELECT 1 FROM verdicts WHERE {MATCHING} AND fall != {WITHDRAWN})
                )""",
                (now_ms, keep_days * 86_400_000),
            )

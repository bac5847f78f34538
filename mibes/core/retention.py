"""The time by which old records expire. It does not follow the wall clock when that jumps ahead.

A clock that is a month fast would make every record look old. So a database remembers the last time that it
believed, and advances it by the monotonic clock. A jump is believed only once it has lasted for the whole
retention period, by when everything from before the jump has expired anyway. A machine that was switched off
looks the same, so it keeps its records for up to one period longer.
"""

import sqlite3

from mibes.core.pacing import Every
from mibes.core.times import DAY_MS

FIRST_SWEEP_S = 60.0
SWEEP_S = 600.0
TOLERANCE_MS = 600_000  # a step this small is a correction, and is believed at once
LONGEST_STEP_S = 3600.0  # the monotonic clocks of two boots cannot be compared


def retention_table(newest_record_query: str) -> str:
    """A migration. A file that has records starts from the newest, and a new file from the present."""
    return f"""
    CREATE TABLE retention (
        id INTEGER PRIMARY KEY, believed_ms INTEGER NOT NULL, monotonic_s REAL, doubted_s REAL NOT NULL
    );
    INSERT INTO retention VALUES (1, coalesce(({newest_record_query}), 1000 * strftime('%s')), NULL, 0)
    """


def sweeps() -> Every:
    return Every(SWEEP_S, first_after_s=FIRST_SWEEP_S)


def believed_time_ms(
    database: sqlite3.Connection, keep_days: float, clock_ms: int, monotonic_s: float
) -> int:
    with database:
        database.execute("BEGIN IMMEDIATE")
        query = "SELECT believed_ms, monotonic_s, doubted_s FROM retention"
        believed_ms, last_monotonic_s, doubted_s = database.execute(query).fetchone()
        elapsed_s = 0.0
        if last_monotonic_s is not None:
            elapsed_s = min(max(monotonic_s - last_monotonic_s, 0.0), LONGEST_STEP_S)
        believed_ms += round(1000 * elapsed_s)
        doubted_s += elapsed_s

        agrees = clock_ms <= believed_ms + TOLERANCE_MS
        has_lasted = 1000 * doubted_s >= keep_days * DAY_MS
        if agrees or has_lasted:
            believed_ms = clock_ms
            doubted_s = 0.0
        database.execute("REPLACE INTO retention VALUES (1,?,?,?)", (believed_ms, monotonic_s, doubted_s))
    return int(believed_ms)

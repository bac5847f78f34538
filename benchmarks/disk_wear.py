"""What 30 tags make the bridge write in a day, with its four zones' stores on the same disk.

Each tag is heard by 8 of 12 anchors, and changes zone every few minutes. The stores are first filled with an hour,
which is also what they keep, so that expiry is part of the figure. The baseline is the last release.

Usage: python benchmarks/disk_wear.py [MINUTES]. The default, 12, includes a sweep of old records.
"""

import random
import sqlite3
import sys
import time
from contextlib import closing

import psutil
from rigs.bridges import ANCHORS, RunningBridge, running_bridge
from rigs.common import finish, target

from mibes.core.records import Reading, Window, summarise
from mibes.wire.gateway_row import format_row
from mibes.wire.signatures import with_checksum
from mibes_lab.replay.live_ward import device_row

TAGS = 30
HEARD_BY = 8
SETTLING_S = 75  # until the filling, and the first sweep, have been written


def windows_at(second: int, time_ms: int, rng: random.Random) -> list[Window]:
    names = list(ANCHORS)
    windows = []
    for tag in range(TAGS):
        nearest = (tag + (second + 7 * tag) // 90) % len(names)
        heard = summarise(
            Reading(
                names[(nearest + step) % len(names)],
                round(rng.gauss(-58 - 5 * step, 1.5), 1),
                rng.randint(1, 4),
            )
            for step in range(HEARD_BY)
        )
        anchor, rssi_dbm, _ = heard[0]
        windows.append(Window(time_ms, tag, ANCHORS[anchor], anchor, rssi_dbm, 0, 0, heard))
    return windows


def live_second(second: int, rng: random.Random) -> bytes:
    uptime_ms = 1000 * second
    lines = [device_row(window) for window in windows_at(second, uptime_ms, rng)]
    lines.append(with_checksum(f"#MG1,{uptime_ms},0,0"))
    lines += [with_checksum(f"#MH1,{anchor},{second},0") for anchor in ANCHORS]
    return b"".join(lines)


def bytes_written(bridge: RunningBridge, *, is_first: bool) -> int:
    """SQLite copies its logs into its files only now and then, so that is done here, at both ends of the span."""
    before = psutil.Process().io_counters().write_bytes
    for path in bridge.site.state.rglob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA wal_checkpoint")
    copied = 0 if is_first else psutil.Process().io_counters().write_bytes - before
    return psutil.Process(bridge.pid).io_counters().write_bytes + copied


if __name__ == "__main__":
    measured_s = round(60 * float(sys.argv[1])) if sys.argv[1:] else 720
    rng = random.Random(0)
    settings = {"retention_days": 1 / 24}
    with (
        running_bridge(released=True, settings=settings) as old,
        running_bridge(released=False, settings=settings) as new,
    ):
        hour_ago_ms = (int(time.time()) - 3600) * 1000
        for second in range(3600):
            rows = "".join(map(format_row, windows_at(second, hour_ago_ms + 1000 * second, rng))).encode()
            for bridge in (old, new):
                bridge.port.send(rows)
        began_s = time.monotonic()
        written = []
        for second in range(SETTLING_S + measured_s + 1):
            time.sleep(max(began_s + second - time.monotonic(), 0))
            if second in (SETTLING_S, SETTLING_S + measured_s):
                written.append([bytes_written(bridge, is_first=not written) for bridge in (old, new)])
            rows = live_second(second, rng)
            for bridge in (old, new):
                bridge.port.send(rows)
    old_gb, new_gb = (
        (after - before) / 1e9 * 86400 / measured_s for before, after in zip(*written, strict=True)
    )
    print(f"The last release writes {old_gb:.1f} GB a day.")
    target("GB a day", new_gb, at_most=2)
    target("As a share of the last release's", new_gb / old_gb, at_most=2 / 30)
    finish()

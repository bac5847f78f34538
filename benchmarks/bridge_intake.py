"""Rows through a pseudo-terminal into the bridge and its zone stores, beside a line-by-line logger."""

import csv
import random
import sqlite3
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil
import serial
from rigs.bridges import bench_site
from rigs.common import finish, target

from mibes.core.records import Reading, Window, summarise
from mibes.wire.gateway_row import format_row
from mibes_cli.processes import Child, Children
from mibes_lab.replay.ports import PseudoPort

TAGS = 200


def rows(count: int) -> bytes:
    """Every tag reports each second from three anchors, and changes zone about once a minute."""
    rng, start_ms, lines = random.Random(0), int(time.time()) * 1000, []
    for number in range(count):
        second, tag = divmod(number, TAGS)
        near = "ABC"[(second + tag * 7) // 60 % 3]
        heard = summarise(Reading(f"ANCHOR_{x}", rng.randint(-70, -60) - 20 * (x != near), 5) for x in "ABC")
        window = Window(start_ms + second * 1000, tag, f"Zone_{near}", *heard[0][:2], 0, 0, heard)
        lines.append(format_row(window))
    return "".join(lines).encode()


def own_rows(store: Path) -> int:
    try:
        with closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as database:
            return int(database.execute("SELECT total(own) FROM minutes").fetchone()[0])
    except sqlite3.OperationalError:
        return 0


def bridge(count: int) -> tuple[float, float]:
    """Seconds until every row is in a zone's store, and the peak of resident megabytes."""
    data, peak = rows(count), [0]
    with tempfile.TemporaryDirectory() as folder, PseudoPort() as port, Children() as children:
        site = bench_site(Path(folder))
        children.append(
            Child("mibes", "bridge", "--site", folder, "--serial", port.path, log=site.root / "log")
        )
        process = psutil.Process(children[0].pid)
        port.wait_for_reader()
        started_s = time.monotonic()
        for start in range(0, len(data), 65536):
            port.send(data[start : start + 65536])
            peak.append(process.memory_info().rss)

        def stored() -> bool:
            peak.append(process.memory_info().rss)
            return sum(own_rows(site.store(node)) for node in site.layout.nodes) == count

        children.wait_until(stored, "the rows to be stored")
        return time.monotonic() - started_s, max(peak) / 1e6


def bare_logger(count: int) -> float:
    data = rows(count)
    with PseudoPort() as port, serial.Serial(port.path) as device, tempfile.TemporaryFile("w") as file:
        started_s = time.monotonic()
        threading.Thread(target=port.send, args=(data,)).start()
        for _ in range(count):
            csv.writer(file).writerow(device.readline().decode().strip().split(","))
        return time.monotonic() - started_s


if __name__ == "__main__":
    baseline = 20_000 / bare_logger(20_000)
    (short_s, _), (long_s, megabytes) = bridge(30_000), bridge(300_000)
    print(f"A pyserial readline-to-CSV logger: {baseline:.0f} rows a second")
    print(f"The bridge is {300_000 / long_s / baseline:.1f} times as fast")
    target("Rows a second", 300_000 / long_s, at_least=5000)
    target("Peak MB", megabytes, at_most=150)
    target("Time for ten times the rows, as a multiple", long_s / short_s, at_most=11)
    finish()

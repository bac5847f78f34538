"""Replay 24 hours into the real bridge, keeping 2 hours: memory late in the day against early in it.

Usage: python benchmarks/bridge_day.py [TAGS]. The default, 20, takes 13 minutes, as it waits for a sweep.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

import psutil
from rigs.bridges import bench_site
from rigs.common import finish, target

from gateway_bridge.alarms.recall import recall
from gateway_bridge.delivery.label_import import import_labels
from mibes.core.records import Label
from mibes.core.retention import SWEEP_S
from mibes.core.zone_routing import CONTEXT_MS
from mibes.zone_store.store import ZoneStore
from mibes.zone_store.windows import MINUTE_MS
from mibes_cli.processes import Child, Children
from mibes_lab.replay.ports import PseudoPort


def hour_of_rows(start_ms: int, hour: int, tags: int) -> bytes:
    """Each tag changes zone every minute, and one presses its button each hour."""
    rng, lines = random.Random(hour), []
    for second in range(3600 * hour, 3600 * hour + 3600):
        for tag in range(tags):
            near, far = ("ABC"[(second // 60 + tag + step) % 3] for step in (0, 1))
            rssi, status = rng.randint(-70, -60), int(tag == hour % tags and second % 3600 < 30)
            heard = f"ANCHOR_{near}:{rssi}:4|ANCHOR_{far}:{rssi - 20}:3"
            lines.append(
                f"{start_ms + 1000 * second},{tag},Zone_{near},ANCHOR_{near},{rssi},{hour},{status},{heard}\n"
            )
    return "".join(lines).encode()


if __name__ == "__main__":
    tags, start_ms, megabytes = (
        int(sys.argv[1]) if sys.argv[1:] else 20,
        (int(time.time()) - 86400) * 1000,
        [],
    )
    with tempfile.TemporaryDirectory() as folder, PseudoPort() as port, Children() as children:
        site = bench_site(Path(folder), retention_days=2 / 24)
        import_labels(site, [Label(0, start_ms + 100_000, start_ms + 700_000, "Lounge", "walk")])
        children.append(
            Child("mibes", "bridge", "--site", folder, "--serial", port.path, log=site.root / "log")
        )
        port.wait_for_reader()
        for hour in range(24):
            port.send(hour_of_rows(start_ms, hour, tags))
            megabytes.append(psutil.Process(children[0].pid).memory_info().rss / 1e6)
        time.sleep(SWEEP_S + 15)
        windows = []
        for node in site.layout.nodes:
            with ZoneStore(site.store(node)) as store:
                windows += store.windows.own()
        presses = sum(alarm.presses for alarm in recall(site).open_alarms if alarm.kind == "button")
    old = [window for window in windows if window.time_ms < start_ms + 21.9 * 3_600_000]
    # A store keeps or deletes a tag's whole minute, and keeps the lead-up to a label too.
    labelled_ms = range(start_ms + 100_000, start_ms + 700_000)
    label_minutes = range(
        (labelled_ms.start - CONTEXT_MS) // MINUTE_MS, (labelled_ms.stop + 1000) // MINUTE_MS + 1
    )
    kept_minutes = {(0, minute) for minute in label_minutes}
    kept_minutes |= {(window.tag, window.time_ms // MINUTE_MS) for window in old if window.status}
    routine = [window for window in old if (window.tag, window.time_ms // MINUTE_MS) not in kept_minutes]
    labelled = [window for window in old if window.tag == 0 and window.time_ms in labelled_ms]
    print(
        f"Memory: {max(megabytes[:6]):.0f} MB in the first 6 hours, {max(megabytes[-6:]):.0f} MB in the last"
    )
    target("Ratio", max(megabytes[-6:]) / max(megabytes[:6]), at_most=1.1)
    target("Old routine windows left", len(routine), at_most=0)
    target("Labelled windows kept, of 600", len(labelled), at_least=600)
    target("Windows under an alarm kept, of 720", sum(window.status for window in windows), at_least=720)
    target("Presses kept, of 24", presses, at_least=24)
    finish()

"""Live rounds with 3 and 9 nodes, and a node's memory in the largest building that a site may have."""

import tempfile
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from rigs.common import finish, target

from mibes.core.layout import MAX_ANCHORS, MAX_ROOMS, Anchor, Layout
from mibes.core.records import Label, Reading, Window, summarise
from mibes.core.walks import Recording, Walk
from mibes_cli.demo.local_ward import local_ward
from mibes_cli.flower.train_on_site import train_live
from mibes_cli.processes import in_background

WALKS = 4
HEARD_BY = 10  # anchors


def building(anchor_count: int, room_count: int, zone_count: int, stay_s: int) -> Recording:
    """Rooms along one long corridor, and walks that stay in each."""
    rng = np.random.default_rng(0)
    rooms = [f"Room {number:03}" for number in range(room_count)]
    homes = np.arange(anchor_count) * room_count // anchor_count
    anchors = [
        Anchor(name=f"A{place:02}", node=f"Zone_{place * zone_count // anchor_count}", room=rooms[home])
        for place, home in enumerate(homes)
    ]

    def window(tag: int, second: int) -> Window:
        levels_dbm = -50 - 12 * np.log1p(np.abs(homes - second // stay_s)) + rng.normal(0, 3, anchor_count)
        nearest = np.argsort(-levels_dbm)[:HEARD_BY]
        heard = summarise(Reading(anchors[place].name, round(levels_dbm[place]), 3) for place in nearest)
        best = anchors[nearest[0]]
        return Window(1000 * (second + 1), tag, best.node, best.name, heard[0].rssi_dbm, None, 0, heard)

    walks = []
    for tag in range(1, WALKS + 1):
        name = f"walk-{tag}"
        labels = [
            Label(tag, 1000 * stay_s * place, 1000 * stay_s * (place + 1), room, name)
            for place, room in enumerate(rooms)
        ]
        walks.append(Walk(name, [window(tag, second) for second in range(stay_s * room_count)], labels))
    return Recording(Layout(anchors=tuple(anchors), rooms=tuple(rooms)), walks, simulated=True)


def memory_of(processes: list[psutil.Process]) -> int:
    """Each page counts once: a file's however many processes map it, and a forked task's only if they are its own."""
    of_files: Counter[str] = Counter()
    others = 0
    for process in processes:
        is_forked = "flwr-clientapp" in " ".join(process.cmdline())
        for mapping in process.memory_maps():
            of_files[mapping.path] = max(of_files[mapping.path], mapping.rss - mapping.anonymous)
            others += min(mapping.anonymous, mapping.private_dirty) if is_forked else mapping.anonymous
    return of_files.total() + others


def watch_memory(role: psutil.Process, node: str, samples: list[int], stop: threading.Event) -> None:
    """A node is `mibes node`, the executor, its own SuperNode and its own task."""
    while not stop.wait(0.1):
        with suppress(psutil.Error):
            own = [
                process for process in role.children(recursive=True) if node in " ".join(process.cmdline())
            ]
            samples.append(memory_of([role, *own]))


def live(recording: Recording, *, weigh: bool = False) -> tuple[float, float]:
    """Seconds a round, and the first node's peak MB if it is weighed."""
    samples = [0]
    with tempfile.TemporaryDirectory() as out, local_ward(recording, Path(out)) as (site, _, children):
        role = psutil.Process(children[-1].pid)
        job = (watch_memory, role, site.layout.nodes[0], samples) if weigh else (threading.Event.wait,)
        with in_background(*job):
            run = train_live(site, "room", Path(out), {}, [], lambda _: children.check())
        if any(len(done.nodes) != len(site.layout.nodes) for done in run.rounds):
            raise SystemExit("A node missed a round, so the times mean nothing.")
    return median(done.seconds for done in run.rounds), max(samples) / 1e6


if __name__ == "__main__":
    three_s, _ = live(building(9, 36, zone_count=3, stay_s=20))
    nine_s, _ = live(building(9, 36, zone_count=9, stay_s=20))
    print(f"A live round on this one machine: {three_s:.1f} s with 3 nodes, {nine_s:.1f} s with 9")
    target("Round time, 9 nodes against 3", nine_s / three_s, at_most=3.3)
    _, peak_mb = live(building(MAX_ANCHORS, MAX_ROOMS, zone_count=3, stay_s=15), weigh=True)
    target(f"Peak MB of a node, with {MAX_ANCHORS} anchors and {MAX_ROOMS} rooms", peak_mb, at_most=700)
    finish()

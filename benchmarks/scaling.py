"""Live rounds with 3 and 9 nodes, and aggregation with 10, 100 and 1,000 in this process."""

import tempfile
import threading
import time
import tracemalloc
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from common import finish, target
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from mibes.core.layout import Anchor, Layout
from mibes.core.records import Reading, summarise
from mibes.core.walks import Recording, Walk
from mibes.learning.settings import Settings
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks
from mibes_cli.demo.local_ward import local_ward
from mibes_cli.flower.train_on_site import train_live
from mibes_cli.processes import in_background
from mibes_lab.federation.grid import InProcessGrid
from strategies.strategy import ZonedStrategy

PARAMETERS = 44_801  # the paper's MLP


def tripled(recording: Recording) -> Recording:
    """Three anchors, each its own zone, wherever there was one."""
    rng, walks = np.random.default_rng(0), []
    for walk in recording.walks:
        windows = []
        for window in walk.windows:
            heard = summarise(
                Reading(f"{a}{n}", dbm + rng.normal(0, 2), p) for a, dbm, p in window.readings for n in "123"
            )
            windows.append(window._replace(zone=heard[0].anchor, anchor=heard[0].anchor, readings=heard))
        walks.append(Walk(walk.name, windows, walk.labels))
    anchors = (
        Anchor(name=a.name + n, node=a.name + n, room=a.room) for a in recording.layout.anchors for n in "123"
    )
    return Recording(Layout(anchors=tuple(anchors), rooms=recording.layout.rooms), walks, simulated=True)


def watch_memory(role: psutil.Process, peaks: Counter[int], stop: threading.Event) -> None:
    """A node is the `mibes node` process, its SuperNode and all below that. Shared pages count each time."""
    while not stop.wait(0.2):
        for supernode in role.children():
            with suppress(psutil.Error):
                total = sum(
                    p.memory_info().rss for p in (role, supernode, *supernode.children(recursive=True))
                )
                peaks[supernode.pid] = max(peaks[supernode.pid], total)


def live(recording: Recording) -> tuple[float, float]:
    peaks: Counter[int] = Counter()
    with tempfile.TemporaryDirectory() as out, local_ward(recording, Path(out)) as (site, _, children):
        with in_background(watch_memory, psutil.Process(children[-1].pid), peaks):
            run = train_live(site, "room", Path(out), {"rounds": 3}, ["walk-6"], lambda _: children.check())
        if any(len(done.nodes) != len(site.layout.nodes) for done in run.rounds):
            raise SystemExit("A node missed a round, so the times mean nothing.")
    return median(done.seconds for done in run.rounds), max(peaks.values()) / 1e6


def aggregation(count: int) -> tuple[float, float]:
    """Seconds and peak bytes to screen, bound and merge one round's replies."""
    app, rng, names = ClientApp(), np.random.default_rng(0), [f"Z{n // 5}.{n}" for n in range(count)]

    @app.train()
    def train(message: Message, _: Context) -> Message:
        content = {
            "model": ArrayRecord({"weights": Array(rng.standard_normal(PARAMETERS, np.float32))}),
            "scores": ArrayRecord({"model": Array(np.ones(4)), "rule": Array(np.ones(4))}),
            "metrics": MetricRecord({"num-examples": 100, "num-severe": int(rng.integers(50)), "loss": 1.0}),
        }
        return Message(RecordDict(content), reply_to=message)

    grid, strategy = InProcessGrid(app, {name: {} for name in names}), ZonedStrategy(Settings(), names, 4)
    model = ArrayRecord({"weights": Array(np.zeros(PARAMETERS, np.float32))})
    replies = list(grid.send_and_receive(strategy.configure_train(1, model, ConfigRecord(), grid)))
    times_s = []
    for _ in range(5):
        started_s = time.perf_counter()
        strategy.aggregate_train(1, replies)
        times_s.append(time.perf_counter() - started_s)
    tracemalloc.start()
    strategy.aggregate_train(1, replies)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times_s), peak


if __name__ == "__main__":
    costs = {count: aggregation(count) for count in (10, 100, 1000)}
    for count, (seconds, peak) in costs.items():
        print(f"Aggregating {count} nodes: {1000 * seconds:.1f} ms, {peak / 1e6:.1f} MB")
    for place, name in enumerate(("Time", "ServerState")):
        target(
            f"{name} for each node, at 1,000 against 10",
            costs[1000][place] / costs[10][place] / 100,
            at_most=1.2,
        )
    three = as_recording(simulate_walks(42))
    (three_s, three_mb), (nine_s, nine_mb) = live(three), live(tripled(three))
    print(f"A live round on this one machine: {three_s:.1f} s with 3 nodes, {nine_s:.1f} s with 9")
    target("Round time, 9 nodes against 3", nine_s / three_s, at_most=3.3)
    target(f"Peak MB a node ({three_mb:.0f} with 3 nodes)", max(three_mb, nine_mb), at_most=700)
    finish()

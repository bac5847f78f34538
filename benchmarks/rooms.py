"""Leave one walk out on real recordings: the defaults beside the rule and a pooled forest.

Usage: python benchmarks/rooms.py ROOMS, a folder with sphere-a, sphere-b, flat and sphere-dead-anchor.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from common import finish, target
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.tasks.radio import tracks
from mibes_lab.federation.baselines import held_out_examples, logits_of, run_in_process
from mibes_lab.federation.workers import cores, worker_pool

TARGETS = {"sphere-a": 95.6, "sphere-b": 94.0, "flat": 89.0}
task = get_task("room")


def forest_inputs(examples: Examples) -> NDArray[np.float32]:
    """Mean RSSI and packet count for each anchor over the last 1, 3 and 10 s."""
    past = tracks.history(examples.source, examples.index, 10).swapaxes(0, 1)
    packets = past[:, :, tracks.PACKETS].cumsum(axis=1)[:, [0, 2, 9]]
    totals = (past[:, :, tracks.PACKETS] * past[:, :, tracks.RSSI]).cumsum(axis=1)[:, [0, 2, 9]]
    means = np.divide(totals, packets, out=np.full_like(totals, -110), where=packets > 0)
    return np.hstack([means, packets]).reshape(len(past), -1)


def fold(folder: Path, walk: str) -> dict[str, Any]:
    dataset = task.read([folder])
    plan = Plan("room", dataset.layout, make_settings("room", {}), hold_out=(walk,))
    test, tallies = held_out_examples(dataset, plan), {}
    tallies["default"] = task.scoring.tally(test, logits_of(run_in_process(dataset.nodes, plan), test), plan)
    everything = task.examples(dataset.whole, plan)
    training = everything.select(everything.trainable & (everything.group != walk))
    forest = RandomForestClassifier(random_state=0).fit(forest_inputs(training), training.label)
    votes = np.eye(len(plan.layout.rooms), dtype=np.float32)[forest.predict(forest_inputs(test))]
    return tallies | {
        "forest": task.scoring.tally(test, 99 * votes, plan),
        "rule": task.scoring.tally(test, None, plan),
    }


def dead_anchor(rooms: Path) -> dict[str, float]:
    both = task.read([rooms / "sphere-a", rooms / "sphere-dead-anchor"])
    plan = Plan("room", both.layout, make_settings("room", {}), hold_out=(both.groups[-1],))
    test = held_out_examples(both, plan)
    tallies = (
        task.scoring.tally(test, logits_of(run_in_process(both.nodes, plan), test), plan),
        task.scoring.tally(test, None, plan),
    )
    return {
        name: 100 * task.scoring.metrics(tally, plan)["accuracy"]
        for name, tally in zip(("model", "rule"), tallies, strict=True)
    }


if __name__ == "__main__":
    rooms = Path(sys.argv[1])
    with worker_pool(cores()) as pool:
        for name, accuracy in TARGETS.items():
            dataset = task.read([rooms / name])
            plan = Plan("room", dataset.layout, make_settings("room", {}))
            folds = list(pool.map(fold, [rooms / name] * len(dataset.groups), dataset.groups))
            for method in folds[0]:
                scores, last = (
                    task.scoring.metrics(sum(f[method] for f in folds), plan),
                    task.scoring.metrics(folds[-1][method], plan),
                )
                changes = scores["changes_per_hour"] / scores["true_changes_per_hour"]
                print(f"{name}, {method}: {scores['accuracy']:.1%}, last walk {last['accuracy']:.1%}")
                if method == "default":
                    target("  Accuracy, %", 100 * scores["accuracy"], at_least=accuracy)
                    target("  Changes of answer for each true change", changes, at_most=1.5)
    scores = dead_anchor(rooms)
    target(f"One anchor dead, where the rule gets {scores['rule']:.1f}, %", scores["model"], at_least=75)
    finish()

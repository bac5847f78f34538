"""Leave one walk out on every recording: the defaults beside pooled, local, a pooled forest and the rule.

Usage: python benchmarks/rooms.py ROOMS [RECORDING ...], where ROOMS is the folder of the recordings below.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rigs.common import finish, target
from sklearn.ensemble import RandomForestClassifier

from mibes.core.layout import Anchor, Layout
from mibes.core.records import Reading
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.task import Dataset
from mibes.tasks.radio import tracks
from mibes.tasks.room.dataset import history
from mibes.tasks.room.scoring import NO_ROOM, answers
from mibes_lab.federation import baselines
from mibes_lab.federation.workers import cores, worker_pool

RECORDINGS = ("sphere-a", "sphere-b", "flat", "office", "care-home", "simulated-home", "mall-b1", "mall-f1")
ALL_WALKS = {"sphere-a": 96.3, "sphere-b": 94.7, "flat": 91.8}
LAST_WALK = {"simulated-home": 86, "mall-b1": 67, "mall-f1": 79}
TIMED = ("sphere-a", "flat")
task = get_task("room")


def read(*folders: Path) -> Dataset[Any]:
    return task.read(folders)


def plan_without(dataset: Dataset[Any], walk: str) -> Plan[Any]:
    return Plan("room", dataset.layout, make_settings("room", {}), hold_out=(walk,))


def forest_inputs(examples: Examples) -> NDArray[np.float32]:
    """Mean RSSI and packet count for each anchor over the last 1, 3 and 10 s."""
    past = history(examples, 10).swapaxes(0, 1)
    packets = past[:, :, tracks.PACKETS].cumsum(axis=1)[:, [0, 2, 9]]
    totals = (past[:, :, tracks.PACKETS] * past[:, :, tracks.RSSI]).cumsum(axis=1)[:, [0, 2, 9]]
    means = np.divide(totals, packets, out=np.full_like(totals, -110), where=packets > 0)
    return np.hstack([means, packets]).reshape(len(past), -1)


def forest_answers(training: Examples, test: Examples) -> NDArray[np.float32]:
    forest = RandomForestClassifier(random_state=0).fit(forest_inputs(training), training.label)
    return np.column_stack([forest.predict(forest_inputs(test)), np.full(len(test), NO_ROOM)])


def presses(test: Examples, logits: NDArray[np.float32], plan: Plan[Any]) -> NDArray[np.int64]:
    """For a press in each labelled second, which gets the answer of the second before: all, right, and either."""
    room, runner_up = (answer[:-1] for answer in answers(test, logits, plan))
    truth = test.label[1:]
    counts = (truth != UNLABELLED) & (np.diff(test.index) == 1)
    return np.array(
        [counts, counts & (room == truth), counts & ((room == truth) | (runner_up == truth))]
    ).sum(axis=1)


def fold(folder: Path, walk: str) -> dict[str, Any]:
    dataset = read(folder)
    plan = plan_without(dataset, walk)
    test = baselines.held_out_examples(dataset, plan)
    whole = task.examples(dataset.whole, plan)
    training = whole.select(task.divide(whole, plan).usable)
    shares = baselines.natural_shares(training, plan)
    no_rounds = plan.with_settings(rounds=1, learning_rate=1e-12)
    logits = {
        "federated": baselines.logits_of(baselines.run_in_process(dataset.nodes, plan), test),
        "start": baselines.logits_of(baselines.run_in_process(dataset.nodes, no_rounds), test),
        "pooled": baselines.pooled_logits(training, test, plan, len(shares)),
        "local": baselines.local_logits(shares, test, plan),
        "forest": forest_answers(training, test),
        "rule": None,
    }
    tallies = {method: task.scoring.tally(test, found, plan) for method, found in logits.items()}
    return {"tallies": tallies, "presses": presses(test, logits["federated"], plan)}


def report(name: str, folds: list[dict[str, Any]], plan: Plan[Any]) -> None:
    methods = folds[0]["tallies"]
    overall = {m: task.scoring.metrics(sum(each["tallies"][m] for each in folds), plan) for m in methods}
    last = {m: task.scoring.metrics(tally, plan) for m, tally in folds[-1]["tallies"].items()}
    print(f"{name}, {len(folds)} walks")
    for title, scores in (("all walks", overall), ("last walk", last)):
        print(f"  {title}:", ", ".join(f"{method} {scores[method]['accuracy']:.1%}" for method in methods))
    pressed, right, either = sum(each["presses"] for each in folds)
    ours = overall["federated"]
    changes = ours["changes_per_hour"] / ours["true_changes_per_hour"]
    print(f"  at a press: {right / pressed:.1%}, or the runner-up {either / pressed:.1%}")
    print(f"  delay {ours.get('delay_s', np.nan):.1f} s, changes {changes:.2f} times the truth's")

    best = max(overall[method]["accuracy"] for method in ("pooled", "local", "forest"))
    target(f"  {name}, points behind the best baseline", 100 * (best - ours["accuracy"]), at_most=1)
    if name in ALL_WALKS:
        target(f"  {name}, all walks", 100 * ours["accuracy"], at_least=ALL_WALKS[name])
    if name in LAST_WALK:
        target(f"  {name}, last walk", 100 * last["federated"]["accuracy"], at_least=LAST_WALK[name])
    if name in TIMED:
        target(f"  {name}, delay in s", ours["delay_s"], at_most=3)
        target(f"  {name}, changes for each true one", changes, at_most=1.5)


def changed_anchors(folder: Path) -> None:
    """One model of the whole home, on the last walk, in a building that has changed since."""
    dataset = read(folder)
    layout = dataset.layout
    state = baselines.run_in_process(dataset.nodes, plan_without(dataset, dataset.groups[-1]))

    def accuracy(anchors: tuple[Anchor, ...], walked: Dataset[Any] = dataset) -> float:
        plan = replace(state.plan, layout=layout.adapted(Layout(anchors=anchors, rooms=layout.rooms), 0))
        test = baselines.held_out_examples(walked, plan)
        tally = task.scoring.tally(test, baselines.logits_of(replace(state, plan=plan), test), plan)
        return 100 * task.scoring.metrics(tally, plan)["accuracy"]

    before = accuracy(layout.anchors)
    losses = [before - accuracy(tuple(a for a in layout.anchors if a != gone)) for gone in layout.anchors]
    print("Points lost without each anchor:", *(f"{loss:.1f}" for loss in losses))
    target("  on average", float(np.mean(losses)), at_most=5)
    target("  at the worst", max(losses), at_most=5)

    def also_heard(stretch: Any) -> Any:
        windows = [
            (w._replace(readings=(Reading("new", -60, 5), *w.readings)), own) for w, own in stretch.windows
        ]
        return replace(stretch, windows=windows)

    with_new = replace(dataset, whole=list(map(also_heard, dataset.whole)))
    after = accuracy((*layout.anchors, Anchor(name="new", node="new")), with_new)
    target("Points lost with a 13th anchor", before - after, at_most=0)


def dead_anchor(rooms: Path) -> None:
    both = read(rooms / "sphere-a", rooms / "sphere-dead-anchor")
    plan = plan_without(both, both.groups[-1])
    test = baselines.held_out_examples(both, plan)
    ours, rule = (
        100 * task.scoring.metrics(task.scoring.tally(test, logits, plan), plan)["accuracy"]
        for logits in (baselines.logits_of(baselines.run_in_process(both.nodes, plan), test), None)
    )
    target(f"One of sphere-a's three anchors dead, where the rule gets {rule:.1f}", ours, at_least=75)


if __name__ == "__main__":
    rooms = Path(sys.argv[1])
    dead_anchor(rooms)
    changed_anchors(rooms / "simulated-home")
    with worker_pool(cores()) as pool:
        for name in sys.argv[2:] or RECORDINGS:
            walks = read(rooms / name).groups
            report(
                name,
                list(pool.map(fold, [rooms / name] * len(walks), walks)),
                plan_without(read(rooms / name), ""),
            )
    finish()

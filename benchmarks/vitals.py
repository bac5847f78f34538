"""`mibes train vitals` on all of PhysioNet 2019, beside pooled boosting on the same inputs; and live scoring.

Usage: python benchmarks/vitals.py CINC2019 [OUT]
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from rigs.common import finish, measured, target
from sklearn.ensemble import HistGradientBoostingClassifier

from mibes.core.times import HOUR_MS
from mibes.learning.lookup import get_task
from mibes.learning.release.released_model import Model
from mibes.tasks.vitals import features
from mibes.tasks.vitals.measures import MEASURES
from mibes.tasks.vitals.store import Patients
from mibes.tasks.vitals.watcher import NEEDED_H, score_stays
from mibes.zone_store.store import ZoneStore

task = get_task("vitals")


def boost(data: Path, out: Path) -> None:
    """On the context, with every urgent hour and a fifth of the others."""
    plan, rng = replace(Model(out).plan, thresholds=None), np.random.default_rng(0)
    examples = task.examples(task.read([data]).whole, plan)
    parts = task.divide(examples, plan)

    def context(chosen):
        batches = (chosen.select(slice(start, start + 8192)) for start in range(0, len(chosen), 8192))
        return np.vstack(
            [task.inputs(batch, plan)[:, features.SERIES * features.HOURS :].copy() for batch in batches]
        )

    training = examples.select(parts.training & (examples.severe | (rng.random(len(examples)) < 0.2)))
    model = HistGradientBoostingClassifier(
        learning_rate=0.04,
        max_iter=200,
        min_samples_leaf=200,
        max_features=0.2,
        early_stopping=False,
        random_state=0,
    ).fit(context(training), training.severe)
    test = examples.select(parts.held_out)
    logits = model.decision_function(context(test)) - np.log(5)
    scores = task.scoring.metrics(
        task.scoring.tally(test, np.column_stack([logits, 2 * (logits > np.log(0.025))]), plan), plan
    )
    (out / "boosting.json").write_text(json.dumps(scores))


def scoring_ms(model: Model, folder: Path) -> dict[str, float]:
    """From the store to risks, trends and NEWS2, for stays that are as long as the model looks back."""
    rng, values = np.random.default_rng(0), {at: (m.lowest + m.highest) / 2 for at, m in enumerate(MEASURES)}
    with ZoneStore(folder / "A.MICU.db") as store:
        for patient, hour in np.ndindex(500, NEEDED_H):
            taken = {at: value for at, value in values.items() if rng.random() < (0.9 if at < 7 else 0.1)}
            store.tables(Patients).add(str(patient), (490_000 + hour) * HOUR_MS, taken, {}, 0)

        def timed(batches: list[range]) -> float:
            started_s = time.perf_counter()
            for batch in batches:
                score_stays(
                    [store.tables(Patients).stay(str(patient), NEEDED_H) for patient in batch],
                    "A.MICU",
                    model,
                )
            return 1000 * (time.perf_counter() - started_s)

        cases = {"50": [range(50)], "500": [range(500)], "50 singly": [range(n, n + 1) for n in range(50)]}
        rounds = [{name: timed(batches) for name, batches in cases.items()} for _ in range(15)]
    return {name: median(times[name] for times in rounds) for name in cases}


def main(data: Path, out: Path) -> None:
    for name, labs, least in (("With labs", "true", 0.785), ("Vitals alone", "false", 0.725)):
        folder = out / f"labs-{labs}"
        mibes = Path(sys.executable).with_name("mibes")
        seconds, megabytes = measured(
            mibes, "train", "vitals", "--data", data, "--out", folder, "--set", f"labs={labs}"
        )
        theirs = measured(sys.executable, __file__, "--boost", data, folder)
        methods = json.loads((folder / "result.json").read_text())["methods"]
        for method, scores in (
            methods | {"boosting": json.loads((folder / "boosting.json").read_text())}
        ).items():
            print(
                f"{name}, {method}:", ", ".join(f"{metric} {value:.3f}" for metric, value in scores.items())
            )
        target(f"{name}: AUROC", methods["federated"]["auroc"], at_least=least)
        target(f"  Seconds, {seconds / theirs[0]:.2f} of boosting's {theirs[0]:.0f}", seconds, at_most=600)
        target(
            f"  Megabytes, {megabytes / theirs[1]:.2f} of boosting's {theirs[1]:.0f}", megabytes, at_most=2048
        )
    with tempfile.TemporaryDirectory() as scratch:
        times = scoring_ms(Model(out / "labs-true"), Path(scratch))
    target(
        f"50 patients, {times['50'] / times['50 singly']:.2f} of one at a time, ms", times["50"], at_most=50
    )
    target(f"500 patients, {times['500'] / times['50']:.1f} times 50, ms", times["500"], at_most=500)
    finish()


if __name__ == "__main__":
    if sys.argv[1] == "--boost":
        boost(*map(Path, sys.argv[2:]))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(sys.argv[1]), Path(sys.argv[2] if sys.argv[2:] else temporary))

"""`mibes train table` on 100,000 and a million rows of 50 columns, beside pandas and scikit-learn on one machine.

Usage: python benchmarks/table.py
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from rigs.common import finish, measured, mibes_command, target
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NUMBERS, CATEGORIES = 40, 10
PART_ROWS = 50_000


def write_table(path: Path, rows: int) -> None:
    """One number in twenty is blank, and the label depends on a product, a square and a category."""
    rng = np.random.default_rng(rows)
    for start in range(0, rows, PART_ROWS):
        numbers = rng.normal(size=(PART_ROWS, NUMBERS)).round(3)
        kinds = rng.choice(["north", "south", "east", "west", "none"], (PART_ROWS, CATEGORIES))
        score = numbers[:, :6].sum(axis=1) / 2 + numbers[:, 6] * numbers[:, 7] + numbers[:, 8] ** 2
        is_positive = score + (kinds[:, 0] == "east") - 3 > rng.logistic(size=PART_ROWS)
        numbers[rng.random(numbers.shape) < 0.05] = np.nan
        part = pd.DataFrame(numbers).add_prefix("x").join(pd.DataFrame(kinds).add_prefix("kind"))
        part = part.assign(site=rng.choice(list("ABCDE"), PART_ROWS), label=is_positive.astype(int))
        part.to_csv(path, mode="a", header=not start, index=False)


def by_hand(path: Path) -> None:
    """One pooled network of the same width, with no federation, baselines, audit or report."""
    table = pd.read_csv(path).drop(columns="site")
    label = table.pop("label")
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        (OneHotEncoder(sparse_output=False), make_column_selector(dtype_exclude="number")),
    )
    model = make_pipeline(
        columns, MLPClassifier((128,), early_stopping=True, n_iter_no_change=2, random_state=0)
    )
    cut = len(table) * 4 // 5
    model.fit(table[:cut], label[:cut])
    path.with_suffix(".auroc").write_text(
        str(roc_auc_score(label[cut:], model.predict_proba(table[cut:])[:, 1]))
    )


def main(folder: Path) -> None:
    times_s = []
    for rows in (100_000, 1_000_000):
        path = folder / f"{rows}.csv"
        write_table(path, rows)
        seconds, megabytes = measured(*mibes_command(), "train", "table", "--data", path, "--out", folder)
        auroc = json.loads((folder / "result.json").read_text())["methods"]["federated"]["auroc"]
        their_s, their_mb = measured(sys.executable, __file__, path)
        their_auroc = float(path.with_suffix(".auroc").read_text())
        print(f"{rows:,} rows: {seconds:.0f} s, {megabytes:.0f} MB, AUROC {auroc:.3f}")
        print(f"  By hand: {their_s:.0f} s, {their_mb:.0f} MB, AUROC {their_auroc:.3f}")
        times_s.append(seconds)
    target("Megabytes for a million rows", megabytes, at_most=2048)
    target("Their time, over that by hand", seconds / their_s, at_most=0.5)
    target("Their time, over that of a tenth as many", times_s[1] / times_s[0], at_most=10)


if __name__ == "__main__":
    if sys.argv[1:]:
        by_hand(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
        finish()

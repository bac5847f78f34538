"""A study's tables, as rows."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from mibes_lab.reports.leak_audit import ColumnAudit
from mibes_lab.studies import privacy_report
from mibes_lab.studies.outcome import Interval, Outcome, mean_of
from mibes_lab.studies.statistics import Contrast, contrasts

Row = dict[str, Any]
Arms = Mapping[str, Outcome]

UNPAIRED = ("splits", "packet-loss")  # their arms are scored on other rows than the default is


def tables(
    sections: Mapping[str, Arms], seeds: Sequence[int], audit: list[ColumnAudit]
) -> dict[str, list[Row]]:
    compared = sections["comparison"]
    ours = compared["federated"]
    metric = ours.task.scoring.compared
    against = contrasts({name: (ours, other) for name, other in compared.items() if name != "federated"})
    pairs = contrasts(
        {(one, other): (compared[one], compared[other]) for one, other in combinations(compared, 2)}
    )
    found = {title: _section(title, arms, ours) for title, arms in sections.items()} | {
        "statistics": [
            {"against": name, "metric": metric, **contrast_columns(each), "federated_is": each.words}
            for name, each in against.items()
        ],
        "pairs": [
            {"name": one, "against": other, "metric": metric, **contrast_columns(each), "is": each.words}
            for (one, other), each in pairs.items()
        ],
        "seeds": [
            {"name": name, "seed": seed, **metrics}
            for name, outcome in compared.items()
            for seed, metrics in zip(seeds, outcome.by_seed, strict=False)  # the rule has only one row
        ],
        "folds": [
            {"name": name, "fold": number, **mean_of(list(map(outcome.metrics_of, by_seed)))}
            for name, outcome in compared.items()
            for number, by_seed in enumerate(outcome.folds.swapaxes(0, 1), start=1)
        ],
        "rounds": [
            {"name": name, "round": number, **mean_of(by_seed)}
            for name, outcome in compared.items()
            for number, by_seed in outcome.by_round.items()
        ],
        "bytes": [
            {"name": name, "mb_down": outcome.megabytes[0], "mb_up": outcome.megabytes[1]}
            for name, outcome in compared.items()
            if outcome.megabytes
        ],
        "audit": [vars(column) | {"leaks": column.leaks} for column in audit],
    }
    return {title: list(map(_defined, rows)) for title, rows in found.items()}


def contrast_columns(contrast: Contrast) -> Row:
    return {
        "difference": contrast.difference,
        **_ends(contrast.interval),
        **contrast.tests._asdict(),
        "mcnemar_p": contrast.mcnemar_p,
        "holm_p": contrast.holm_p,
    }


def _section(title: str, arms: Arms, ours: Outcome) -> list[Row]:
    is_paired = title not in ("comparison", *UNPAIRED)
    against = contrasts({name: (arm, ours) for name, arm in arms.items() if is_paired and arm is not ours})
    rows = []
    for name, outcome in arms.items():
        row = {"name": name, **outcome.metrics}
        row |= {"interval_of": outcome.task.scoring.compared, **_ends(outcome.interval)}
        row |= {f"{metric}_sd": spread for metric, spread in outcome.spreads.items()}
        if is_paired:
            row["against_the_default"] = against[name].words if name in against else ""
        if title == "privacy":
            row |= privacy_report.audit_columns(outcome)
        rows.append(row)
    return rows


def _ends(interval: Interval | None) -> Row:
    return dict(zip(("low", "high"), interval or (None, None), strict=True))


def _defined(row: Row) -> Row:
    return {
        key: None if isinstance(value, float) and math.isnan(value) else value for key, value in row.items()
    }

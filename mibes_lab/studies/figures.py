"""A study's figures."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from mibes_lab.reports import charts
from mibes_lab.studies import privacy_report
from mibes_lab.studies.design import BASELINES, METHODS, NO_SEVERITY, title_of
from mibes_lab.studies.outcome import Outcome, mean_of

CURVE_POINTS = 300

Arms = Mapping[str, Outcome]
Lines = Mapping[str, charts.Line]


def figures(sections: Mapping[str, Arms]) -> dict[str, charts.Chart]:
    compared = {title_of(name): outcome for name, outcome in sections["comparison"].items()}
    scoring = compared["federated"].task.scoring
    lines = method_lines(sections["comparison"])
    by_fold = {
        name: outcome.scores(outcome.folds).mean(axis=0).tolist() for name, outcome in compared.items()
    }
    drawn = {
        **_curves(compared, lines),
        "rounds": _by_round(compared, scoring.compared, lines),
        "recall": _by_round(compared, scoring.recall, lines),
        "spread": charts.spread(by_fold, scoring.compared, lines),
    }
    if betas := sections.get("beta"):
        points = []
        for beta, outcome in betas.items():
            value = outcome.metrics.get(scoring.compared, math.nan)
            points.append((float(beta), value, *(outcome.interval or (value, value))))
        drawn["beta"] = charts.band(points, "β", scoring.compared)
    if "privacy" in sections and (
        chart := privacy_report.usefulness_chart(sections["privacy"], compared["rule"])
    ):
        drawn["privacy"] = chart
    return drawn


def method_lines(compared: Arms) -> Lines:
    """By title. A built-in method is drawn alike in every figure of every study."""
    names = dict.fromkeys(["federated", *BASELINES, *METHODS, NO_SEVERITY, *compared])
    return {title_of(name): charts.nth_line(place) for place, name in enumerate(names)}


def _by_round(compared: Arms, metric: str, lines: Lines) -> charts.Chart:
    series = {
        name: {number: mean_of(seeds).get(metric, math.nan) for number, seeds in outcome.by_round.items()}
        for name, outcome in compared.items()
        if outcome.by_round
    }
    rule = compared["rule"]
    return charts.by_round(series, metric, rule.metrics.get(metric), rule.task.scoring, lines)


def _curves(compared: Arms, lines: Lines) -> dict[str, charts.Chart]:
    roc = {}
    precision = {}
    for name, outcome in compared.items():
        truth, _, scores = outcome.verdicts
        if scores is None:
            continue
        is_positive = truth == 1 if scores.ndim == 1 else truth[:, None] == np.arange(scores.shape[1])
        with warnings.catch_warnings(action="ignore"):  # about data with one class
            roc[name] = _thinned(*roc_curve(is_positive.ravel(), scores.ravel())[:2])
            precision[name] = _thinned(*precision_recall_curve(is_positive.ravel(), scores.ravel())[1::-1])
    return {
        "roc": charts.curves(roc, "False positive rate", "True positive rate", lines),
        "precision": charts.curves(precision, "Recall", "Precision", lines),
    }


def _thinned(x: Any, y: Any) -> tuple[Any, Any]:
    """Evenly along the curve, so that its corner is kept."""
    length = np.cumsum(np.nan_to_num(np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0]))))
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], CURVE_POINTS)).clip(max=len(x) - 1))
    return x[kept], y[kept]

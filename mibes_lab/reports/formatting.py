"""Fill a report's template. Names from users' files stay text."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

PERCENTAGES = {
    "accuracy",
    "macro_recall",
    "precision",
    "recall",
    "sensitivity",
    "specificity",
    "balanced_accuracy",
    "false_share",
}
INITIALS = {"mcc", "auroc", "auprc", "f1"}
COUNTS = {"crossings", "crossings_found", "falls"}


def figure(value: float | None, metric: str) -> str:
    """A metric as reports and the terminal show it."""
    if value is None:
        return "–"
    if metric in PERCENTAGES:
        return f"{value:.1%}"
    if metric in COUNTS:
        return f"{value:.0f}"
    return f"{value:.1f}" if metric.endswith(("_per_hour", "_s")) else f"{value:.3f}"


def heading(metric: str) -> str:
    words = [word.upper() if word in INITIALS else word for word in re.sub("_s$", ",_s", metric).split("_")]
    return " ".join([words[0][:1].upper() + words[0][1:], *words[1:]])


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("mibes_lab.reports"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(figure=figure, heading=heading)
    return environment.get_template(template).render(values)

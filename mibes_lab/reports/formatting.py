"""Fill a report's template. Names from users' files stay text."""

import re
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mibes.learning.task import Task

INITIALS = {"mcc", "auroc", "auprc", "f1"}


def heading(metric: str) -> str:
    """`delay_s` is "Delay, s"."""
    words = [word.upper() if word in INITIALS else word for word in re.sub("_s$", ",_s", metric).split("_")]
    text = " ".join(words)
    return text[:1].upper() + text[1:]


def p_value(p: float | None) -> str:
    if p is None:
        return "–"
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def commonest_mistakes(
    matrix: Sequence[Sequence[float]], truth: int, most: int = 3
) -> list[tuple[int, float]]:
    """The classes for which one was taken, each with its share of that class's examples."""
    row = matrix[truth]
    wrong = sorted(
        (place for place, count in enumerate(row) if count and place != truth), key=row.__getitem__
    )
    return [(place, row[place] / sum(row)) for place in reversed(wrong[-most:])]


def render(template: str, task: Task[Any, Any], **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("mibes_lab.reports"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(
        figure=task.scoring.show, heading=heading, p_value=p_value, mistakes=commonest_mistakes
    )
    return environment.get_template(template).render(values, task=task)

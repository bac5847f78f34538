"""Fill a report's template. Names from users' files stay text."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mibes.learning.task import Task

INITIALS = {"mcc", "auroc", "auprc", "f1"}


def heading(metric: str) -> str:
    """`delay_s` is "Delay, s"."""
    words = [word.upper() if word in INITIALS else word for word in re.sub("_s$", ",_s", metric).split("_")]
    text = " ".join(words)
    return text[:1].upper() + text[1:]


def render(template: str, task: Task[Any, Any], **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("mibes_lab.reports"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(figure=task.scoring.show, heading=heading)
    return environment.get_template(template).render(values, task=task)

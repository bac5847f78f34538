"""What a study's report says of its privacy section."""

import math
from collections.abc import Mapping
from typing import Any

from mibes.privacy.accounting import most_advantage
from mibes_lab.reports import charts
from mibes_lab.studies.design import EPSILONS, NO_NOISE, OVERFITTED
from mibes_lab.studies.outcome import Outcome

Arms = Mapping[str, Outcome]


def audit_columns(outcome: Outcome) -> dict[str, Any]:
    settings = outcome.plan.settings
    return {
        "epsilon": settings.epsilon,
        **(outcome.attack._asdict() if outcome.attack else {}),
        "advantage_allowed": most_advantage(settings.epsilon, settings.delta) if settings.epsilon else None,
    }


def audit_notes(arms: Arms) -> list[str]:
    word = arms[NO_NOISE].task.group_word
    notes = []
    found = [name for name, outcome in arms.items() if outcome.attack and outcome.attack.advantage_low > 0]
    if found:
        notes.append(
            f"An attacker can tell, better than by chance, whether a {word} was trained on: {', '.join(found)}."
        )
    if OVERFITTED not in found:
        notes.append(
            "The privacy audit found nothing even in a model that was overfitted, so it shows little here."
        )
    for name, outcome in arms.items():
        allowed = audit_columns(outcome)["advantage_allowed"]
        if allowed and outcome.attack and outcome.attack.advantage_low > allowed:
            notes.append(
                f"The attack on '{name}' did better than its ε allows. Do not rely on that guarantee."
            )
    if not any(outcome.plan.settings.epsilon for outcome in arms.values()):
        notes.append(f"Differential privacy was not tried, as it needs hundreds of {word}s at each node.")
    return notes


def usefulness_chart(arms: Arms, rule: Outcome) -> charts.Chart | None:
    metric = rule.task.scoring.compared
    points = []
    for epsilon in sorted(EPSILONS):
        if outcome := arms.get(f"ε = {epsilon:g}"):
            value = outcome.metrics.get(metric, math.nan)
            points.append((epsilon, value, *(outcome.interval or (value, value))))
    levels = {
        name: outcome.metrics.get(metric) for name, outcome in ((NO_NOISE, arms[NO_NOISE]), ("rule", rule))
    }
    return charts.band(points, "ε", metric, levels) if points else None

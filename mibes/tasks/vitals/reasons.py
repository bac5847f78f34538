"""Which measures raise a patient's risk most: by how much it would fall if each in turn were at its usual value."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.learning.release.released_model import Model
from mibes.tasks.vitals import features
from mibes.tasks.vitals.cohort import Hours
from mibes.tasks.vitals.measures import MEASURES, VITALS
from mibes.tasks.vitals.task import risk_logits_of

MOST_REASONS = 3
LEAST_FACTOR = 1.1


class Reason(NamedTuple):
    measure: str
    value: float
    factor: float  # by which it multiplies the odds


def reasons_for(hours: Hours, index: NDArray[np.int64], model: Model) -> list[list[Reason]]:
    """For each of those hours, the strongest first. It shows what the model leans on, and not what causes sepsis."""
    plan = model.plan
    has_labs = plan.settings.labs
    raw = features.unscaled(hours, index, np.ones(len(index), bool) if has_labs else None)
    values = hours.values(index)
    count = len(MEASURES if has_labs else VITALS)

    # The first variant of each hour is the hour as it is.
    variants = [raw, *(features.without(raw, column, labs=has_labs) for column in range(count))]
    joined = features.Unscaled(
        signs=np.concatenate([variant.signs for variant in variants], axis=1),
        freshness=np.tile(raw.freshness, (1, len(variants), 1)),
        context=np.concatenate([variant.context for variant in variants]),
    )
    outputs = model.score(features.scaled(joined, plan.required_scale, labs=has_labs))
    logits = risk_logits_of(outputs, plan).reshape(len(variants), -1)
    factors = np.exp(logits[0] - logits[1:]).T
    factors[np.isnan(values[:, :count])] = 1
    return [
        [
            Reason(MEASURES[column].name, round(float(own_values[column]), 2), round(float(own[column]), 2))
            for column in np.argsort(-own)[:MOST_REASONS]
            if own[column] >= LEAST_FACTOR
        ]
        for own, own_values in zip(factors, values, strict=True)
    ]

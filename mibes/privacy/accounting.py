"""Between ε and the cost of Gaussian noise, by Opacus's accountant for Gaussian differential privacy.

A sum that one group can change by at most 1, with noise of deviation s, costs 1/s². Costs add up exactly, and their
total is μ² (Dong, Roth and Su, 2022). Every step sees every group, so there is no sampling to approximate.
"""

import math
from functools import cache
from typing import Annotated

from pydantic import Field

Epsilon = Annotated[float, Field(ge=0.1, le=50)]

USUAL_DELTA = 1e-5
MU_RANGE = (1e-3, 20.0)


@cache
def cost_of(epsilon: float, delta: float = USUAL_DELTA) -> float:
    """The most that may be spent within this ε."""
    from opacus.accountants.analysis.gdp import delta_eps_mu
    from scipy.optimize import brentq

    mu: float = brentq(lambda mu: delta_eps_mu(eps=epsilon, mu=mu) - delta, *MU_RANGE)
    return mu**2


def epsilon_of(cost: float, delta: float = USUAL_DELTA) -> float:
    from opacus.accountants.analysis.gdp import eps_from_mu

    return float(eps_from_mu(mu=math.sqrt(cost), delta=delta)) if cost else 0.0


def most_advantage(epsilon: float, delta: float = USUAL_DELTA) -> float:
    """No test of whether a group was trained on can have its true positive rate further above its false one."""
    return math.erf(math.sqrt(cost_of(epsilon, delta) / 8))

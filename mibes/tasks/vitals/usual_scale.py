"""A scale for the context that needs no patient's records: round figures for adults in intensive care."""

import numpy as np

from mibes.learning.scaling import Scale
from mibes.tasks.vitals.measures import LABS, VITALS, Measure

Spread = tuple[float, float]  # a mean and a standard deviation

# For a skewed lab, the median and the standard deviation of its logarithm
USUAL: dict[str, Spread] = {
    "hr": (85, 17),
    "spo2": (97, 3),
    "temp_c": (37, 0.7),
    "sbp": (120, 22),
    "map": (82, 16),
    "dbp": (63, 14),
    "resp": (18, 5),
    "etco2": (33, 8),
    "BaseExcess": (0, 4),
    "HCO3": (24, 4),
    "FiO2": (0.5, 0.2),
    "pH": (7.4, 0.07),
    "PaCO2": (40, 9),
    "SaO2": (95, 9),
    "AST": (40, 1),
    "BUN": (18, 0.7),
    "Alkalinephos": (80, 0.5),
    "Calcium": (8.4, 1.5),
    "Chloride": (105, 6),
    "Creatinine": (1, 0.6),
    "Bilirubin_direct": (0.5, 1),
    "Glucose": (125, 0.3),
    "Lactate": (1.7, 0.5),
    "Magnesium": (2, 0.4),
    "Phosphate": (3.5, 1.3),
    "Potassium": (4, 0.6),
    "Bilirubin_total": (0.8, 0.7),
    "TroponinI": (0.2, 1.5),
    "Hct": (32, 6),
    "Hgb": (10.5, 2),
    "PTT": (33, 0.4),
    "WBC": (10, 0.5),
    "Fibrinogen": (280, 0.5),
    "Platelets": (200, 0.5),
}
AGE = (60, 17)
MALE = (0.5, 0.5)
NEWS2_POINTS = (2, 2)
LOG_SHOCK_INDEX = (-0.35, 0.25)
# How much of the time a measure has a value. One that is not listed nearly always has.
OFTEN = ("temp_c", "dbp", "BaseExcess", "HCO3", "FiO2", "pH", "PaCO2", "Chloride", "Phosphate", "PTT")
SOMETIMES = ("SaO2", "AST", "Alkalinephos", "Lactate", "Bilirubin_total")
SELDOM = ("etco2", "Bilirubin_direct", "TroponinI", "Fibrinogen")
KNOWN_SHARES = dict.fromkeys(OFTEN, 0.5) | dict.fromkeys(SOMETIMES, 0.25) | dict.fromkeys(SELDOM, 0.1)
USUAL_KNOWN_SHARE = 0.8


def usual_scale(*, labs: bool) -> Scale:
    """In the order of `features.unscaled`."""
    tests = LABS if labs else ()
    signs = [_latest(measure) for measure in VITALS]
    results = [_latest(measure) for measure in tests]
    signs_known = [KNOWN_SHARES.get(measure.name, USUAL_KNOWN_SHARE) for measure in VITALS]
    results_known = [KNOWN_SHARES.get(measure.name, USUAL_KNOWN_SHARE) for measure in tests]
    columns = [
        *signs,
        *results,
        *(AGE, MALE, NEWS2_POINTS, LOG_SHOCK_INDEX),
        *((mean - 0.7 * spread, spread) for mean, spread in signs),  # the lowest
        *((mean + 0.7 * spread, spread) for mean, spread in signs),  # the highest
        *((0.4 * spread, 0.3 * spread) for _, spread in signs),  # the mean deviation
        *signs,  # the day's mean
        *signs,  # the last hours' mean
        *((share, 0.5) for share in signs_known),  # the mean freshness
        *((share, 0.5) for share in signs_known),  # the latest freshness
        *((3 * share, 1) for share in signs_known),  # the logarithm of how often it was taken
        *((0, 1.4 * spread) for _, spread in results),  # the change in a day
        *((share, 0.7) for share in results_known),  # whether it is known
        *((share / 3, 0.4) for share in results_known),  # its freshness
        *((share, 0.8) for share in results_known),  # the logarithm of how often it was taken
    ]
    return Scale(mean=tuple(mean for mean, _ in columns), gain=tuple(1 / spread for _, spread in columns))


def _latest(measure: Measure) -> Spread:
    middle, spread = USUAL[measure.name]
    return (float(np.log(middle + 0.1)) if measure.skewed else middle), spread

"""What an ICU measures, which values a living patient can have, and the partial NEWS2."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Measure(NamedTuple):
    name: str
    lowest: float
    highest: float
    aliases: tuple[str, ...] = ()
    skewed: bool = False  # a model sees its logarithm


VITALS = (
    Measure("hr", 10, 300, ("heart_rate", "pulse")),
    Measure("spo2", 20, 100, ("O2Sat",)),
    Measure("temp_c", 25, 45, ("temp", "temperature")),
    Measure("sbp", 20, 320, ("systolic",)),
    Measure("map", 10, 250),
    Measure("dbp", 5, 220, ("diastolic",)),
    Measure("resp", 1, 90, ("resp_rate", "respiration", "rr")),
    Measure("etco2", 3, 120),
)
# In the units of the PhysioNet Challenge 2019, which docs/vitals.md lists.
LABS = (
    Measure("BaseExcess", -45, 50),
    Measure("HCO3", 1, 65),
    Measure("FiO2", 0.2, 1),
    Measure("pH", 6.3, 8),
    Measure("PaCO2", 5, 200),
    Measure("SaO2", 10, 100),
    Measure("AST", 1, 40_000, skewed=True),
    Measure("BUN", 0.5, 350, skewed=True),
    Measure("Alkalinephos", 1, 6000, skewed=True),
    Measure("Calcium", 0.3, 30),
    Measure("Chloride", 50, 170),
    Measure("Creatinine", 0.05, 50, skewed=True),
    Measure("Bilirubin_direct", 0, 60, skewed=True),
    Measure("Glucose", 5, 2500, skewed=True),
    Measure("Lactate", 0.05, 40, skewed=True),
    Measure("Magnesium", 0.1, 15),
    Measure("Phosphate", 0.1, 25),
    Measure("Potassium", 1, 13),
    Measure("Bilirubin_total", 0, 90, skewed=True),
    Measure("TroponinI", 0, 1000, skewed=True),
    Measure("Hct", 4, 80),
    Measure("Hgb", 1, 28),
    Measure("PTT", 8, 300, skewed=True),
    Measure("WBC", 0, 600, skewed=True),
    Measure("Fibrinogen", 10, 2500, skewed=True),
    Measure("Platelets", 0, 3000, skewed=True),
)
MEASURES = VITALS + LABS  # zone stores and models keep this order
COLUMN = {measure.name: place for place, measure in enumerate(MEASURES)}

# Royal College of Physicians, 2017, with SpO2 scale 1: each band's highest value, and the points of all bands.
NEWS2 = {
    "resp": ((8, 11, 20, 24), (3, 1, 0, 2, 3)),
    "spo2": ((91, 93, 95), (3, 2, 1, 0)),
    "sbp": ((90, 100, 110, 219), (3, 2, 1, 0, 3)),
    "hr": ((40, 50, 90, 110, 130), (3, 1, 0, 1, 2, 3)),
    "temp_c": ((35.0, 36.0, 38.0, 39.0), (3, 1, 0, 1, 2)),
}


def possible(measure: Measure, values: NDArray[Any]) -> NDArray[np.float32]:
    """With NaN for what is impossible. FiO2 may be a fraction or a percentage, which cannot be confused."""
    if measure.name == "FiO2":
        values = np.where(values >= 20, values / 100, values)
    return np.where((values >= measure.lowest) & (values <= measure.highest), values, np.nan).astype(
        np.float32
    )


def partial_news2(values: NDArray[np.float32]) -> NDArray[np.int64]:
    """From rows of measures. It lacks oxygen and consciousness, and a missing value scores nothing."""
    total = np.zeros(len(values), np.int64)
    for name, (tops, points) in NEWS2.items():
        value, half_step = values[:, COLUMN[name]], 0.05 if name == "temp_c" else 0.5
        bands = np.searchsorted(np.add(tops, half_step - 1e-4), value)  # as if rounded for the chart
        total += np.where(np.isnan(value), 0, np.take(points, bands))
    return total

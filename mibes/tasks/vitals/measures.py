"""What an ICU measures, which values a living patient can have, and the partial NEWS2."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.readers.columns import SAME, Unit


class Measure(NamedTuple):
    name: str
    lowest: float
    highest: float
    units: Mapping[str, Unit]  # that a file may give it in. The first is ours
    aliases: tuple[str, ...] = ()
    skewed: bool = False  # a model sees its logarithm


def _by_mass(mg_dl_in_a_mmol_l: float) -> dict[str, Unit]:
    """For a substance that we keep in mg/dL. The factor is a tenth of its molar mass."""
    return {"mg/dL": SAME, "mmol/L": Unit(mg_dl_in_a_mmol_l), "µmol/L": Unit(mg_dl_in_a_mmol_l / 1000)}


RATE = dict.fromkeys(("/min", "1/min", "per min", "bpm", "beats/min", "breaths/min"), SAME)
PERCENT = {"%": SAME, "percent": SAME}
PRESSURE = {"mmHg": SAME, "kPa": Unit(7.50062)}
FAHRENHEIT = Unit(1 / 1.8, -32 / 1.8)
TEMPERATURE = {"°C": SAME, "deg C": SAME, "°F": FAHRENHEIT, "deg F": FAHRENHEIT}
IONS = {"mmol/L": SAME, "mEq/L": SAME}
ENZYME = {"IU/L": SAME, "U/L": SAME}
CELLS = dict.fromkeys(("10^9/L", "x10^9/L", "10^3/µL", "x10^3/µL", "K/µL"), SAME)

VITALS = (
    Measure("hr", 10, 300, RATE, ("heart_rate", "pulse")),
    Measure("spo2", 20, 100, PERCENT, ("O2Sat",)),
    Measure("temp_c", 25, 45, TEMPERATURE, ("temp", "temperature")),
    Measure("sbp", 20, 320, PRESSURE, ("systolic",)),
    Measure("map", 10, 250, PRESSURE),
    Measure("dbp", 5, 220, PRESSURE, ("diastolic",)),
    Measure("resp", 1, 90, RATE, ("resp_rate", "respiration", "rr")),
    Measure("etco2", 3, 120, PRESSURE),
)
# In the units of the PhysioNet Challenge 2019
LABS = (
    Measure("BaseExcess", -45, 50, IONS),
    Measure("HCO3", 1, 65, IONS),
    Measure("FiO2", 0.2, 1, {"fraction": SAME, **PERCENT}),
    Measure("pH", 6.3, 8, {}),
    Measure("PaCO2", 5, 200, PRESSURE),
    Measure("SaO2", 10, 100, PERCENT),
    Measure("AST", 1, 40_000, ENZYME, skewed=True),
    Measure("BUN", 0.5, 350, _by_mass(2.801), skewed=True),
    Measure("Alkalinephos", 1, 6000, ENZYME, skewed=True),
    Measure("Calcium", 0.3, 30, _by_mass(4.008)),
    Measure("Chloride", 50, 170, IONS),
    Measure("Creatinine", 0.05, 50, _by_mass(11.312), skewed=True),
    Measure("Bilirubin_direct", 0, 60, _by_mass(58.47), skewed=True),
    Measure("Glucose", 5, 2500, _by_mass(18.016), skewed=True),
    Measure("Lactate", 0.05, 40, {"mmol/L": SAME, "mg/dL": Unit(1 / 9.008)}, skewed=True),
    Measure("Magnesium", 0.1, 15, _by_mass(2.431)),
    Measure("Phosphate", 0.1, 25, _by_mass(3.097)),
    Measure("Potassium", 1, 13, IONS),
    Measure("Bilirubin_total", 0, 90, _by_mass(58.47), skewed=True),
    Measure("TroponinI", 0, 1000, {"ng/mL": SAME, "µg/L": SAME, "ng/L": Unit(1e-3)}, skewed=True),
    Measure("Hct", 4, 80, {**PERCENT, "L/L": Unit(100)}),
    Measure("Hgb", 1, 28, {"g/dL": SAME, "g/L": Unit(0.1)}),
    Measure("PTT", 8, 300, {"s": SAME, "sec": SAME, "seconds": SAME}, skewed=True),
    Measure("WBC", 0, 600, CELLS, skewed=True),
    Measure("Fibrinogen", 10, 2500, {"mg/dL": SAME, "g/L": Unit(100)}, skewed=True),
    Measure("Platelets", 0, 3000, CELLS, skewed=True),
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
    is_possible = (values >= measure.lowest) & (values <= measure.highest)
    return np.where(is_possible, values, np.nan).astype(np.float32)


def news2_points(values: NDArray[np.float32]) -> NDArray[np.int64]:
    """From rows of measures, a column for each of NEWS2's. A missing value scores nothing."""
    columns = []
    for name, (tops, points) in NEWS2.items():
        value = values[:, COLUMN[name]]
        half_step = 0.05 if name == "temp_c" else 0.5
        bands = np.searchsorted(np.add(tops, half_step - 1e-4), value)  # as if rounded for the chart
        columns.append(np.where(np.isnan(value), 0, np.take(points, bands)))
    return np.column_stack(columns)


def partial_news2(values: NDArray[np.float32]) -> NDArray[np.int64]:
    """It lacks oxygen and consciousness."""
    return np.asarray(news2_points(values).sum(axis=1))

"""Files of vitals as a dataset to train on: a node for each ICU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mibes.core.errors import MibesError
from mibes.core.layout import MAX_NODES, Layout
from mibes.learning.examples import TRAINING, VALIDATION
from mibes.learning.splits import standing_part
from mibes.learning.task import Dataset
from mibes.readers.simulated import is_simulated
from mibes.tasks.vitals.cohort import Cohort
from mibes.tasks.vitals.cohort_builder import CohortBuilder
from mibes.tasks.vitals.files import gather


def read_dataset(paths: Sequence[Path], packet_loss: float) -> Dataset[Cohort]:
    builder = gather(paths)
    if packet_loss:
        builder.lose(packet_loss)
    cohort = builder.cohort()
    onsets = np.array([patient.onset_hour for patient in cohort.patients])
    if np.isnan(onsets).all():
        raise MibesError(
            f"{paths[0]}: has no labels, so it can be scored but not trained on. "
            "Give each patient an onset_hour, blank for no sepsis: see docs/vitals.md."
        )
    if not np.isinf(onsets).any():
        raise MibesError(
            f"{paths[0]}: every labelled patient has sepsis. List the others, with a blank onset_hour."
        )
    if not np.isfinite(onsets).any():
        raise MibesError(f"{paths[0]}: no patient has an onset of sepsis, so there is nothing to learn.")
    if not any(patient.part == VALIDATION for patient in cohort.patients):
        for patient in cohort.patients:
            if patient.part == TRAINING and standing_part(patient.group) == VALIDATION:
                patient.part = VALIDATION
    layout = Layout(bare_nodes=tuple(sorted({patient.node for patient in cohort.patients})))
    if len(layout.nodes) > MAX_NODES:
        raise MibesError(f"{paths[0]}: names {len(layout.nodes)} sites, and there may be up to {MAX_NODES}.")
    return Dataset(
        layout,
        cohort,
        {node: cohort.at(node) for node in layout.nodes},
        list(dict.fromkeys(patient.group for patient in cohort.patients)),
        any(map(is_simulated, paths)),
        presplit=True,
        notes=cleaning_notes(builder),
    )


def cleaning_notes(builder: CohortBuilder) -> tuple[str, ...]:
    counts = ", ".join(f"{name} {count:,}" for name, count in (+builder.set_aside).most_common())
    return (f"Set aside {builder.set_aside.total():,} impossible values: {counts}.",) if counts else ()

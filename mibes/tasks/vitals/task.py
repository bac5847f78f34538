"""`vitals`: is this ICU patient within six hours of sepsis?"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.plan import EVERYWHERE, Plan, Thresholds
from mibes.learning.scaling import Scale
from mibes.learning.scoring import Tally, probability
from mibes.learning.settings import Settings
from mibes.learning.study_hints import OVERFITTING, Candidates, Range, StudyHints
from mibes.learning.task import Calibrated, Dataset, Inputs, Lossy, Scorer, Standardised, Task
from mibes.tasks.vitals import calibration, features, scoring
from mibes.tasks.vitals.cohort import Cohort, of_stays
from mibes.tasks.vitals.dataset import cleaning_notes, read_dataset
from mibes.tasks.vitals.files import gather
from mibes.tasks.vitals.measures import VITALS
from mibes.tasks.vitals.scoring import URGENT, WATCH, VitalsScoring
from mibes.tasks.vitals.store import Patients
from mibes.tasks.vitals.usual_scale import usual_scale
from mibes.zone_store.store import ZoneStore

log = logging.getLogger(__name__)

TAUGHT_AFTER_H = 6  # later hours of a sepsis would teach the model to recognise its treatment


class VitalsSettings(Settings):
    network: Literal["ghost-elinet", "cnn", "linear"] = "ghost-elinet"
    steps: int = Field(50, ge=0, le=1_000_000)
    batch: int = Field(256, ge=1, le=65536)
    drift_correction: bool = True
    proximal_mu: float = Field(0.02, ge=0)
    learning_rate: float = Field(4e-3, gt=0)
    final_rate_share: float = Field(0.1, ge=0, le=1)
    focal_gamma: float = Field(0.0, ge=0)
    weight_decay: float = Field(0.4, ge=0, le=10)

    labs: bool = True
    no_labs_share: float = Field(0.1, ge=0, le=1)  # of training examples, shown without their labs
    urgent_repeats: int = Field(20, ge=1, le=50)  # how often an urgent or a watch hour is shown
    width: int = Field(16, ge=2, le=256)
    hidden: int = Field(128, ge=2, le=2048)
    dropout: float = Field(0.25, ge=0, lt=1)

    private_recipe: ClassVar = {
        **Settings.private_recipe,
        "network": "linear",
        "learning_rate": 0.03,
        "weight_decay": 0.04,
        "urgent_repeats": 40,
        "group_size": 40,
        "group_clip": 40.0,
    }


VitalsPlan = Plan[VitalsSettings]


class VitalsTask(
    Lossy[Cohort], Standardised[VitalsSettings], Calibrated[VitalsSettings], Task[VitalsSettings, Cohort]
):
    settings_type = VitalsSettings
    scoring = VitalsScoring()
    shortages: ClassVar = {"no-outcomes": "has no patient whose outcome is known"}
    group_word = "patient"
    caveat = "This warns of sepsis, for research. Most of its alarms are false."
    study = StudyHints(
        quick={"rounds": 4, "steps": 30},
        variants={
            "plain CNN": {"network": "cnn"},
            "without labs": {"labs": False},
            "plain CNN, without labs": {"network": "cnn", "labs": False},
        },
        overfitting={**OVERFITTING, "steps": 100, "dropout": 0.0, "no_labs_share": 0.0},
        space={
            "learning_rate": Range(3e-4, 1e-2, log=True),
            "proximal_mu": Range(2e-3, 0.2, log=True),
            "weight_decay": Range(0, 2),
            "beta": Range(0, 1),
            "width": Range(8, 48, whole=True),
            "hidden": Range(32, 256, log=True, whole=True),
            "dropout": Range(0, 0.6),
            "urgent_repeats": Range(4, 50, log=True, whole=True),
        },
    )
    predict_columns = ("patient_id", "hour", "risk", "urgency")

    def read_with_loss(self, paths: Sequence[Path], share: float) -> Dataset[Cohort]:
        return read_dataset(paths, share)

    def load(self, store: ZoneStore) -> Cohort:
        return of_stays(store.tables(Patients).labelled(), store.node)

    def examples(self, records: Cohort, plan: VitalsPlan) -> Examples:
        """A site that the layout lacks has the node -1."""
        index = records.places()
        nodes = {node.casefold(): place for place, node in enumerate(plan.layout.nodes)}
        to_onset_h = records.hours.rows["to_onset_h"][index]
        label = scoring.level_of(to_onset_h)

        def hourly(values: list[Any], kind: type) -> NDArray[Any]:
            return np.repeat(np.array(values, kind), records.lengths)

        return Examples(
            source=records.hours,
            index=index,
            label=label,
            trainable=to_onset_h >= -TAUGHT_AFTER_H,
            severe=label == URGENT,
            group=hourly([patient.group for patient in records.patients], str),
            node=hourly([nodes.get(patient.node.casefold(), -1) for patient in records.patients], np.int64),
            part=hourly([patient.part for patient in records.patients], np.int8),
        )

    def standardised_count(self, plan: VitalsPlan) -> int:
        return features.context_count(labs=plan.settings.labs)

    def unscaled(self, examples: Examples, plan: VitalsPlan) -> NDArray[np.float32]:
        with_labs = np.ones(len(examples), bool) if plan.settings.labs else None
        return features.unscaled(examples.source, examples.index, with_labs).context

    def usual_scale(self, plan: VitalsPlan) -> Scale:
        return usual_scale(labs=plan.settings.labs)

    def emphasis(self, examples: Examples, plan: VitalsPlan) -> NDArray[np.int64]:
        least_level = URGENT if plan.settings.network == "linear" else WATCH
        return np.where(examples.label >= least_level, plan.settings.urgent_repeats, 1)

    def inputs(self, examples: Examples, plan: VitalsPlan, rng: np.random.Generator | None = None) -> Inputs:
        settings = plan.settings
        with_labs = np.ones(len(examples), bool)
        if rng is not None:
            with_labs = rng.random(len(examples)) >= settings.no_labs_share
        raw = features.unscaled(examples.source, examples.index, with_labs if settings.labs else None)
        return features.scaled(raw, plan.required_scale, labs=settings.labs)

    def input_count(self, plan: VitalsPlan) -> int:
        return features.count(labs=plan.settings.labs)

    def classes(self, plan: VitalsPlan) -> Sequence[str]:
        return scoring.LEVELS

    def network_sizes(self, plan: VitalsPlan) -> Mapping[str, Any]:
        return plan.settings.model_dump(include={"width", "hidden", "dropout"})

    def risk_logits(self, examples: Examples, plan: VitalsPlan, scorer: Scorer) -> NDArray[np.float32]:
        offsets = np.array([levels.offset for levels in _levels_by_node(plan)], np.float32)
        return risk_logits_of(super().logits(examples, plan, scorer), plan) + offsets[examples.node]

    def logits(self, examples: Examples, plan: VitalsPlan, scorer: Scorer) -> NDArray[np.float32]:
        """The risk's logit, and the level by the thresholds of the patient's site."""
        logits = self.risk_logits(examples, plan, scorer)
        pairs = np.array([(levels.watch, levels.urgent) for levels in _levels_by_node(plan)])
        levels = (probability(logits)[:, None] >= pairs[examples.node]).sum(axis=1)
        return np.column_stack([logits, levels]).astype(np.float32)

    def calibration_size(self, plan: VitalsPlan) -> int:
        return calibration.size(len(plan.layout.nodes))

    def calibration_tally(self, examples: Examples, scorer: Scorer, plan: VitalsPlan) -> Tally:
        return calibration.tally(examples, self.risk_logits(examples, plan, scorer), len(plan.layout.nodes))

    def thresholds(self, tally: Tally, plan: VitalsPlan) -> Thresholds:
        return calibration.thresholds(tally, plan.layout.nodes)

    def candidates(self, records: Cohort, plan: VitalsPlan) -> Candidates:
        examples = self.examples(records, plan)
        chosen = np.flatnonzero(examples.label != UNLABELLED)[:: len(examples) // 50_000 + 1]
        rows = records.hours.rows[examples.index[chosen]]
        lengths = np.repeat(records.lengths, records.lengths)[chosen]
        signals = {measure.name: rows["value"][:, column] for column, measure in enumerate(VITALS)}
        columns = {
            "hour": rows["hour"],
            "record length": lengths,
            "hours left": lengths - rows["earlier"],
            "age": rows["age"],
        }
        return Candidates(
            examples.severe[chosen].astype(np.int64),
            examples.group[chosen],
            {name: values.astype(np.float64) for name, values in (columns | signals).items()},
            frozenset(signals),
        )

    def predict(self, paths: Sequence[Path], plan: VitalsPlan, scorer: Scorer) -> Iterator[Sequence[object]]:
        builder = gather(paths)
        cohort = builder.cohort()
        for note in cleaning_notes(builder):
            log.warning("%s", note)
        logits, levels = self.logits(self.examples(cohort, plan), plan, scorer).T
        risks = probability(logits)
        for patient, start, length in zip(cohort.patients, cohort.starts, cohort.lengths, strict=True):
            for row in range(start, start + length):
                yield (
                    patient.name,
                    int(cohort.hours.rows["hour"][row]),
                    f"{risks[row]:.6f}",
                    scoring.LEVELS[int(levels[row])],
                )


def risk_logits_of(outputs: NDArray[np.float32], plan: VitalsPlan) -> NDArray[np.float32]:
    """Of being urgent. The repeats of training are taken out again, so that a risk is a probability."""
    shown = np.array([1, *[plan.settings.urgent_repeats] * 2]) * (plan.repeats or 1)
    routine, watch, urgent = (outputs - np.log(shown, dtype=np.float32)).T
    return np.asarray(urgent - np.logaddexp(routine, watch))


def levels_at(plan: VitalsPlan, node: str) -> calibration.SiteLevels:
    chosen = {name.casefold(): levels for name, levels in (plan.thresholds or {}).items()}
    own = chosen.get(node.casefold()) or chosen.get(EVERYWHERE) or calibration.USUAL_THRESHOLDS
    return calibration.SiteLevels(*own)


def _levels_by_node(plan: VitalsPlan) -> list[calibration.SiteLevels]:
    """The last is for the node -1."""
    return [levels_at(plan, node) for node in (*plan.layout.nodes, EVERYWHERE)]

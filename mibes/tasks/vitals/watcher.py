"""Watch an ICU's patients: store what their monitors send, score whoever has changed, and tell the bridge."""

import time
from collections.abc import Sequence

import numpy as np

from mibes.core.errors import Rejected
from mibes.core.pacing import Every
from mibes.core.times import HOUR_MS
from mibes.learning.live import Node, Watcher
from mibes.learning.released_model import Model
from mibes.learning.scoring import probability
from mibes.messaging.payloads import Advisory
from mibes.tasks.vitals.cohort import Cohort, of_stays
from mibes.tasks.vitals.features import LOOK_BACK_H
from mibes.tasks.vitals.live import MAX_PATIENTS, NodeThresholds, PatientList, PatientScore
from mibes.tasks.vitals.measures import partial_news2
from mibes.tasks.vitals.observations import observations
from mibes.tasks.vitals.scoring import LEVELS, REARM_H
from mibes.tasks.vitals.store import Patients, Stay, hour_of
from mibes.tasks.vitals.task import VitalsTask, thresholds_at

SCORE_S = 1.0
TREND_H = 12
NEEDED_H = LOOK_BACK_H + TREND_H
LISTED_MS = 24 * HOUR_MS  # how long a patient stays on the console with no news
EARLY_MS = 600_000  # a monitor's clock may be this far ahead


class IcuWatcher(Watcher):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._patients = node.store.tables(Patients)
        self._thresholds: tuple[float, float] | None = None
        if section := node.site.file.task_sections.get("vitals", {}).get(node.store.node):
            given = NodeThresholds.model_validate(section)
            self._thresholds = given.watch, given.urgent
        self._scores: dict[str, PatientScore] = {}  # by folded name. Whoever is missing is scored next
        self._scorings = Every(SCORE_S)
        self._set_aside = 0

    def use(self, model: Model | None) -> None:
        super().use(model)
        self._scores = {}

    def take(self, tag: int | None, payload: bytes, now_s: float) -> None:
        now_ms = round(time.time() * 1000)
        all_observations = observations(payload)
        # One from the future would be the patient's latest until its time came.
        timely = [observation for observation in all_observations if observation.time_ms <= now_ms + EARLY_MS]
        for observation in timely:
            values, set_aside = observation.values()
            self._set_aside += set_aside
            self._patients.add(
                observation.patient_id, observation.time_ms, values, observation.facts(), now_ms
            )
            self._scores.pop(observation.patient_id.casefold(), None)
        if len(timely) < len(all_observations):
            raise Rejected("early", "an observation is more than 10 minutes in the future; check the clocks")

    def tick(self, now_s: float) -> None:
        if not self._scorings.due():
            return
        present = {
            name.casefold(): name for name in self._patients.present(round(time.time() * 1000) - LISTED_MS)
        }
        self._scores = {key: score for key, score in self._scores.items() if key in present}
        stays = [
            self._patients.stay(name, NEEDED_H) for key, name in present.items() if key not in self._scores
        ]
        if stays:
            scores = score_stays(stays, self.node.store.node, self.model, self._thresholds)
            for stay, score in zip(stays, scores, strict=True):
                self._scores[stay.patient.casefold()] = score
                if score.urgency == "urgent":
                    self._advise(stay)
        ranked = sorted(self._scores.values(), key=lambda score: score.rank)[:MAX_PATIENTS]
        self.node.tell(
            "patients", PatientList(patients=ranked, set_aside=self._set_aside).model_dump_json().encode()
        )

    def _advise(self, stay: Stay) -> None:
        """Once for each spell of urgency."""
        hour = hour_of(stay.latest_ms)
        if hour == stay.urgent_hour:
            return
        if stay.urgent_hour is None or hour - stay.urgent_hour > REARM_H:
            self.node.advise(
                Advisory(kind="vitals", time_ms=hour * HOUR_MS, patient=stay.patient, bed=stay.bed)
            )
        self._patients.mark_urgent(stay.patient, hour)


def score_stays(
    stays: Sequence[Stay], node: str, model: Model | None, thresholds: Sequence[float] | None = None
) -> list[PatientScore]:
    """As `predict` would. `thresholds` replace the model's. With no model, there is only NEWS2."""
    cohort = of_stays(stays, node)
    news2 = partial_news2(cohort.hours.rows["value"][cohort.starts + cohort.lengths - 1]).tolist()
    trends = _risk_trends(cohort, model) if model else [[] for _ in stays]
    levels = thresholds or (thresholds_at(model.plan, node) if model else ())
    return [
        PatientScore(
            patient=stay.patient,
            bed=stay.bed,
            urgency=LEVELS[sum(trend[-1] >= level for level in levels)] if trend else None,
            risks=[round(risk, 5) for risk in trend],
            news2=points,
            latest_ms=stay.latest_ms,
        )
        for stay, trend, points in zip(stays, trends, news2, strict=True)
    ]


def _risk_trends(cohort: Cohort, model: Model) -> list[list[float]]:
    task = VitalsTask()
    lengths = np.minimum(cohort.lengths, TREND_H)
    recent = cohort._replace(starts=cohort.starts + cohort.lengths - lengths, lengths=lengths)
    logits = task.risk_logits(task.examples(recent, model.plan), model.plan, model.score)
    risks = probability(np.asarray_chkfinite(logits))
    return [trend.tolist() for trend in np.split(risks, np.cumsum(lengths)[:-1])]

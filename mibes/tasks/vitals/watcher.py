"""Watch an ICU's patients: store what their monitors send, score whoever has changed, and tell the bridge."""

import math
import time
from collections.abc import Sequence

import numpy as np

from mibes.core.errors import Rejected
from mibes.core.pacing import Every
from mibes.core.times import DAY_MS, HOUR_MS
from mibes.learning.live import Node, Watcher
from mibes.learning.release.released_model import Model
from mibes.learning.scoring import probability
from mibes.messaging.payloads import Advisory
from mibes.tasks.vitals.cohort import Cohort, of_stays
from mibes.tasks.vitals.features import LOOK_BACK_H
from mibes.tasks.vitals.live import MAX_PATIENTS, NodeSection, PatientList, PatientScore, news2_level
from mibes.tasks.vitals.measures import VITALS, news2_points
from mibes.tasks.vitals.observations import observations
from mibes.tasks.vitals.reasons import reasons_for
from mibes.tasks.vitals.scoring import LEVELS, REARM_H
from mibes.tasks.vitals.store import Concern, Patients, Stay, hour_of
from mibes.tasks.vitals.task import VitalsTask, levels_at

SCORE_S = 1.0
TREND_H = 12
NEEDED_H = LOOK_BACK_H + TREND_H
MOST_DETAILED = 200  # patients whose charts are sent, so that the list stays within a message
EARLY_MS = 600_000  # a monitor's clock may be this far ahead


class IcuWatcher(Watcher):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._patients = node.store.tables(Patients)
        sections = node.site.file.task_sections.get("vitals", {})
        self._section = NodeSection.model_validate(sections.get(node.store.node, {}))
        # A patient who is never discharged stays on the console, as a silent bed, for as long as records are kept.
        self._listed_ms = round(max(node.site.file.retention_days, 2) * DAY_MS)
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
        now_ms = round(time.time() * 1000)
        present = {name.casefold(): name for name in self._patients.present(now_ms - self._listed_ms)}
        self._scores = {key: score for key, score in self._scores.items() if key in present}
        unscored = [name for key, name in present.items() if key not in self._scores]
        self._score([self._patients.stay(name, NEEDED_H) for name in unscored])

        for score in self._scores.values():
            score.is_silent = now_ms - score.latest_ms > 1000 * self._section.silent_after_s
        ranked = sorted(self._scores.values(), key=lambda score: score.rank)[:MAX_PATIENTS]
        brief = [score.model_copy(update={"recent": {}}) for score in ranked[MOST_DETAILED:]]
        listed = PatientList(patients=[*ranked[:MOST_DETAILED], *brief], set_aside=self._set_aside)
        self.node.tell("patients", listed.model_dump_json().encode())

    def _score(self, stays: Sequence[Stay]) -> None:
        """If the model fails, NEWS2 still warns, and the failure is then passed on."""
        if not stays:
            return
        node = self.node.store.node
        watch, urgent = self._section.watch, self._section.urgent
        try:
            scores = score_stays(stays, node, self.model, (watch, urgent) if watch and urgent else None)
        except Exception:
            self._keep(stays, score_stays(stays, node, None))
            raise
        self._keep(stays, scores)

    def _keep(self, stays: Sequence[Stay], scores: Sequence[PatientScore]) -> None:
        for stay, score in zip(stays, scores, strict=True):
            self._scores[stay.patient.casefold()] = score
            if score.news2_level == "urgent":
                self._advise(stay, "news2")
            if score.sepsis == "urgent":
                self._advise(stay, "sepsis")

    def _advise(self, stay: Stay, concern: Concern) -> None:
        """Once for each spell of urgency."""
        hour = hour_of(stay.latest_ms)
        last_hour = stay.urgent_hours[concern]
        if hour == last_hour:
            return
        if last_hour is None or hour - last_hour > REARM_H:
            reason = None if concern == "sepsis" else concern
            self.node.advise(
                Advisory(
                    kind="vitals", time_ms=hour * HOUR_MS, patient=stay.patient, bed=stay.bed, reason=reason
                )
            )
        self._patients.mark_urgent(stay.patient, concern, hour)


def score_stays(
    stays: Sequence[Stay], node: str, model: Model | None, thresholds: Sequence[float] | None = None
) -> list[PatientScore]:
    """As `predict` would. `thresholds` replace the model's. With no model, there is only NEWS2."""
    cohort = of_stays(stays, node)
    latest = cohort.starts + cohort.lengths - 1
    all_points = news2_points(cohort.hours.rows["value"][latest]).tolist()
    trends = _risk_trends(cohort, model) if model else [[] for _ in stays]
    all_reasons = reasons_for(cohort.hours, latest, model) if model else [[] for _ in stays]
    levels = thresholds or (levels_at(model.plan, node)[:2] if model else ())
    return [
        PatientScore(
            patient=stay.patient,
            bed=stay.bed,
            sepsis=LEVELS[sum(trend[-1] >= level for level in levels)] if trend else None,
            risks=[round(risk, 5) for risk in trend],
            news2=sum(points),
            news2_level=news2_level(points),
            latest_ms=stay.latest_ms,
            recent=_recent_vitals(stay),
            reasons=list(reasons),
        )
        for stay, trend, points, reasons in zip(stays, trends, all_points, all_reasons, strict=True)
    ]


def _recent_vitals(stay: Stay) -> dict[str, list[float | None]]:
    """Only what was really measured in each hour, and nothing carried forward."""
    hours_back = stay.hours[-1] - stay.hours
    is_recent = hours_back < TREND_H
    table = np.full((TREND_H, len(VITALS)), np.nan)
    table[TREND_H - 1 - hours_back[is_recent]] = stay.values[is_recent, : len(VITALS)]
    return {
        measure.name: [None if math.isnan(value) else value for value in values.round(1).tolist()]
        for measure, values in zip(VITALS, table.T, strict=True)
        if not np.isnan(values).all()
    }


def _risk_trends(cohort: Cohort, model: Model) -> list[list[float]]:
    task = VitalsTask()
    lengths = np.minimum(cohort.lengths, TREND_H)
    recent = cohort._replace(starts=cohort.starts + cohort.lengths - lengths, lengths=lengths)
    logits = task.risk_logits(task.examples(recent, model.plan), model.plan, model.score)
    risks = probability(np.asarray_chkfinite(logits))
    return [trend.tolist() for trend in np.split(risks, np.cumsum(lengths)[:-1])]

"""Watch this ICU's patients: store what their monitors send, score whoever has changed, and tell the bridge."""

import logging
import time
from collections.abc import Callable

from mibes.core.errors import Rejected
from mibes.core.pacing import Every
from mibes.learning.released_model import Model
from mibes.messaging.payloads import MAX_PATIENTS, Advisory, PatientList, PatientScore
from mibes.site import Site
from mibes.tasks.vitals.live import NEEDED_H, observations, score_stays
from mibes.tasks.vitals.scoring import REARM_H
from mibes.tasks.vitals.store import HOUR_MS, hour_of
from mibes.zone_store.store import ZoneStore

log = logging.getLogger(__name__)

SCORE_S = 1.0
LISTED_MS = 24 * HOUR_MS  # how long a patient stays on the console with no news
EARLY_MS = 600_000  # a monitor's clock may be this far ahead


class IcuWatcher:
    subject = "vitals"

    def __init__(
        self,
        site: Site,
        store: ZoneStore,
        tell: Callable[[str, bytes], None],
        advise: Callable[[Advisory], None],
    ) -> None:
        self._node, self._patients, self._tell, self._advise = store.node, store.patients, tell, advise
        given = site.file.vitals.get(store.node)
        self._thresholds = (given.watch, given.urgent) if given else None
        self._model: Model | None = None
        self._scores: dict[str, PatientScore] = {}  # by folded name. Whoever is missing is scored next
        self._due, self._set_aside = Every(SCORE_S), 0

    def use(self, model: Model | None) -> None:
        self._model, self._scores = model, {}

    def take(self, more: list[str], payload: bytes, now_s: float) -> None:
        now_ms, early = round(time.time() * 1000), False
        for observation in observations(payload):
            if observation.time_ms > now_ms + EARLY_MS:  # it would be the patient's latest until then
                early = True
                continue
            values, set_aside = observation.values()
            self._set_aside += set_aside
            self._patients.add(
                observation.patient_id, observation.time_ms, values, observation.facts(), now_ms
            )
            self._scores.pop(observation.patient_id.casefold(), None)
        if early:
            raise Rejected("early", "an observation is more than 10 minutes in the future; check the clocks")

    def tick(self, now_s: float) -> None:
        if not self._due.due():
            return
        present = {
            name.casefold(): name for name in self._patients.present(round(time.time() * 1000) - LISTED_MS)
        }
        self._scores = {key: score for key, score in self._scores.items() if key in present}
        if stays := [
            self._patients.stay(name, NEEDED_H) for key, name in present.items() if key not in self._scores
        ]:
            for stay, score in zip(
                stays, score_stays(stays, self._node, self._model, self._thresholds), strict=True
            ):
                self._scores[stay.patient.casefold()] = score
                if score.urgency == "urgent" and (hour := hour_of(stay.latest_ms)) != stay.urgent_hour:
                    if stay.urgent_hour is None or hour - stay.urgent_hour > REARM_H:
                        self._advise(
                            Advisory(
                                kind="vitals", time_ms=hour * HOUR_MS, patient=stay.patient, bed=stay.bed
                            )
                        )
                    self._patients.mark_urgent(stay.patient, hour)
        ranked = sorted(self._scores.values(), key=lambda score: score.rank)[:MAX_PATIENTS]
        self._tell(
            "patients", PatientList(patients=ranked, set_aside=self._set_aside).model_dump_json().encode()
        )

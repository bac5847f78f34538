"""Play files of vitals as the messages that bedside monitors would publish."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mibes.core.errors import MibesError
from mibes.core.times import HOUR_MS
from mibes.learning.simulator import ReplayOptions, TimedMessage, chosen
from mibes.site import Site
from mibes.tasks.vitals.cohort import Cohort
from mibes.tasks.vitals.files import gather
from mibes.tasks.vitals.live import MAX_PATIENTS
from mibes.tasks.vitals.measures import MEASURES

log = logging.getLogger(__name__)


def vitals_messages(site: Site, path: Path, options: ReplayOptions) -> list[TimedMessage]:
    """The stays all begin together, so long ago that the longest ends with the last whole hour.

    A patient goes to the node of their own site if there is one, and otherwise to the first.
    """
    cohort = gather([path]).cohort()
    places = chosen(
        {patient.name: place for place, patient in enumerate(cohort.patients)}, options.only, "patient"
    )
    if len(places) > MAX_PATIENTS:
        raise MibesError(
            f"{path}: has {len(places):,} patients, and a replay may have {MAX_PATIENTS:,}. Pick some with --only."
        )
    nodes = {node.casefold(): node for node in site.layout.nodes}
    first_node = site.layout.nodes[0]
    homes = {place: cohort.patients[place].node for place in places}
    if strangers := sorted({home for home in homes.values() if home.casefold() not in nodes}):
        log.warning("The site has no node %s, so those patients go to %s.", ", ".join(strangers), first_node)

    first_hour = options.start_ms // HOUR_MS - int(cohort.lengths[places].max()) + 1
    messages = []
    for place, home in homes.items():
        topic = site.topics.to_node(nodes.get(home.casefold(), first_node), "vitals")
        for hour, body in enumerate(_observations(cohort, place, first_hour)):
            messages.append(TimedMessage(3600 * hour, topic, json.dumps(body).encode()))
    return sorted(messages)


def _observations(cohort: Cohort, place: int, first_hour: int) -> Iterator[dict[str, Any]]:
    """One for each hour of a stay. The last gives the outcome, if it is known."""
    patient = cohort.patients[place]
    index = cohort.starts[place] + np.arange(cohort.lengths[place])
    facts = {
        name: fact for name, fact in (("age", patient.age), ("male", patient.male)) if not np.isnan(fact)
    }
    hours = zip(cohort.hours.values(index), cohort.hours.ages_h(index), strict=True)
    for hour, (values, ages_h) in enumerate(hours):
        time_ms = (first_hour + hour) * HOUR_MS
        body = {"patient_id": patient.name, "time_ms": time_ms, **facts}
        body |= {
            MEASURES[column].name: round(float(values[column]), 4) for column in np.flatnonzero(ages_h == 0)
        }
        if hour == len(index) - 1 and not np.isnan(patient.onset_hour):
            to_onset_h = float(cohort.hours.rows["to_onset_h"][index[-1]])
            body["sepsis"] = bool(np.isfinite(to_onset_h))
            if body["sepsis"]:
                body["onset_ms"] = round(time_ms + to_onset_h * HOUR_MS)
        yield body

"""Play files as the messages that a wearable's gateway or a bedside monitor would publish."""

import json
import logging
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from mibes.core.errors import MibesError
from mibes.core.times import UNIX_FROM_S
from mibes.messaging.payloads import MAX_PATIENTS
from mibes.messaging.sqlite_link import open_link
from mibes.site import Site
from mibes.tasks.fall.files import read_trials
from mibes.tasks.fall.impacts import SAME_FALL_S
from mibes.tasks.fall.motion import MAX_MESSAGE_SAMPLES, MotionMessage
from mibes.tasks.vitals.files import gather
from mibes.tasks.vitals.measures import MEASURES
from mibes.tasks.vitals.store import HOUR_MS

log = logging.getLogger(__name__)
T = TypeVar("T")

MESSAGES_A_SECOND = 200  # nothing holds a publisher back, so it is never faster than this
CONNECT_S = 10.0
MOTION_EVERY_S = 0.5


class Message(NamedTuple):
    due_s: float  # from the start
    topic: str
    payload: bytes


def motion_messages(site: Site, folder: Path, tag: int, only: Sequence[str], start_ms: int) -> list[Message]:
    """The trials one after another, far enough apart to be judged singly. A file's own dates are kept."""
    _require(site, "fall")
    trials = _chosen({trial.name: trial for trial in read_trials([folder], labelled=False)}, only, "trial")
    messages, cursor_s = [], 0.0
    for trial in trials:
        samples, since_s = trial.samples.copy(), trial.samples[:, 0] - trial.samples[0, 0]
        if samples[0, 0] < UNIX_FROM_S:
            samples[:, 0] = start_ms / 1000 + cursor_s + since_s
        batches = since_s // MOTION_EVERY_S + np.arange(len(samples)) // MAX_MESSAGE_SAMPLES
        for rows in np.split(np.arange(len(samples)), np.flatnonzero(np.diff(batches)) + 1):
            payload = MotionMessage.of(samples[rows]).model_dump_json().encode()
            messages.append(Message(cursor_s + since_s[rows[-1]], site.topics.of("motion", tag), payload))
        cursor_s += since_s[-1] + SAME_FALL_S
    return messages


def vitals_messages(site: Site, path: Path, only: Sequence[str], now_ms: int) -> list[Message]:
    """The stays all begin together, so long ago that the longest ends with the last whole hour.

    A patient goes to the node of their own site if there is one, and otherwise to the first.
    """
    _require(site, "vitals")
    cohort, nodes = gather([path]).cohort(), {node.casefold(): node for node in site.layout.nodes}
    places = _chosen({patient.name: place for place, patient in enumerate(cohort.patients)}, only, "patient")
    if len(places) > MAX_PATIENTS:
        raise MibesError(
            f"{path}: has {len(places):,} patients, and a replay may have {MAX_PATIENTS:,}. Pick some with --only."
        )
    if strangers := {
        cohort.patients[p].node for p in places if cohort.patients[p].node.casefold() not in nodes
    }:
        log.warning(
            "The site has no node %s, so those patients go to %s.",
            ", ".join(sorted(strangers)),
            site.layout.nodes[0],
        )
    messages, first_hour = [], now_ms // HOUR_MS - int(cohort.lengths[places].max()) + 1
    for place in places:
        patient = cohort.patients[place]
        index = cohort.starts[place] + np.arange(cohort.lengths[place])
        rows, values, ages_h = (
            cohort.hours.rows[index],
            cohort.hours.values(index),
            cohort.hours.ages_h(index),
        )
        topic = site.topics.to_node(nodes.get(patient.node.casefold(), site.layout.nodes[0]), "vitals")
        facts = {
            name: fact for name, fact in (("age", patient.age), ("male", patient.male)) if not np.isnan(fact)
        }
        for hour, row in enumerate(rows):
            body = {"patient_id": patient.name, "time_ms": (first_hour + hour) * HOUR_MS, **facts}
            body |= {
                MEASURES[at].name: round(float(values[hour, at]), 4)
                for at in np.flatnonzero(ages_h[hour] == 0)
            }
            if hour == len(rows) - 1 and not np.isnan(to_onset_h := float(row["to_onset_h"])):
                onset = (
                    {"onset_ms": round((first_hour + hour + to_onset_h) * HOUR_MS)}
                    if np.isfinite(to_onset_h)
                    else {}
                )
                body |= {"sepsis": bool(onset), **onset}
            messages.append(Message(3600 * hour, topic, json.dumps(body).encode()))
    return sorted(messages)


def publish(site: Site, messages: Iterable[Message], speed: float) -> None:
    """`speed` 1 is real time, and 0 as fast as is safe."""
    with open_link(site, []) as link:
        deadline_s = time.monotonic() + CONNECT_S
        while not link.connected:
            if time.monotonic() > deadline_s:
                raise MibesError(f"{link.complaint or 'The broker cannot be reached'}.")
            time.sleep(0.05)
        started_s = time.monotonic()
        for due_s, topic, payload in messages:
            wait_s = due_s / speed - (time.monotonic() - started_s) if speed else 0
            time.sleep(max(wait_s, 1 / MESSAGES_A_SECOND))
            link.publish(topic, payload)
        time.sleep(0.5)  # for the last ones to leave


def _require(site: Site, task: str) -> None:
    if task not in site.watched:
        raise MibesError(
            f'{site.root / "site.toml"}: add "{task}" to `tasks`, and restart the bridge and the nodes.'
        )


def _chosen(known: dict[str, T], only: Sequence[str], word: str) -> list[T]:
    folded = {name.casefold(): value for name, value in known.items()}
    if unknown := [name for name in only if name.casefold() not in folded]:
        raise MibesError(
            f"There is no {word} {unknown[0]!r}. The first few are: {', '.join(list(known)[:5])}."
        )
    return [folded[name.casefold()] for name in only] or list(known.values())

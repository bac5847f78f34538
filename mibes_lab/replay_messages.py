"""Play files as the messages that a wearable's gateway would publish."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from mibes.errors import MibesError
from mibes.links import open_link
from mibes.motion import MAX_MESSAGE_SAMPLES, MotionMessage, read_trials
from mibes.site import Site
from mibes.tasks.fall.impacts import SAME_FALL_S
from mibes.times import UNIX_FROM_S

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

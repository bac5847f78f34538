"""A person's action on an alarm, and how one from the command line reaches a running bridge."""

import fcntl
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from gateway_bridge.alarms.lifecycle import Outcome
from gateway_bridge.delivery.spool import Impact, Spool
from mibes.errors import MibesError
from mibes.files import write_atomically
from mibes.site import Site

ANSWER_S = 10.0
NEAR_MS = 300_000


class Request(BaseModel):
    """With an outcome it closes the alarm, and without one it acknowledges it."""

    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    alarm: int
    by: str = Field(min_length=1, max_length=140)
    outcome: Outcome | None = None
    note: str = Field("", max_length=1000)
    room: str | None = Field(None, max_length=64)


class MissedFall(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    impact: Impact
    by: str = Field(min_length=1, max_length=140)
    note: str = Field("", max_length=1000)

    @classmethod
    def near(cls, site: Site, tag: int, time_ms: int, by: str, note: str) -> "MissedFall":
        """Nobody knows the second of a fall, so it is taken to be the strongest impact near the time given."""
        if "fall" not in site.watched:
            raise MibesError('This site does not watch for falls: its `tasks` lack "fall".')
        with Spool(site) as spool:
            impact = spool.strongest_impact(tag, time_ms - NEAR_MS, time_ms + NEAR_MS)
        if impact is None:
            raise MibesError(
                f"{site.tag_name(tag)} had no impact within {NEAR_MS // 60_000} minutes of that time, "
                "so there is no motion to learn from. Check the time and the tag."
            )
        return cls(impact=impact, by=by, note=note)

    @property
    def words(self) -> str:
        moment = datetime.fromtimestamp(self.impact.time_ms / 1000).astimezone()
        return f"an impact of {self.impact.peak_g:.1f} g on {moment:%d %b at %H:%M:%S %Z}"


Action = Request | MissedFall


@contextmanager
def sole_writer(site: Site, wait_s: float = 0.0) -> Iterator[bool]:
    """Whether this process has the alarm log to itself. The lock is on a folder, so it needs no writable disk."""
    folder, deadline_s = os.open(site.root, os.O_RDONLY), time.monotonic() + wait_s
    try:
        while not (locked := _lock(folder)) and time.monotonic() < deadline_s:
            time.sleep(0.05)
        yield locked
    finally:
        os.close(folder)


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _folder(site: Site) -> Path:
    return site.state / "requests"


def ask_bridge(site: Site, request: Action) -> None:
    question = _folder(site) / f"{secrets.token_hex(8)}.json"
    answer, deadline_s = question.with_suffix(".answer"), time.monotonic() + ANSWER_S
    write_atomically(question, request.model_dump_json().encode())
    try:
        while not answer.exists():
            if time.monotonic() > deadline_s:
                raise MibesError("The bridge is running, but did not answer. See its log.")
            time.sleep(0.02)
        if refusal := answer.read_text():
            raise MibesError(refusal)
    finally:
        question.unlink(missing_ok=True)
        answer.unlink(missing_ok=True)


def answer_requests(site: Site, act: Callable[[Action], None]) -> None:
    with suppress(OSError):
        _folder(site).mkdir(exist_ok=True)
        for question in _folder(site).glob("*.json"):
            contents, refusal = question.read_bytes(), ""
            question.unlink()
            try:
                act(TypeAdapter(Action).validate_json(contents))
            except (MibesError, ValidationError) as error:
                refusal = str(error)
            write_atomically(question.with_suffix(".answer"), refusal.encode())

"""The test round. A press counts as a test only if the tester both announced it and then confirms it.

| The pendant is | for at most | and then                                                      |
|----------------|-------------|---------------------------------------------------------------|
| `waiting`      | 30 s        | its next press is `heard`. Without one, the test just ends    |
| `heard`        | 30 s        | it has passed if the tester confirms. Otherwise it is a call  |

A second press, a "that was not me", or a restart of the bridge also makes it a call.
"""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from gateway_bridge.now import Now
from mibes.core.errors import MibesError

STEP_S = 30.0
RESET_S = 60.0  # how long a tested tag may go on calling before that is a fault


class Trial(NamedTuple):
    by: str
    until_s: float
    pressed_ms: int | None = None

    @property
    def state(self) -> Literal["waiting", "heard"]:
        return "waiting" if self.pressed_ms is None else "heard"


class PendantTests:
    def __init__(self, passed: Mapping[str, Any], unconfirmed: Mapping[str, int]) -> None:
        # By tag
        self.passed = {int(tag): dict(record) for tag, record in passed.items()}
        self.trials = {int(tag): Trial("", -math.inf, pressed_ms) for tag, pressed_ms in unconfirmed.items()}
        self._passed_s: dict[int, float] = {}
        # For the bridge to take, and remember
        self.passed_changes: dict[int, dict[str, Any]] = {}
        self.unconfirmed_changes: dict[int, int | None] = {}

    def start(self, tag: int, by: str, now: Now) -> None:
        """A person tests one pendant at a time."""
        own = [other for other, trial in self.trials.items() if trial.by == by or other == tag]
        if any(self.trials[other].pressed_ms for other in own):
            raise MibesError("A press is waiting to be confirmed. Say first whether it was yours.")
        for other in own:
            del self.trials[other]
        self.trials[tag] = Trial(by, now.monotonic_s + STEP_S)

    def takes(self, tag: int, age_s: float, now: Now) -> bool:
        """Whether this new press is the one that a tester announced. Any other ends the test."""
        trial = self.trials.get(tag)
        if trial is None:
            return False
        was_pressed_in_time = (
            trial.until_s - STEP_S <= now.monotonic_s - age_s and now.monotonic_s <= trial.until_s
        )
        if trial.pressed_ms or not was_pressed_in_time:
            self._end(tag)
            return False
        self.trials[tag] = Trial(trial.by, now.monotonic_s + STEP_S, now.utc_ms)
        self.unconfirmed_changes[tag] = now.utc_ms
        return True

    def confirm(self, tag: int, by: str, now: Now) -> None:
        trial = self.trials.get(tag)
        if trial is None or trial.pressed_ms is None or trial.by != by:
            raise MibesError("No press of yours is waiting. If it has become a call, close that as a test.")
        self._end(tag)
        self.passed[tag] = self.passed_changes[tag] = {"time_ms": trial.pressed_ms, "by": by}
        self._passed_s[tag] = now.monotonic_s

    def give_up(self, tag: int) -> None:
        if tag in self.trials:
            self.trials[tag] = self.trials[tag]._replace(until_s=-math.inf)

    def take_calls(self, now: Now) -> dict[int, int]:
        """End the tests whose time is up. Returns when each press was made that nobody has confirmed."""
        ended = {
            tag: self._end(tag) for tag, trial in list(self.trials.items()) if now.monotonic_s > trial.until_s
        }
        return {tag: trial.pressed_ms for tag, trial in ended.items() if trial.pressed_ms}

    def excuses(self, tag: int, now: Now) -> bool:
        """For a tag that is still in alarm, with no call open."""
        is_heard = tag in self.trials and self.trials[tag].state == "heard"
        return is_heard or now.monotonic_s - self._passed_s.get(tag, -math.inf) < RESET_S

    def _end(self, tag: int) -> Trial:
        trial = self.trials.pop(tag)
        if trial.pressed_ms:
            self.unconfirmed_changes[tag] = None
        return trial

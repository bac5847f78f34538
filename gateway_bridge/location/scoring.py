"""Run the room and door models. Each has a thread of its own, so that no model can delay a press."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from gateway_bridge.supervision import Worker
from mibes.core.pacing import Every
from mibes.core.records import Window
from mibes.learning.release.model_sync import ModelWatch
from mibes.learning.release.released_model import Model
from mibes.site import Site
from mibes.tasks.door.live import DoorEvidence, DoorFollower
from mibes.tasks.room.live import RoomFollower

log = logging.getLogger(__name__)
Answers = TypeVar("Answers", covariant=True)

PAUSE_S = 0.2
LOOK_FOR_MODEL_S = 0.5
MAX_BATCH = 500
MAX_WAITING = 20_000


class RoomAnswers(NamedTuple):
    model: Model | None
    trouble: str  # why a released model is not in use
    asked_s: float  # when the newest of the windows arrived
    rooms: dict[int, tuple[str, str | None]]  # by tag: the room, and any runner-up


class DoorAnswers(NamedTuple):
    model: Model | None  # None while the rule answers
    trouble: str
    evidence: list[DoorEvidence]


class Scorer(Protocol[Answers]):
    task: str

    def use(self, model: Model | None, trouble: str = "") -> None: ...

    def score(self, windows: Sequence[Window], asked_s: float) -> Answers: ...


class RoomScorer:
    task = "room"

    def __init__(self, site: Site) -> None:
        self._layout = site.layout
        self._follower: RoomFollower | None = None
        self._trouble = ""

    def use(self, model: Model | None, trouble: str = "") -> None:
        self._follower = RoomFollower(model, self._layout.rooms) if model else None
        self._trouble = trouble

    def score(self, windows: Sequence[Window], asked_s: float) -> RoomAnswers:
        rooms = {}
        if self._follower:
            try:
                rooms = self._follower.answers([window for window in windows if self._is_usable(window)])
            except Exception as error:  # whatever a model does, the rule must take over
                log.exception("The room model failed")
                self.use(None, f"it failed with {type(error).__name__}")
        model = self._follower.model if self._follower else None
        return RoomAnswers(model, self._trouble, asked_s, rooms)

    def _is_usable(self, window: Window) -> bool:
        return any(self._layout.column(reading.anchor) is not None for reading in window.readings)


class DoorScorer:
    """The bridge does this itself, as it has every window, and an exit is then watched while a node is away."""

    task = "door"

    def __init__(self, site: Site) -> None:
        self._follower = DoorFollower(site.layout)
        self._model: Model | None = None
        self._trouble = ""

    def use(self, model: Model | None, trouble: str = "") -> None:
        self._model = model
        self._trouble = trouble

    def score(self, windows: Sequence[Window], asked_s: float) -> DoorAnswers:
        seconds = self._follower.seconds(windows)
        if self._model:
            try:
                return DoorAnswers(self._model, "", self._follower.evidence(seconds, self._model))
            except Exception as error:  # whatever a model does, the rule must take over
                log.exception("The door model failed")
                self.use(None, f"it failed with {type(error).__name__}")
        return DoorAnswers(None, self._trouble, self._follower.evidence(seconds, None))


class ScoringQueue(Generic[Answers]):
    """Takes windows from the main loop, and hands back a scorer's answers. It also takes up each new model."""

    def __init__(self, site: Site, scorer: Scorer[Answers], on_answers: Callable[[Answers], None]) -> None:
        self.task = scorer.task
        self.dropped = 0
        self._scorer = scorer
        self._models = ModelWatch(site, scorer.task, scorer.use)
        self._on_answers = on_answers
        self._answered_s = 0.0
        self._waiting: deque[tuple[Window, float]] = deque()  # with when each arrived

    def is_catching_up(self, now_s: float) -> bool:
        """Whether a replay should be slowed. It never is for a model that hangs, as a press may be behind it."""
        return len(self._waiting) > 4 * MAX_BATCH and now_s - self._answered_s < 1

    def add(self, windows: Sequence[Window], now_s: float) -> None:
        room_left = MAX_WAITING - len(self._waiting)
        self._waiting += [(window, now_s) for window in windows[:room_left]]
        self.dropped += len(windows[room_left:])

    def run(self, worker: Worker) -> None:
        looks = Every(LOOK_FOR_MODEL_S)
        while worker.wait(0 if len(self._waiting) >= MAX_BATCH else PAUSE_S):
            if looks.due():
                self._models.look()
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), MAX_BATCH))]
            asked_s = batch[-1][1] if batch else 0.0
            self._on_answers(self._scorer.score([window for window, _ in batch], asked_s))
            self._answered_s = time.monotonic()

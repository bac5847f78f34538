"""From each second's evidence to a steady answer."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from mibes.tasks.room.settings import RoomPlan

NEIGHBOURS = "neighbours"  # in a plan's facts: the pairs of rooms that walks have shown to adjoin
UNSEEN = "unseen"  # also there: the rooms of which training had no example
JUMP_SHARE = 0.003  # of moves, go to a room that is not known to adjoin
LONGEST_SILENCE_S = 60  # after this, the belief is as vague as it needs to be
LEAST_EVIDENCE = 1e-12  # so that no second can rule a room out for good
CLOSE_CALL = 0.2  # the runner-up is named when it has at least this share of the answer's probability

Belief = NDArray[np.float64]


def known_rooms(plan: RoomPlan) -> list[str]:
    unseen = plan.facts.get(UNSEEN, ())
    return [room for place, room in enumerate(plan.layout.rooms) if place not in unseen]


class Decoder(ABC):
    """Follows one tag. Its room changes only when another leads by the plan's margin."""

    def __init__(self, plan: RoomPlan) -> None:
        self.room = 0
        self._margin = plan.settings.margin
        self._belief: Belief | None = None

    @abstractmethod
    def _updated(self, belief: Belief | None, probabilities: NDArray[np.float32], after_s: int) -> Belief: ...

    def step(self, probabilities: NDArray[np.float32], after_s: int = 1) -> None:
        """`after_s` is the time since the last step, which is more than 1 after a silence."""
        is_first = self._belief is None
        self._belief = self._updated(self._belief, probabilities, after_s)
        leader = int(self._belief.argmax())
        if is_first or self._belief[leader] - self._belief[self.room] > self._margin:
            self.room = leader

    @property
    def runner_up(self) -> int | None:
        """The likeliest other room, if the call is close."""
        if self._belief is None or len(self._belief) < 2:
            return None
        others = self._belief.copy()
        others[self.room] = -1
        rival = int(others.argmax())
        return rival if others[rival] >= CLOSE_CALL * self._belief[self.room] else None


class RoomFilter(Decoder):
    """The forward filter of a hidden Markov model, in which people mostly stay, and otherwise go next door."""

    def __init__(self, plan: RoomPlan, moves: NDArray[np.float64]) -> None:
        super().__init__(plan)
        self._moves = moves

    def _updated(self, belief: Belief | None, probabilities: NDArray[np.float32], after_s: int) -> Belief:
        if belief is None:
            belief = np.ones(len(probabilities))
        else:
            for _ in range(min(after_s, LONGEST_SILENCE_S)):
                belief = belief @ self._moves
        belief = belief * (probabilities + LEAST_EVIDENCE)
        return np.asarray(belief / belief.sum())


class Smoother(Decoder):
    """For a network that was not solved from sums, and so knows nothing of which rooms adjoin."""

    def __init__(self, plan: RoomPlan) -> None:
        super().__init__(plan)
        self._smoothing = plan.settings.smoothing

    def _updated(self, belief: Belief | None, probabilities: NDArray[np.float32], after_s: int) -> Belief:
        if belief is None:
            return probabilities.astype(np.float64)
        return belief + self._smoothing * (probabilities - belief)


class Decoders:
    """Makes a decoder for each tag or walk, of the kind that the plan calls for."""

    def __init__(self, plan: RoomPlan) -> None:
        self._plan = plan
        self._moves = _moves(plan) if NEIGHBOURS in plan.facts else None

    def new(self) -> Decoder:
        return Smoother(self._plan) if self._moves is None else RoomFilter(self._plan, self._moves)


def _moves(plan: RoomPlan) -> NDArray[np.float64]:
    """The chance of each room a second later. It uses only whether rooms adjoin, and never the surveyor's route."""
    count = len(plan.layout.rooms)
    adjoins = np.zeros((count, count))
    for one, other in plan.facts[NEIGHBOURS]:
        adjoins[one, other] = adjoins[other, one] = 1
    # A room with no known neighbour may adjoin any.
    is_alone = ~adjoins.any(axis=1)
    adjoins[is_alone] = 1
    leaving = (1 - JUMP_SHARE) * adjoins / adjoins.sum(axis=1, keepdims=True) + JUMP_SHARE / count
    return np.asarray(plan.settings.stay * np.eye(count) + (1 - plan.settings.stay) * leaving)

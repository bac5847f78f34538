"""A vector that a node carries through a run. A change to it holds only if that round's move was counted."""

import numpy as np
from numpy.typing import NDArray

from client_app.memory import Memory

Vector = NDArray[np.float32]


class Carried:
    def __init__(self, memory: Memory, name: str, run: int, last_counted: int, size: int) -> None:
        self._memory = memory
        self._name = name
        self._run = run
        self.value: Vector = np.zeros(size, np.float32)
        kept = memory.recall(name)
        if kept and kept["run"].item() == run:
            has_counted = kept["round"].item() == last_counted
            self.value = kept["offered" if has_counted else "before"]

    def offer(self, changed: Vector, server_round: int) -> None:
        """The next message says whether this round counted."""
        numbers = {"run": np.array([self._run]), "round": np.array([server_round])}
        self._memory.keep(self._name, {"before": self.value, "offered": changed, **numbers})

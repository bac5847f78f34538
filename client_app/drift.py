"""A node's part in drift correction: the sum of its moves that have counted in this run. See docs/methods.md."""

import numpy as np
from numpy.typing import NDArray

from client_app.memory import Memory

Vector = NDArray[np.float32]


class Drift:
    def __init__(self, memory: Memory, task: str, run: int, last_counted: int, size: int) -> None:
        self._memory = memory
        self._name = f"{task}-drift"
        self._run = run
        self.total: Vector = np.zeros(size, np.float32)
        kept = memory.recall(self._name)
        if kept and kept["run"].item() == run:
            has_counted = kept["round"].item() == last_counted
            self.total = kept["total"] + has_counted * kept["move"]

    def offer(self, move: Vector, server_round: int) -> None:
        """The next message says whether this move counted."""
        numbers = {"run": np.array([self._run]), "round": np.array([server_round])}
        self._memory.keep(self._name, {"total": self.total, "move": move, **numbers})

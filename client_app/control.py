"""A node's part in SCAFFOLD (Karimireddy et al., 2020), with the second of its ways to update a control variate.

A variate is kept as the move that a round would make for each unit of learning rate. The server's follows from the
mean move, so a node sends nothing more than it does for FedAvg.
"""

import numpy as np
from numpy.typing import NDArray

from client_app.memory import Memory

Vector = NDArray[np.float32]


class Control:
    def __init__(self, memory: Memory, task: str, run: int, last_counted: int, shared: Vector) -> None:
        self._memory = memory
        self._name = f"{task}-control"
        self._run = run
        self._shared = shared
        self._own: Vector = np.zeros_like(shared)
        kept = memory.recall(self._name)
        if kept and kept["run"].item() == run:
            self._own = kept["offered" if kept["round"].item() == last_counted else "own"]

    def correction(self, rate: float) -> Vector:
        """What to add over the round, so that this node's own pull gives way to that of all."""
        return (self._shared - self._own) * np.float32(rate)

    def offer(self, move: Vector, rate: float, server_round: int) -> None:
        """The next message says whether this move counted."""
        offered = (move - self.correction(rate)) / np.float32(rate)
        numbers = {"run": np.array([self._run]), "round": np.array([server_round])}
        self._memory.keep(self._name, {"own": self._own, "offered": offered, **numbers})

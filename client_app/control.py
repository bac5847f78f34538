"""A node's part in SCAFFOLD (Karimireddy et al., 2020), with the second of its ways to update a control variate.

A variate is kept as the move that a round would make for each unit of learning rate. The server's follows from the
mean move, so a node sends nothing more than it does for FedAvg.
"""

import numpy as np

from client_app.carried import Carried, Vector
from client_app.memory import Memory


class Control:
    def __init__(self, memory: Memory, task: str, run: int, last_counted: int, shared: Vector) -> None:
        self._shared = shared
        self._own = Carried(memory, f"{task}-control", run, last_counted, len(shared))

    def correction(self, rate: float) -> Vector:
        """What to add over the round, so that this node's own pull gives way to that of all."""
        return (self._shared - self._own.value) * np.float32(rate)

    def offer(self, move: Vector, rate: float, server_round: int) -> None:
        self._own.offer((move - self.correction(rate)) / np.float32(rate), server_round)

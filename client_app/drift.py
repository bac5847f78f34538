"""A node's part in drift correction: the sum of its moves that have counted in this run. See docs/methods.md."""

from client_app.carried import Carried, Vector
from client_app.memory import Memory


class Drift:
    def __init__(self, memory: Memory, task: str, run: int, last_counted: int, size: int) -> None:
        self._carried = Carried(memory, f"{task}-drift", run, last_counted, size)
        self.total = self._carried.value

    def offer(self, move: Vector, server_round: int) -> None:
        self._carried.offer(self.total + move, server_round)

"""From one second's evidence to a steady answer."""

import numpy as np
from numpy.typing import NDArray


class Decoder:
    """Smooths probabilities, and changes room only when another leads by `margin`."""

    def __init__(self, first: NDArray[np.float32], *, smoothing: float, margin: float) -> None:
        self._smoothing, self._margin = smoothing, margin
        self.belief = first
        self.room = int(first.argmax())

    def step(self, probabilities: NDArray[np.float32]) -> None:
        self.belief = self.belief + self._smoothing * (probabilities - self.belief)
        leader = int(self.belief.argmax())
        if self.belief[leader] - self.belief[self.room] > self._margin:
            self.room = leader

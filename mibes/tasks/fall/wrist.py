"""A made-up wrist at 20 Hz. It is enough to try the software with, and says nothing about real falls."""

import numpy as np
from numpy.typing import NDArray

from mibes.tasks.fall.motion import Samples

RATE_HZ = 20
LYING_S = 20


class Wrist:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._pace_hz = rng, rng.uniform(1.4, 2.0)
        self._down = self._direction()
        self._coming = np.zeros((0, 3))  # what it is in the middle of

    def fall(self) -> None:
        """A moment of near weightlessness while the arm turns, a blow that dies away, and then stillness."""
        rng, before = self._rng, self._down
        self._down = self._direction()
        shares = np.linspace(0, 1, rng.integers(8, 14))[:, None]
        falling = ((1 - shares) * before + shares * self._down) * (
            1 - rng.uniform(0.5, 0.9) * np.sin(np.pi * shares / 2)
        )
        lying = self._down + rng.normal(0, 0.015, (LYING_S * RATE_HZ, 3))
        self._coming = np.vstack([falling + rng.normal(0, 0.1, falling.shape), self._blow(3.5, 6, 5), lying])

    def knock(self) -> None:
        """As against a table, or in sitting down hard."""
        calm = self._down + self._rng.normal(
            0, 0.05, (self._rng.integers(8, 14), 3)
        )  # as long as a fall takes
        self._coming = np.vstack([calm, self._blow(2, 5, 2)])

    def second(self, start_s: float, *, walking: bool) -> Samples:
        rng, times_s = self._rng, start_s + np.arange(RATE_HZ) / RATE_HZ
        if not len(self._coming) and rng.random() < 0.01:
            self.knock()
        coming, self._coming = self._coming[:RATE_HZ], self._coming[RATE_HZ:]
        before = self._down
        if len(coming) < RATE_HZ:
            turned = before + rng.normal(0, 0.15, 3)
            self._down = turned / np.linalg.norm(turned)
        swing = 0.35 * walking * np.sin(2 * np.pi * self._pace_hz * times_s)[:, None]
        axes = np.linspace(before, self._down, RATE_HZ) * (1 + swing) + rng.normal(0, 0.05, (RATE_HZ, 3))
        axes[: len(coming)] = coming
        return np.column_stack([times_s + rng.uniform(0, 0.01, RATE_HZ), axes]).round(3)

    def _blow(self, least_g: float, most_g: float, ringing: int) -> NDArray[np.float64]:
        strength = self._rng.uniform(least_g, most_g) * np.exp(-np.arange(3 * ringing) / ringing * 2)
        return np.asarray(self._down + strength[:, None] * [self._direction() for _ in strength])

    def _direction(self) -> NDArray[np.float64]:
        vector = self._rng.normal(size=3)
        return np.asarray(vector / np.linalg.norm(vector))

"""From each second's evidence to a steady side of the door."""

import math

from mibes.tasks.door.settings import DoorSettings

RULE_SMOOTHING = 0.7
RULE_MARGIN = 0.4


class Side:
    """Smooths the probability of being inside, and changes side only once it is past a half by a margin."""

    def __init__(self, settings: DoorSettings | None, inside: bool | None = None) -> None:
        """Without settings, the rule's. `inside` is None until a side is clear."""
        self.inside = inside
        self._smoothing = settings.smoothing if settings else RULE_SMOOTHING
        self._margin = settings.margin if settings else RULE_MARGIN
        self._belief = 0.5 if inside is None else float(inside)

    def step(self, logit: float) -> None:
        probability = (1 + math.tanh(logit / 2)) / 2
        self._belief += self._smoothing * (probability - self._belief)
        if abs(self._belief - 0.5) > self._margin:
            self.inside = self._belief > 0.5

"""How far a node may move the weights in one round. Each node keeps to it, and the server checks what it can see."""

import math

from mibes.learning.settings import Settings

USUAL_TIMES = 4.0  # as long as the mean move of the round before
STEP_TIMES = 2.0  # Adam moves a weight by about its learning rate a step, at the most


def longest_possible(settings: Settings, examples: int, parameters: int) -> float:
    """No honest training on this many examples goes further."""
    steps = settings.steps or settings.epochs * math.ceil(examples / settings.batch)
    return STEP_TIMES * settings.learning_rate * steps * math.sqrt(parameters)

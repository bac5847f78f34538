"""Which of an answer's sums rest on too few people to be shown to the server."""

from collections import Counter
from collections.abc import Iterable, Mapping

from mibes.learning.messages import flower_keys as keys

FEWEST_PEOPLE = 5
TRAINING, VALIDATION, HELD_OUT = PARTS = ("training", "validation", "held-out")

People = Mapping[
    str, int
]  # by part, and counted only up to FEWEST_PEOPLE. Empty where the rule does not apply


def part_behind(sum_name: str) -> str:
    if sum_name.startswith(keys.TALLY):
        return HELD_OUT
    return VALIDATION if sum_name == keys.CALIBRATION else TRAINING


def small_parts(nodes: Iterable[People]) -> set[str]:
    """Those in which these nodes together have some people, but not enough."""
    total: Counter[str] = Counter()
    for people in nodes:
        total.update(people)
    return {part for part, count in total.items() if 0 < count < FEWEST_PEOPLE}

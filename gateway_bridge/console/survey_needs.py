"""What each room still needs before a model can be trained, scored and released."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mibes.learning.splits import is_validation_group
from mibes.site import Site

TRAINING_S = 120
TRAINING_WALKS = 2
CHECK_S = 60  # on walks that are set aside for scoring
SHORTEST_VISIT_S = 20  # that the page asks for, in a room that lacks only another walk


class Need(NamedTuple):
    room: str
    training_s: int  # that are still missing, as the next two are
    training_walks: int
    check_s: int

    @property
    def is_met(self) -> bool:
        return not (self.training_s or self.training_walks or self.check_s)


def needs_of(site: Site, seconds: dict[str, Counter[str]]) -> list[Need]:
    """`seconds` is by room and walk."""
    listed = site.file.training.validation.get("room")
    needs = []
    for room in site.file.rooms:
        by_walk = seconds.get(room, Counter())
        checks = {walk for walk in by_walk if (walk in listed if listed else is_validation_group(walk))}
        training = [length_s for walk, length_s in by_walk.items() if walk not in checks]
        walks_missing = max(TRAINING_WALKS - len(training), 0)
        training_s = max(TRAINING_S - sum(training), SHORTEST_VISIT_S * walks_missing, 0)
        needs.append(
            Need(room, training_s, walks_missing, max(CHECK_S - sum(by_walk[walk] for walk in checks), 0))
        )
    return needs


def wants_check(needs: Sequence[Need], under_way: list[bool]) -> bool:
    """Whether a new walk should be a check walk. It is the kind of which more is missing, and that nobody is on."""
    training_missing = sum(need.training_s for need in needs) / TRAINING_S
    check_missing = sum(need.check_s for need in needs) / CHECK_S
    if not check_missing or any(under_way):
        return False
    return bool(under_way) or check_missing > training_missing

"""Who is on duty on which floors, and where each person is paged."""

from collections.abc import Collection
from typing import NamedTuple

SHIFT_S = 14 * 3600  # after this, someone who forgot to go off duty no longer keeps calls from the others


class Duty(NamedTuple):
    name: str
    floors: frozenset[str]  # empty when off duty
    address: str | None


class Rota(NamedTuple):
    staff: tuple[Duty, ...] = ()

    @property
    def covered(self) -> frozenset[str]:
        return frozenset(floor for duty in self.staff for floor in duty.floors)


def concerns(floors: Collection[str], floor: str | None, covered: Collection[str]) -> bool:
    """Whether a call that has not escalated goes to someone who covers `floors`."""
    return floor in floors or floor not in covered

"""Which examples are trained on, which choose thresholds, and which are held out for scoring.

On a live site nobody names the test groups, so each group has a standing part, which follows from a hash of its
name. It is therefore the same in every zone and in every run.
"""

import hashlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.learning.examples import TEST, TRAINING, UNASSIGNED, VALIDATION, Examples
from mibes.learning.plan import Plan


class Parts(NamedTuple):
    training: NDArray[np.bool_]
    validation: NDArray[np.bool_]  # to choose thresholds on
    held_out: NDArray[np.bool_]

    @property
    def usable(self) -> NDArray[np.bool_]:
        return self.training | self.validation


def stable_hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def standing_part(group: str) -> int:
    """About one group in five decides releases, and another one in five is there to choose thresholds."""
    return {0: TEST, 1: VALIDATION}.get(stable_hash(group) % 5, TRAINING)


def is_validation_group(group: str) -> bool:
    """Whether the group is one of those that decide releases, and are never trained on."""
    return standing_part(group) == TEST


def parts_of(examples: Examples) -> NDArray[np.int8]:
    """The data's own split and, where it has none, the standing one."""
    parts = examples.part.copy()
    is_open = parts == UNASSIGNED
    groups, places = np.unique(examples.group[is_open], return_inverse=True)
    parts[is_open] = np.array([standing_part(group) for group in groups.tolist()], np.int8)[places]
    return parts


def held_out(examples: Examples, hold_out: tuple[str, ...] | None) -> NDArray[np.bool_]:
    """The groups that are named or, with None, the test part."""
    return parts_of(examples) == TEST if hold_out is None else np.isin(examples.group, hold_out)


def divide(examples: Examples, plan: Plan[Any], *, needs_validation: bool) -> Parts:
    is_held = held_out(examples, plan.hold_out)
    is_spared = (parts_of(examples) if plan.spares_standing else examples.part) == TEST
    is_free = ~is_held & ~is_spared
    validation = is_free & (parts_of(examples) == VALIDATION if needs_validation else False)
    return Parts(examples.trainable & is_free & ~validation, validation, is_held)


def divide_for_good(examples: Examples) -> Parts:
    """For differential privacy. Whatever the plan says, no group is both trained on and scored, in any run."""
    groups, places = np.unique(examples.group, return_inverse=True)
    is_test = np.bincount(places, parts_of(examples) == TEST, len(groups))[places] > 0
    return Parts(examples.trainable & ~is_test, np.zeros(len(examples), bool), is_test)

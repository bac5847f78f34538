"""Unpack a node's reply, trusting none of it. Every refusal is in the server's own words."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from flwr.app import Message
from flwr.common.constant import ErrorCode
from numpy.typing import NDArray

from mibes.core.errors import Rejected
from mibes.core.layout import zone_of
from mibes.learning.messages import flower_keys as keys
from mibes.learning.privacy.private_runs import FEWEST_AT_A_NODE
from mibes.learning.privacy.small_groups import FEWEST_PEOPLE, PARTS
from mibes.learning.task import Shapes, Sums
from mibes.privacy.fixed_point import OUT_OF_RANGE, Words
from mibes.privacy.masks import BAD_CROWD
from strategies.weighting import Counts

MAX_EXAMPLES = 10**9
MAX_MOVE = 1e6  # far above any trained weight, and far below where a sum could overflow
REFUSALS = {
    keys.OWN_CODE: "runs only a network that is in its own `code` folder",
    keys.OTHER_GROUPS: "answers only with the group_column of its own site file",
    keys.BAD_FILE: "cannot use its table as these settings describe it; see its own log",
    keys.NOT_A_NUMBER: "withheld its answer, which had NaN or infinite values",
    OUT_OF_RANGE: "withheld its answer, which had values too large to be added up",
    keys.NEEDS_MASKS: "answers only under masks; see [privacy] in its site file",
    keys.NEEDS_NOISE: "answers only with a smaller epsilon; see [privacy] in its site file",
    keys.NO_MASK_KEYS: "has no mask keys; run `mibes init` on its site, or install its new kit",
    BAD_CROWD: "did not accept the list of those who had answered; see its own log",
}
SHORTAGES = {
    keys.ALL_HELD_OUT: "has only records that are held back for scoring",
    keys.FEW_PEOPLE: f"has fewer than {FEWEST_PEOPLE} people to train on, and no masks to hide them",
    keys.FEW_GROUPS: f"has too few people for differential privacy, which needs {FEWEST_AT_A_NODE} at a node",
    keys.BUDGET_SPENT: "has spent its privacy budget; see `mibes privacy` there",
}
UNAPPROVED = "refused to run an app that it has not approved; to allow it, run `mibes approve {app}` there"


class Heading(NamedTuple):
    """What a reply says in the open."""

    counts: Counts
    people: dict[str, int]
    shortage: str | None  # why the node has nothing to train on
    was_cut: bool


def read_heading(node: str, reply: Message, shortages: Mapping[str, str]) -> Heading:
    note = _read_note(reply)
    people = _read_people(reply)
    if keys.SHORTAGE in note:
        shortage = {**shortages, **SHORTAGES}.get(str(note[keys.SHORTAGE]), "has nothing to train on")
        return Heading(Counts(zone_of(node), 0, 0), people, shortage, was_cut=False)

    counts: Mapping[str, Any] = reply.content.metric_records.get(keys.COUNTS, {})
    match counts.get(keys.EXAMPLES), counts.get(keys.SEVERE):
        case int(examples), int(severe) if 0 < examples <= MAX_EXAMPLES and 0 <= severe <= examples:
            return Heading(Counts(zone_of(node), examples, severe), people, None, keys.WAS_CUT in note)
    raise Rejected("counts", "sent impossible counts of examples")


def read_key(reply: Message, name: str) -> bytes:
    digits = str(_read_note(reply).get(name))
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise Rejected("unreadable", f"sent no readable {name}")
    return bytes.fromhex(digits)


def read_words(reply: Message, count: int) -> Words:
    _read_note(reply)
    return read_array(reply, keys.SUMS, keys.WORDS, (count,), kinds="u").astype(np.uint64, copy=False)


def _read_note(reply: Message) -> Mapping[str, Any]:
    """Raises for a reply that is an error or a refusal."""
    if reply.has_error():
        if reply.error.code == ErrorCode.INVALID_FAB:
            raise Rejected("unapproved", UNAPPROVED)
        raise Rejected("failed", f"failed with Flower error code {int(reply.error.code)}; see its own log")
    note: Mapping[str, Any] = reply.content.config_records.get(keys.NOTE, {})
    if keys.REFUSAL in note:
        words = REFUSALS.get(str(note[keys.REFUSAL]), "withheld its answer; see its own log")
        raise Rejected("withheld", words)
    return note


def _read_people(reply: Message) -> dict[str, int]:
    counts: Mapping[str, Any] = reply.content.metric_records.get(keys.COUNTS, {})
    people = {part: counts[part] for part in PARTS if part in counts}
    if not all(count in range(FEWEST_PEOPLE + 1) for count in people.values()):
        raise Rejected("counts", "sent impossible counts of people")
    return people


def read_sums(reply: Message, shapes: Shapes) -> Sums:
    return {name: read_array(reply, keys.SUMS, name, shape, kinds="fi") for name, shape in shapes.items()}


def read_array(reply: Message, record: str, name: str, shape: tuple[int, ...], kinds: str) -> NDArray[Any]:
    try:
        array = reply.content.array_records[record][name].numpy()
    except (KeyError, ValueError, TypeError, EOFError, MemoryError):
        raise Rejected("unreadable", f"sent no readable {name}") from None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds or array.shape != shape:
        raise Rejected("shape", f"sent a {name} of the wrong shape or type; expected {shape}")
    return array


def check_sums(sums: Sums, *, is_noisy: bool) -> None:
    """What holds for one node's sums, and so for the total of all. Noise may take a count below 0."""
    for name, values in sums.items():
        lowest = float(values.min(initial=0))
        highest = float(values.max(initial=0))
        if not np.isfinite([lowest, highest]).all():
            raise Rejected("nan", f"sent a {name} with NaN or infinite values")
        is_count = name in (keys.CLASSES, keys.CALIBRATION) or name.startswith(keys.TALLY)
        if is_count and not is_noisy and (lowest < 0 or highest > MAX_EXAMPLES):
            raise Rejected("counts", f"sent impossible counts in its {name}")
        if name == keys.MOVE and max(highest, -lowest) > MAX_MOVE:
            raise Rejected("huge", f"sent a {name} with values beyond {MAX_MOVE:g}")

"""Unpack a node's reply, trusting none of it. Every refusal is in the server's own words."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from flwr.app import Message
from numpy.typing import NDArray

from mibes.core.errors import Rejected
from mibes.core.layout import zone_of
from mibes.learning import flower_keys as keys
from mibes.learning.task import Shapes, Sums
from strategies.weighting import Counts

MAX_EXAMPLES = 10**9
MAX_MOVE = 1e6  # far above any trained weight, and far below where a sum could overflow
MAX_SUM = 1e60
REFUSALS = {keys.NOT_A_NUMBER: "withheld its answer, which had NaN or infinite values"}


class Heading(NamedTuple):
    """What a reply says in the open."""

    counts: Counts
    shortage: str | None  # why the node has nothing to train on
    was_cut: bool


def read_heading(node: str, reply: Message, shortages: Mapping[str, str]) -> Heading:
    if reply.has_error():
        raise Rejected("failed", f"failed with Flower error code {int(reply.error.code)}; see its own log")
    note: Mapping[str, Any] = reply.content.config_records.get(keys.NOTE, {})
    if keys.REFUSAL in note:
        raise Rejected(
            "withheld", REFUSALS.get(str(note[keys.REFUSAL]), "withheld its answer; see its own log")
        )
    if keys.SHORTAGE in note:
        words = {**shortages, keys.ALL_HELD_OUT: "has only records that are held back for scoring"}
        shortage = words.get(str(note[keys.SHORTAGE]), "has nothing to train on")
        return Heading(Counts(zone_of(node), 0, 0), shortage, was_cut=False)

    counts: Mapping[str, Any] = reply.content.metric_records.get(keys.COUNTS, {})
    match counts.get(keys.EXAMPLES), counts.get(keys.SEVERE):
        case int(examples), int(severe) if 0 < examples <= MAX_EXAMPLES and 0 <= severe <= examples:
            return Heading(Counts(zone_of(node), examples, severe), None, keys.WAS_CUT in note)
    raise Rejected("counts", "sent impossible counts of examples")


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


def check_sums(sums: Sums) -> None:
    """What holds for one node's sums, and so for the total of all."""
    for name, values in sums.items():
        lowest = float(values.min(initial=0))
        highest = float(values.max(initial=0))
        if not np.isfinite([lowest, highest]).all():
            raise Rejected("nan", f"sent a {name} with NaN or infinite values")
        is_count = name == keys.CLASSES or name.startswith(keys.TALLY)
        if is_count and (lowest < 0 or highest > MAX_EXAMPLES):
            raise Rejected("counts", f"sent impossible counts in its {name}")
        limit = MAX_MOVE if name == keys.MOVE else MAX_SUM
        if max(highest, -lowest) > limit:
            raise Rejected("huge", f"sent a {name} with values beyond {limit:g}")

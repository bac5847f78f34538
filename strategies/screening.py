"""Unpack a node's reply, trusting none of it. Every refusal is in the server's own words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from flwr.app import Message
from numpy.typing import NDArray

from mibes.core.errors import Rejected
from mibes.learning import flower_keys as keys

MAX_EXAMPLES = 10**9
MAX_WEIGHT = 1e6  # far above any trained weight, and far below where a sum could overflow


@dataclass(frozen=True)
class Update:
    weights: NDArray[np.float32]
    examples: int
    severe: int
    loss: float


def read_array(reply: Message, record: str, key: str, shape: tuple[int, ...]) -> NDArray[Any]:
    if reply.has_error():
        raise Rejected("failed", f"failed with Flower error code {int(reply.error.code)}; see its own log")
    try:
        array = reply.content.array_records[record][key].numpy()
    except (KeyError, ValueError, TypeError, EOFError, MemoryError):
        raise Rejected("unreadable", f"sent no readable {record}") from None
    if not isinstance(array, np.ndarray) or array.dtype.kind != "f" or array.shape != shape:
        raise Rejected("shape", f"sent {record} of the wrong shape or type; expected {shape}")
    if not np.isfinite(array).all():
        raise Rejected("nan", f"sent {record} with NaN or infinite values")
    return array


def read_scores(reply: Message, size: int, *, in_use: bool = False) -> NDArray[np.float64]:
    """The tallies of the model, the rule and, if asked for, the model in use: a row each."""
    wanted = (keys.MODEL_TALLY, keys.RULE_TALLY, keys.IN_USE_TALLY)[: 2 + in_use]
    return np.array([read_tally(reply, key, size) for key in wanted])


def read_tally(reply: Message, key: str, size: int) -> NDArray[np.float64]:
    tally = read_array(reply, keys.SCORES, key, (size,))
    if tally.min() < 0 or tally.max() > MAX_EXAMPLES:
        raise Rejected("counts", "sent impossible counts in its scores")
    return tally.astype(np.float64)


def read_moments(reply: Message, columns: int) -> NDArray[np.float64]:
    values = read_array(reply, keys.MOMENTS, keys.VALUES, (3, columns))
    if values[[0, 2]].min() < 0 or values[0].max() > MAX_EXAMPLES or np.abs(values).max() > 1e60:
        raise Rejected("counts", "sent impossible moments")
    return values.astype(np.float64)


def read_class_counts(reply: Message, classes: int) -> NDArray[np.float64]:
    counts = read_array(reply, keys.MOMENTS, keys.CLASSES, (classes,))
    if counts.min() < 0 or counts.max() > MAX_EXAMPLES:
        raise Rejected("counts", "sent impossible counts of its classes")
    return counts.astype(np.float64)


def read_shortage(reply: Message, shortages: Mapping[str, str]) -> str | None:
    """Why the node sits this round out, if it does. It sends only a code, and the words are the server's own."""
    note = reply.content.config_records.get(keys.NOTE)
    if note is None:
        return None
    words = {**shortages, keys.ALL_HELD_OUT: "has only records that are held back for scoring"}
    return words.get(str(note.get(keys.CODE)), "has nothing to train on")


def read_update(reply: Message, shape: tuple[int, ...]) -> Update:
    weights = read_array(reply, keys.MODEL, keys.WEIGHTS, shape)
    if np.abs(weights).max() > MAX_WEIGHT:
        raise Rejected("huge", f"sent weights beyond {MAX_WEIGHT:g}")
    metrics: dict[str, Any] = dict(reply.content.metric_records.get(keys.METRICS) or {})
    examples, severe, loss = (metrics.get(key) for key in (keys.EXAMPLES, keys.SEVERE, keys.LOSS))
    if not (
        isinstance(examples, int)
        and isinstance(severe, int)
        and 0 < examples <= MAX_EXAMPLES
        and 0 <= severe <= examples
    ):
        raise Rejected("counts", "sent impossible counts of examples")
    if not isinstance(loss, float | int) or not math.isfinite(loss):
        raise Rejected("nan", "sent a loss that is NaN or missing")
    return Update(weights.astype(np.float32, copy=False), examples, severe, float(loss))

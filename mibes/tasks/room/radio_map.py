"""A radio map: how likely each anchor is to hear a tag in each part of a room, and how strongly.

A room's parts, its clusters, are told apart by which anchor is strongest. That needs no look at other zones'
examples, so the map follows from sums. An anchor that is dead or new is simply left out of the likelihood.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.tasks.radio.tracks import CENTRE_DBM, DEAD, PACKETS, RSSI, SPREAD_DB, Track

MAP = "map"
CLUSTER_SIZES = "cluster-sizes"
MOST_SUMMED = 4096  # clusters, over all rooms. Past this, several anchors share one
MOST_KEPT = 12  # clusters of each room, in the model
CLUSTER_SPAN_S = 3
# A cluster with few examples leans on its room, and a room on the building. These are worth that many examples.
ROOM_CHANCE_PRIOR = 8.0
ROOM_LEVEL_PRIOR = 4.0
BUILDING_CHANCE_PRIOR = 3.0
VARIANCE_PRIOR = 10.0
CHANCE_LIMITS = (0.003, 0.97)
SELDOM_HEARD_DB = 5.0  # below an anchor's usual level, for a room from which it has never been heard
LEAST_SPREAD_DB = 1.0
EMPTY = -30.0  # the log share of a cluster with no examples

Floats = NDArray[np.float32]


class RadioMap(NamedTuple):
    """Each has the shape (rooms, clusters, anchors), except `log_share`, which has no anchors."""

    log_share: NDArray[Any]
    chance: NDArray[Any]
    level: NDArray[Any]  # in the scale of `observations`
    variance: NDArray[Any]


def observations(second: Track) -> Floats:
    """For each example and anchor: whether it is alive, whether it heard the tag, and at what level."""
    alive = 1 - second[:, DEAD]
    heard = (second[:, PACKETS] > 0) * alive
    return np.stack(
        [alive, heard, heard * (second[:, RSSI] - CENTRE_DBM) / SPREAD_DB], axis=1, dtype=np.float32
    )


def summed_clusters(rooms: int, anchors: int) -> int:
    return min(anchors, MOST_SUMMED // rooms)


def kept_clusters(rooms: int, anchors: int) -> int:
    return min(summed_clusters(rooms, anchors), MOST_KEPT)


def map_shapes(rooms: int, anchors: int) -> dict[str, tuple[int, ...]]:
    clusters = summed_clusters(rooms, anchors)
    return {CLUSTER_SIZES: (rooms, clusters), MAP: (rooms, clusters, 4, anchors)}


def add_to_sums(sums: Mapping[str, NDArray[Any]], past: Track, labels: NDArray[np.int64]) -> None:
    """`past` is from `tracks.history`."""
    packets = past[:CLUSTER_SPAN_S, :, PACKETS] * (1 - past[0, :, DEAD])
    counts = packets.sum(axis=0)
    means_dbm = (packets * past[:CLUSTER_SPAN_S, :, RSSI]).sum(axis=0) / np.maximum(counts, 1)
    clusters = np.where(counts > 0, means_dbm, -np.inf).argmax(axis=1) % sums[CLUSTER_SIZES].shape[1]
    seen = observations(past[0])
    np.add.at(sums[CLUSTER_SIZES], (labels, clusters), 1)
    np.add.at(sums[MAP], (labels, clusters), np.concatenate([seen, seen[:, 2:] ** 2], axis=1))


def solve_map(totals: Mapping[str, NDArray[Any]]) -> RadioMap:
    sizes = totals[CLUSTER_SIZES]
    alive, heard, levels, squares = np.moveaxis(totals[MAP], 2, 0)

    def in_room(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(values.sum(axis=1, keepdims=True))

    def in_building(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(values.sum(axis=(0, 1)))

    building_chance = (in_building(heard) + 0.5) / (in_building(alive) + 1)
    room_chance = _leaning(in_room(heard), in_room(alive), building_chance, BUILDING_CHANCE_PRIOR)
    chance = _leaning(heard, alive, room_chance, ROOM_CHANCE_PRIOR).clip(*CHANCE_LIMITS)

    building_level = in_building(levels) / (in_building(heard) + 1)
    room_level = _leaning(in_room(levels), in_room(heard), building_level - SELDOM_HEARD_DB / SPREAD_DB, 1)
    level = _leaning(levels, heard, room_level, ROOM_LEVEL_PRIOR)

    scatter = squares - levels**2 / np.maximum(heard, 1)
    usual_variance = scatter.sum() / max(np.maximum(heard - 1, 0).sum(), 1)
    variance = _leaning(
        squares - 2 * level * levels + heard * level**2, heard, usual_variance, VARIANCE_PRIOR
    )
    variance = np.maximum(variance, (LEAST_SPREAD_DB / SPREAD_DB) ** 2)

    log_share = np.where(sizes > 0.5, np.log(np.maximum(sizes, 1) / np.maximum(in_room(sizes), 1)), EMPTY)
    rooms, _, anchors = chance.shape
    largest = np.argsort(-sizes.round(), axis=1, kind="stable")[:, : kept_clusters(rooms, anchors)]
    kept = np.arange(rooms)[:, None], largest
    return RadioMap(log_share[kept], chance[kept], level[kept], variance[kept])


def _leaning(total: NDArray[Any], count: NDArray[Any], prior: Any, prior_count: float) -> NDArray[Any]:
    """A mean that stays near `prior` until there are more than `prior_count` examples."""
    return np.asarray((total + prior_count * prior) / (count + prior_count))

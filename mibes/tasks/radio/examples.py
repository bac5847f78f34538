"""From labelled windows to a radio task's examples, whether they come from a recording or from a node's store."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Layout
from mibes.core.records import WINDOW_MS, Label, Window
from mibes.core.walks import Recording, Walk
from mibes.core.zone_routing import CONTEXT_MS, ContextRouter
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.study_hints import Candidates
from mibes.learning.task import Dataset
from mibes.tasks.radio.tracks import DEAD, LEAD_S, PACKETS, RSSI, Track, add_window, retire_signals, second_of

Between = Callable[[int, int, int], list[tuple[Window, bool]]]  # as `ZoneStore.between`


@dataclass(frozen=True)
class Stretch:
    """One tag's windows in time order, with whether each is the holder's own, and their labels."""

    windows: list[tuple[Window, bool]]
    labels: list[Label]
    whole: bool = False  # nothing is missing, so a second without a window is a silent one

    @classmethod
    def of_walk(cls, walk: Walk) -> "Stretch":
        return cls([(window, True) for window in walk.windows], walk.labels, whole=True)

    @property
    def seconds(self) -> NDArray[np.int64]:
        """Every second from the first window's to the last one's, each named by its end."""
        return np.arange(second_of(self.windows[0][0]), second_of(self.windows[-1][0]) + 1)

    def track(self, layout: Layout) -> Track:
        """A row for each of `seconds`, after `LEAD_S` silent ones."""
        first = second_of(self.windows[0][0]) - LEAD_S
        track = np.zeros((LEAD_S + len(self.seconds), 3, len(layout.anchors)), np.float32)
        rows = [second_of(window) - first for window, _ in self.windows]
        heard = [
            (row, column, rssi_dbm, packets)
            for row, (window, _) in zip(rows, self.windows, strict=True)
            for anchor, rssi_dbm, packets in window.readings
            if (column := layout.column(anchor)) is not None
        ]
        *cells, levels_dbm, counts = np.array(heard, np.float64).reshape(-1, 4).T
        where = tuple(np.array(cells, np.int64))
        np.add.at(track[:, PACKETS], where, counts)
        np.add.at(track[:, RSSI], where, levels_dbm * counts / track[:, PACKETS][where])

        for row, (window, _) in zip(rows, self.windows, strict=True):
            if window.dead:
                add_window(track[row], window._replace(readings=()), layout)
        latest = np.full(len(track), -1)
        latest[rows] = rows
        track[LEAD_S:, DEAD] = track[_carried(latest)[LEAD_S:], DEAD]
        retire_signals(track, first, layout)
        return track

    def covering(self) -> NDArray[np.int64]:
        """For each of `seconds`, the position of the label at its middle, or -1."""
        middles_ms = self.seconds * 1000 - WINDOW_MS // 2
        found = np.full(len(middles_ms), -1)
        for place, label in sorted(enumerate(self.labels), key=lambda pair: (pair[1].entered_ms, pair[1])):
            found[slice(*np.searchsorted(middles_ms, (label.start_ms, label.end_ms)))] = place
        return found


def labelled_stretches(labels: Iterable[Label], between: Between) -> list[Stretch]:
    """Only the labelled times and their lead-up are read, however long the store has been filling."""
    stretches = []
    for run in _runs(sorted(labels)):
        end_ms = max(label.end_ms for label in run)
        windows = between(run[0].tag, run[0].start_ms - CONTEXT_MS, end_ms + WINDOW_MS)
        for part in _without_gaps(windows):
            first_ms = part[0][0].time_ms - WINDOW_MS
            last_ms = part[-1][0].time_ms
            if own := [label for label in run if label.end_ms >= first_ms and label.start_ms <= last_ms]:
                stretches.append(Stretch(part, own))
    return stretches


def _runs(labels: Sequence[Label]) -> Iterator[list[Label]]:
    for _, of_tag in groupby(labels, key=lambda label: label.tag):
        run: list[Label] = []
        end_ms = 0
        for label in of_tag:
            if run and label.start_ms - end_ms > CONTEXT_MS + WINDOW_MS:
                yield run
                run = []
            run.append(label)
            end_ms = max(end_ms, label.end_ms)
        yield run


def _without_gaps(windows: list[tuple[Window, bool]]) -> list[list[tuple[Window, bool]]]:
    parts: list[list[tuple[Window, bool]]] = []
    for window, own in windows:
        if not parts or window.time_ms - parts[-1][-1][0].time_ms > CONTEXT_MS:
            parts.append([])
        parts[-1].append((window, own))
    return parts


def as_dataset(recording: Recording) -> Dataset[list[Stretch]]:
    walks = [walk for walk in recording.walks if walk.labels]
    whole = [Stretch.of_walk(walk) for walk in walks]
    names = [walk.name for walk in walks]
    return Dataset(recording.layout, whole, _by_node(recording), names, recording.simulated)


def _by_node(recording: Recording) -> dict[str, list[Stretch]]:
    """What each node would load from its store, had the bridge delivered the recording."""
    layout = recording.layout
    walks = recording.timeline(0)
    router = ContextRouter()
    held: dict[str, dict[int, list[tuple[Window, bool]]]] = {node: {} for node in layout.nodes}
    for window in (window for walk in walks for window in walk.windows):
        if node := layout.node_for(window.anchor, window.zone):
            held[node].setdefault(window.tag, []).extend(router.route(window, node))

    def reader(tags: dict[int, list[tuple[Window, bool]]]) -> Between:
        times_ms = {tag: [window.time_ms for window, _ in pairs] for tag, pairs in tags.items()}

        def between(tag: int, start_ms: int, end_ms: int) -> list[tuple[Window, bool]]:
            times = times_ms.get(tag, [])
            return tags.get(tag, [])[bisect_left(times, start_ms) : bisect_right(times, end_ms)]

        return between

    labels = [label for walk in walks for label in walk.labels]
    return {node: labelled_stretches(labels, reader(tags)) for node, tags in held.items()}


def walk_examples(
    stretches: Sequence[Stretch], layout: Layout, classify: Callable[[Stretch], NDArray[np.int64]]
) -> Examples:
    """Every second of the stretches, with the classes that `classify` gives a stretch's seconds.

    A node's examples are labelled only where the window is its own, so that no second counts twice.
    """
    nodes = {node: place for place, node in enumerate(layout.nodes)}
    parts = []
    for stretch in stretches:
        seconds = stretch.seconds
        covering = stretch.covering()
        own, severe = np.zeros((2, len(seconds)), bool)
        node = np.full(len(seconds), -1)
        for window, is_own in stretch.windows:
            at = second_of(window) - seconds[0]
            own[at] |= is_own and bool(window.readings)
            severe[at] |= bool(window.status)
            node[at] = nodes.get(layout.node_for(window.anchor, window.zone) or "", 0)
        label = np.where(own | stretch.whole, classify(stretch), UNLABELLED)
        # A second with no label leads up to the next one that has, and goes wherever that one goes.
        upcoming = _carried(covering[::-1])[::-1]
        walks = np.array([*(entry.walk for entry in stretch.labels), ""])
        group = walks[np.where(upcoming >= 0, upcoming, _carried(covering))]
        parts.append(
            Examples(
                source=stretch.track(layout),
                index=LEAD_S + np.arange(len(seconds)),
                label=label,
                trainable=own & (label != UNLABELLED),
                severe=severe,
                group=group,
                node=_carried(node),
                part=np.zeros(len(seconds), np.int8),
            )
        )
    return Examples.join(parts, np.zeros((0, 3, len(layout.anchors)), np.float32))


def _carried(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each -1 is replaced by the last value before it."""
    return values[np.maximum.accumulate(np.where(values >= 0, np.arange(len(values)), 0))]


def walk_candidates(stretches: Sequence[Stretch], examples: Examples, layout: Layout) -> Candidates:
    """For the leak audit: who walked, how far into the walk, and each anchor's signal."""
    columns = {
        "tag": np.concatenate([np.full(len(s.seconds), s.windows[0][0].tag, np.float64) for s in stretches]),
        "time_s": np.concatenate([s.seconds - s.seconds[0] for s in stretches], dtype=np.float64),
    }
    seconds = examples.source[examples.index]
    strengths = np.where(seconds[:, PACKETS] > 0, seconds[:, RSSI], np.nan).astype(np.float64)
    signals = {f"rssi at {anchor.name}": strengths[:, column] for column, anchor in enumerate(layout.anchors)}
    known = examples.label != UNLABELLED
    chosen = {name: values[known] for name, values in (columns | signals).items()}
    return Candidates(examples.label[known], examples.group[known], chosen, frozenset(signals))

"""Make a site's survey into recordings, so that it can be studied on a laptop.

Times count from the start of each walk, so a recording does not say when anyone was anywhere.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

from mibes.core.layout import Layout
from mibes.core.records import WINDOW_MS, Label, Window
from mibes.core.walks import WALK_GAP_MS, Recording, Walk
from mibes.core.zone_routing import CONTEXT_MS
from mibes.tasks.radio.examples import Stretch, labelled_stretches
from mibes.tasks.radio.tracks import second_of
from mibes.zone_store.store import ZoneStore


def survey_recordings(stores: Sequence[ZoneStore], layout: Layout, *, simulated: bool) -> list[Recording]:
    """A recording's anchors work throughout, so there is one for each set of working anchors, the fullest first."""
    walks_by_idle: defaultdict[frozenset[str], list[Walk]] = defaultdict(list)
    for name, stretches in _stretches_by_walk(stores).items():
        idle = _idle_anchors(stretches, layout)
        walk = _as_walk(name, stretches, layout, idle)
        if walk.windows and walk.labels:
            walks_by_idle[idle].append(walk)
    return [
        Recording(_without(layout, idle), walks_by_idle[idle], simulated)
        for idle in sorted(walks_by_idle, key=len)
    ]


def _stretches_by_walk(stores: Sequence[ZoneStore]) -> dict[str, list[Stretch]]:
    def between(tag: int, start_ms: int, end_ms: int) -> list[tuple[Window, bool]]:
        held = {
            (window.time_ms, window.status): window
            for store in stores
            for window, _ in store.windows.between(tag, start_ms, end_ms)
            if window.readings
        }
        return [(held[key], True) for key in sorted(held)]

    labels = sorted({label for store in stores for label in store.labels()})
    by_walk: defaultdict[str, list[Stretch]] = defaultdict(list)
    tags: defaultdict[str, set[int]] = defaultdict(set)
    for label in labels:
        tags[label.walk].add(label.tag)
    for stretch in labelled_stretches(labels, between):
        for walk, tag in sorted({(label.walk, label.tag) for label in stretch.labels}):
            name = walk if len(tags[walk]) == 1 else f"{walk}-tag-{tag}"  # a recording's walk follows one tag
            by_walk[name].append(_part_of(stretch, walk))
    return by_walk


def _part_of(stretch: Stretch, walk: str) -> Stretch:
    """With only this walk's labels, which no longer overlap, and without the windows after the last of them."""
    labels = []
    tag = stretch.windows[0][0].tag
    seconds = zip(stretch.seconds.tolist(), stretch.covering().tolist(), strict=True)
    for place, stay in groupby(seconds, key=lambda second: second[1]):
        ends_s = [end_s for end_s, _ in stay]
        if place >= 0 and stretch.labels[place].walk == walk:
            labels.append(
                Label(tag, (ends_s[0] - 1) * 1000, ends_s[-1] * 1000, stretch.labels[place].room, walk)
            )
    if not labels:
        return Stretch([], [])
    span_ms = range(labels[0].start_ms - CONTEXT_MS, labels[-1].end_ms + 1)
    return Stretch([held for held in stretch.windows if 1000 * second_of(held[0]) in span_ms], labels)


def _idle_anchors(stretches: Sequence[Stretch], layout: Layout) -> frozenset[str]:
    """Those that were dead, or not yet in their place, for most of a walk."""
    windows = [window for stretch in stretches for window, _ in stretch.windows]
    idle_s: Counter[int | None] = Counter()
    for window in windows:
        not_yet_there = (
            place for place, anchor in enumerate(layout.anchors) if window.time_ms < (anchor.since_ms or 0)
        )
        idle_s.update({*map(layout.column, window.dead), *not_yet_there})
    return frozenset(
        anchor.name for place, anchor in enumerate(layout.anchors) if 2 * idle_s[place] > len(windows)
    )


def _as_walk(name: str, stretches: Sequence[Stretch], layout: Layout, idle: frozenset[str]) -> Walk:
    """The stretches, which may be days apart, laid end to end."""
    walk = Walk(name, [])
    for stretch in stretches:
        windows = [window for held, _ in stretch.windows if (window := _in_present_names(held, layout, idle))]
        labels = [
            label._replace(room=room, walk=name)
            for label in stretch.labels
            if (room := layout.present_name(label.room))
        ]
        if windows:
            begins_ms = walk.windows[-1].time_ms + WALK_GAP_MS if walk.windows else WINDOW_MS
            part = Walk(name, windows, labels).shifted(begins_ms - windows[0].time_ms)
            walk.windows += part.windows
            walk.labels += part.labels
    return walk


def _in_present_names(window: Window, layout: Layout, idle: frozenset[str]) -> Window | None:
    readings = tuple(
        reading._replace(anchor=layout.anchors[column].name)
        for reading in window.readings
        if (column := layout.column(reading.anchor)) is not None and layout.anchors[column].name not in idle
    )
    return window._replace(time_ms=1000 * second_of(window), readings=readings) if readings else None


def _without(layout: Layout, idle: frozenset[str]) -> Layout:
    return Layout(
        anchors=tuple(anchor for anchor in layout.anchors if anchor.name not in idle),
        rooms=layout.rooms,
        doors=tuple(door for door in layout.doors if not {door.inside_anchor, door.outside_anchor} & idle),
    )

"""`status`: is this gateway row an emergency?"""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from mibes.core.errors import MibesError
from mibes.core.layout import MAX_ANCHORS, Anchor, Layout, zone_word
from mibes.core.records import Window
from mibes.learning.examples import Examples
from mibes.learning.plan import Plan
from mibes.learning.scaling import Scale
from mibes.learning.scoring import BinaryScoring, probability
from mibes.learning.settings import Settings
from mibes.learning.study_hints import Candidates, Range, StudyHints
from mibes.learning.task import Dataset, Inputs, Lossy, Scorer, Standardised, Task
from mibes.readers.gateway_log import read_gateway_log
from mibes.readers.simulated import is_simulated
from mibes.zone_store.store import ZoneStore

log = logging.getLogger(__name__)

Rows = list[tuple[Window, str]]  # with each row's group
LIVE_ROWS = 50_000  # a store holds millions, and this task needs no labels to use them all
SOURCE = ("rssi", "timestamp", "user", "seq", "zone", "anchor")  # the last two as positions in the layout
USUAL_SCALE = Scale(mean=(-70, 0, 0, 128), gain=(1 / 10, 0, 0, 1 / 74))  # times and tags have no usual size
# The standardised columns of each choice of inputs, and whether zone and anchor follow.
INPUTS = {
    "signal": (slice(1), True),
    "paper": (slice(4), True),
    "no-seq": (slice(3), True),
    "seq": (slice(3, 4), False),
    "rssi": (slice(1), False),
}


class StatusSettings(Settings):
    network: Literal["mlp", "transformer"] = "mlp"
    # `paper` adds timestamp, user and seq. Its gateway leaves seq blank on every normal row, which is a leak.
    inputs: Literal["signal", "paper", "no-seq", "seq", "rssi"] = "signal"


class StatusScoring(BinaryScoring):
    rule_words = 'always "normal", as reading the button bit would be the label itself'


class StatusTask(Lossy[Rows], Standardised[StatusSettings], Task[StatusSettings, Rows]):
    settings_type = StatusSettings
    scoring = StatusScoring()
    trains_on_few = True  # the paper's trial had three wearers
    caveat = (
        "Signal strength says little about a press, so without a leak this task scores about as chance does."
    )
    study = StudyHints(
        quick={"rounds": 4, "epochs": 5, "learning_rate": 2e-3},
        variants={
            "the paper's inputs": {"inputs": "paper"},
            "the paper's inputs, Transformer": {"inputs": "paper", "network": "transformer"},
            "seq alone": {"inputs": "seq"},
            "all but seq": {"inputs": "no-seq"},
            "rssi alone": {"inputs": "rssi"},
        },
        space={
            "learning_rate": Range(3e-4, 1e-2, log=True),
            "proximal_mu": Range(1e-4, 0.1, log=True),
            "beta": Range(0, 1),
            "focal_alpha": Range(0.25, 0.9),
            "focal_gamma": Range(0, 4),
        },
    )
    predict_columns = ("row", "probability", "status")

    def read_with_loss(self, paths: Sequence[Path], share: float) -> Dataset[Rows]:
        rng = np.random.default_rng(0)
        windows = [w for path in paths for w in read_gateway_log(path) if rng.random() >= share]
        layout = _layout_of(windows, paths[0])
        tags = sorted({window.tag for window in windows})
        if len(tags) > 1:
            whole, groups = _by_tag(windows), [f"tag-{tag}" for tag in tags]
        else:  # one wearer: stretches of the log are all there is to keep apart
            whole = [(window, f"part-{1 + 5 * row // len(windows)}") for row, window in enumerate(windows)]
            groups = sorted({group for _, group in whole})
        nodes: dict[str | None, Rows] = {node: [] for node in (*layout.nodes, None)}
        as_stored = sorted(whole, key=lambda row: (row[0].tag, row[0].time_ms))
        for window, group in as_stored:
            nodes[layout.node_for(window.anchor, window.zone)].append((window, group))
        if nodes[None]:
            log.warning("%d rows name no zone, so no zone trains on them.", len(nodes[None]))
        return Dataset(
            layout, whole, {node: nodes[node] for node in layout.nodes}, groups, any(map(is_simulated, paths))
        )

    def load(self, store: ZoneStore) -> Rows:
        return _by_tag(store.windows.own(LIVE_ROWS))

    def examples(self, records: Rows, plan: Plan[StatusSettings]) -> Examples:
        layout = plan.layout
        zones = {zone.casefold(): place for place, zone in enumerate(layout.zones)}
        places = {node: place for place, node in enumerate(layout.nodes)}
        source = [
            (
                w.rssi_dbm,
                w.time_ms / 1000,
                w.tag,
                w.seq,
                zones.get(zone_word(w.zone).casefold()),
                layout.column(w.anchor),
            )
            for w, _ in records
        ]
        owners = [places.get(layout.node_for(window.anchor, window.zone) or "", 0) for window, _ in records]
        return Examples.of_rows(
            np.array(source, np.float64).reshape(-1, len(SOURCE)),
            label=np.array([window.status for window, _ in records], np.int64),
            group=np.array([group for _, group in records], str),
            node=np.array(owners, np.int64),
        )

    def standardised_count(self, plan: Plan[StatusSettings]) -> int:
        return int(INPUTS[plan.settings.inputs][0].stop)

    def usual_scale(self, plan: Plan[StatusSettings]) -> Scale:
        columns = slice(self.standardised_count(plan))
        return Scale(mean=USUAL_SCALE.mean[columns], gain=USUAL_SCALE.gain[columns])

    def inputs(
        self, examples: Examples, plan: Plan[StatusSettings], rng: np.random.Generator | None = None
    ) -> Inputs:
        rows = examples.source[examples.index]
        zone = rows[:, [SOURCE.index("zone")]] == np.arange(len(plan.layout.zones))
        anchor = rows[:, [SOURCE.index("anchor")]] == np.arange(len(plan.layout.anchors))
        columns, placed = INPUTS[plan.settings.inputs]
        scaled = plan.scaled(rows[:, : columns.stop])[:, columns]
        return np.hstack([scaled, zone, anchor] if placed else [scaled], dtype=np.float32)

    def input_count(self, plan: Plan[StatusSettings]) -> int:
        columns, placed = INPUTS[plan.settings.inputs]
        return len(SOURCE[columns]) + placed * (len(plan.layout.zones) + len(plan.layout.anchors))

    def classes(self, plan: Plan[StatusSettings]) -> Sequence[str]:
        return ("normal", "emergency")

    def candidates(self, records: Rows, plan: Plan[StatusSettings]) -> Candidates:
        examples = self.examples(records, plan)
        return Candidates(examples.label, examples.group, dict(zip(SOURCE, examples.source.T, strict=True)))

    def predict(
        self, paths: Sequence[Path], plan: Plan[StatusSettings], scorer: Scorer
    ) -> Iterator[Sequence[object]]:
        windows = [window for path in paths for window in read_gateway_log(path, labelled=False)]
        if strangers := {window.anchor for window in windows if plan.layout.column(window.anchor) is None}:
            log.warning("The model was not trained on anchors %s.", sorted(strangers)[:10])
        logits = self.logits(self.examples(_by_tag(windows), plan), plan, scorer)[:, 0]
        for row, chance in enumerate(probability(logits).tolist(), start=1):
            yield row, f"{chance:.6f}", int(chance >= 0.5)


def _by_tag(windows: list[Window]) -> Rows:
    return [(window, f"tag-{window.tag}") for window in windows]


def _layout_of(windows: list[Window], path: Path) -> Layout:
    """Each anchor belongs to the zone that it reports most often."""
    anchors: dict[str, Anchor] = {}
    zones: dict[str, str] = {}
    claims = Counter((window.anchor, zone_word(window.zone)) for window in windows if window.anchor)
    for (anchor, zone), _ in claims.most_common():
        node = zones.setdefault(zone.casefold(), zone)
        anchors.setdefault(anchor.casefold(), Anchor(name=anchor, node=node))
    if not 0 < len(anchors) <= MAX_ANCHORS:
        raise MibesError(f"{path}: names {len(anchors)} anchors, and training needs 1 to {MAX_ANCHORS}.")
    return Layout(anchors=tuple(sorted(anchors.values(), key=lambda anchor: anchor.name)))

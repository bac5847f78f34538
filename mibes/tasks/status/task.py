"""`status`: is this gateway row an emergency?"""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.core.layout import MAX_ANCHORS, Anchor, Layout, zone_word
from mibes.core.records import Window
from mibes.learning import binary_scores
from mibes.learning.examples import Examples
from mibes.learning.plan import Plan
from mibes.learning.settings import Settings
from mibes.learning.task import Candidates, Dataset, Inputs, Range, Scorer, Shortage, Tally, Task, Verdicts
from mibes.readers.gateway_log import read_gateway_log
from mibes.readers.simulated import is_simulated
from mibes.zone_store.store import ZoneStore

log = logging.getLogger(__name__)

Rows = list[tuple[Window, str]]  # with each row's group
LIVE_ROWS = 50_000  # a store holds millions, and this task needs no labels to use them all
SOURCE = ("rssi", "timestamp", "user", "seq", "zone", "anchor")  # the last two as positions in the layout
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


class StatusTask(Task[StatusSettings, Rows]):
    settings_type = StatusSettings
    group_word = "group"
    headline = "accuracy"
    rule_words = 'always "normal", as reading the button bit would be the label itself'
    compared, recall = "mcc", "recall"
    caveat = (
        "Signal strength says little about a press, so without a leak this task scores about as chance does."
    )
    quick = MappingProxyType({"rounds": 4, "epochs": 5, "learning_rate": 2e-3})
    variants = MappingProxyType(
        {
            "the paper's inputs": {"inputs": "paper"},
            "the paper's inputs, Transformer": {"inputs": "paper", "network": "transformer"},
            "seq alone": {"inputs": "seq"},
            "all but seq": {"inputs": "no-seq"},
            "rssi alone": {"inputs": "rssi"},
        }
    )
    space = MappingProxyType(
        {
            "learning_rate": Range(3e-4, 1e-2, log=True),
            "proximal_mu": Range(1e-4, 0.1, log=True),
            "beta": Range(0, 1),
            "focal_alpha": Range(0.25, 0.9),
            "focal_gamma": Range(0, 4),
        }
    )
    predict_columns = ("row", "probability", "status")

    def read(self, paths: Sequence[Path], packet_loss: float = 0.0) -> Dataset[Rows]:
        rng = np.random.default_rng(0)
        windows = [w for path in paths for w in read_gateway_log(path) if rng.random() >= packet_loss]
        layout = _layout_of(windows, paths[0])
        tags = sorted({window.tag for window in windows})
        if len(tags) > 1:
            whole, groups = _by_tag(windows), [f"tag-{tag}" for tag in tags]
        else:  # one wearer: stretches of the log are all there is to keep apart
            whole = [(window, f"part-{1 + 5 * row // len(windows)}") for row, window in enumerate(windows)]
            groups = sorted({group for _, group in whole})
        nodes: dict[str | None, Rows] = {node: [] for node in (*layout.nodes, None)}
        for window, group in sorted(
            whole, key=lambda row: (row[0].tag, row[0].time_ms)
        ):  # as a store orders them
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
        label = np.array([window.status for window, _ in records], np.int64)
        return Examples(
            source=np.array(source, np.float64).reshape(-1, len(SOURCE)),
            index=np.arange(len(records)),
            label=label,
            trainable=np.ones(len(records), bool),
            severe=label == 1,
            group=np.array([group for _, group in records], str),
            node=np.array(
                [places.get(layout.node_for(w.anchor, w.zone) or "", 0) for w, _ in records], np.int64
            ),
            part=np.zeros(len(records), np.int8),
        )

    def shortage(self, records: Rows) -> Shortage:
        return "no-records"

    def standardised_count(self, plan: Plan[StatusSettings]) -> int:
        return int(INPUTS[plan.settings.inputs][0].stop)

    def inputs(
        self, examples: Examples, plan: Plan[StatusSettings], rng: np.random.Generator | None = None
    ) -> Inputs:
        if plan.scale is None:
            raise ValueError("status needs a scale before it can build inputs")
        rows = examples.source[examples.index]
        zone = rows[:, [SOURCE.index("zone")]] == np.arange(len(plan.layout.zones))
        anchor = rows[:, [SOURCE.index("anchor")]] == np.arange(len(plan.layout.anchors))
        columns, placed = INPUTS[plan.settings.inputs]
        scaled = plan.scale.apply(rows[:, : columns.stop])[:, columns]
        return np.hstack([scaled, zone, anchor] if placed else [scaled], dtype=np.float32)

    def input_count(self, plan: Plan[StatusSettings]) -> int:
        columns, placed = INPUTS[plan.settings.inputs]
        return len(SOURCE[columns]) + placed * (len(plan.layout.zones) + len(plan.layout.anchors))

    def classes(self, plan: Plan[StatusSettings]) -> Sequence[str]:
        return ("normal", "emergency")

    def output_count(self, plan: Plan[StatusSettings]) -> int:
        return 1

    def tally(self, examples: Examples, logits: NDArray[np.float32], plan: Plan[StatusSettings]) -> Tally:
        return binary_scores.histogram(examples.label, logits[:, 0])

    def rule_tally(self, examples: Examples, plan: Plan[StatusSettings]) -> Tally:
        return binary_scores.histogram(examples.label, np.full(len(examples), -1, np.float32))

    def verdicts(
        self, examples: Examples, logits: NDArray[np.float32] | None, plan: Plan[StatusSettings]
    ) -> Verdicts:
        if logits is None:
            return Verdicts(examples.label, np.zeros_like(examples.label))
        return Verdicts(examples.label, (logits[:, 0] >= 0).astype(np.int64), logits[:, 0])

    def tally_size(self, plan: Plan[StatusSettings]) -> int:
        return 2 * binary_scores.BINS

    def confusion(self, tally: Tally, plan: Plan[StatusSettings]) -> NDArray[np.float64]:
        return binary_scores.confusion(tally)

    def metrics(self, tally: Tally, plan: Plan[StatusSettings]) -> dict[str, float]:
        return binary_scores.metrics(tally)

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
        for row, logit in enumerate(logits.tolist(), start=1):
            yield row, f"{(1 + np.tanh(logit / 2)) / 2:.6f}", int(logit >= 0)


def _by_tag(windows: list[Window]) -> Rows:
    return [(window, f"tag-{window.tag}") for window in windows]


def _layout_of(windows: list[Window], path: Path) -> Layout:
    """Each anchor belongs to the zone that it reports most often."""
    anchors: dict[str, Anchor] = {}
    zones: dict[str, str] = {}
    for (anchor, zone), _ in Counter(
        (w.anchor, zone_word(w.zone)) for w in windows if w.anchor
    ).most_common():
        anchors.setdefault(
            anchor.casefold(), Anchor(name=anchor, node=zones.setdefault(zone.casefold(), zone))
        )
    if not 0 < len(anchors) <= MAX_ANCHORS:
        raise MibesError(f"{path}: names {len(anchors)} anchors, and training needs 1 to {MAX_ANCHORS}.")
    return Layout(anchors=tuple(sorted(anchors.values(), key=lambda anchor: anchor.name)))

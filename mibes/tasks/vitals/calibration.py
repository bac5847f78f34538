"""Each site's thresholds, and its own level of risk, as sepsis is commoner at some sites than the vitals show.

A node chooses its own, so that the server sees only the counts of all sites together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.plan import EVERYWHERE, Thresholds
from mibes.learning.scoring import Tally, probability
from mibes.tasks.vitals.scoring import BINS, EDGES, STEP, URGENT, bins_of, worth_of_alert

USUAL_THRESHOLDS = (0.015, 0.025)
FEWEST_URGENT_HOURS = 100  # about ten patients. A site with fewer takes the thresholds of all sites together
SOFTNESS = 0.25  # in logits
ROWS = 4  # hours, urgent hours, and the utility that an alert would gain and lose
CHOICE = 4  # whether a site has chosen, its two bins, and its factor. Like every count, none is below 0


class SiteLevels(NamedTuple):
    watch: float  # a risk, as the next is
    urgent: float
    offset: float = 0.0  # added to the logit of every risk at this site


def size(nodes: int) -> int:
    return ROWS * BINS + nodes * CHOICE


def tally(examples: Examples, logits: NDArray[np.float32], nodes: int) -> Tally:
    """The counts by risk, and then each site's choice."""
    worth = worth_of_alert(examples.source.rows["to_onset_h"][examples.index])
    weights = (np.ones(len(worth)), examples.label == URGENT, worth.clip(min=0), -worth.clip(max=0))
    known = examples.label != UNLABELLED
    cells = (examples.node.clip(min=0) * BINS + bins_of(logits))[known]
    counts = np.array([np.bincount(cells, weight[known], nodes * BINS) for weight in weights], np.float64)
    by_node = counts.reshape(ROWS, nodes, BINS).swapaxes(0, 1)
    choices = [(1, *bins, _factor(own)) if (bins := _choose(own)) else (0,) * CHOICE for own in by_node]
    return np.concatenate([by_node.sum(axis=0).ravel(), np.ravel(choices)])


def thresholds(total: Tally, nodes: Sequence[str]) -> Thresholds:
    counts, choices = np.split(total, [ROWS * BINS])
    together = _choose(counts.reshape(ROWS, BINS))
    chosen = {EVERYWHERE: _levels(np.array(together), 0.0) if together else SiteLevels(*USUAL_THRESHOLDS)}
    for node, choice in zip(nodes, choices.reshape(-1, CHOICE), strict=True):
        # There is more than one chooser only in a study, which may deal one site's patients to several clients.
        if choosers := choice[0]:
            chosen[node] = _levels(choice[1:3] / choosers, float(np.log(choice[3] / choosers)))
    return chosen


def _factor(counts: Tally) -> float:
    """The urgent hours that the site has, over those that the model expects. With few, it stays near 1."""
    hours, urgent_hours, _, _ = counts
    expected = hours @ probability(EDGES + STEP / 2)
    return float((urgent_hours.sum() + FEWEST_URGENT_HOURS) / (expected + FEWEST_URGENT_HOURS))


def _choose(counts: Tally) -> tuple[int, int] | None:
    """Urgent is the bin of greatest utility. Watch is the one that flags as many hours again."""
    flagged, urgent_hours, gained, lost = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    if urgent_hours[0] < FEWEST_URGENT_HOURS:
        return None
    weights = np.exp(-np.square((EDGES[:, None] - EDGES) / SOFTNESS) / 2)
    urgent = (weights @ (gained - lost) / weights.sum(axis=1)).argmax()
    watch = (flagged <= min(2 * flagged[urgent], (flagged[0] + flagged[urgent]) / 2)).argmax()
    return int(min(watch, urgent)), int(urgent)


def _levels(bins: NDArray[np.float64], offset: float) -> SiteLevels:
    logits = np.interp(bins, np.arange(BINS), EDGES) + offset
    watch, urgent = probability(logits).tolist()
    return SiteLevels(watch, urgent, offset)

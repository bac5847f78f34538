"""How well a model shows who was in its training set, by a threshold on its confidence (Yeom et al., 2018)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats
from sklearn.metrics import roc_auc_score, roc_curve

from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task
from mibes.learning.scoring import Decisions
from mibes_lab.federation.baselines import logits_of
from server_app.rounds import State

MOST_GROUPS = 3000  # on either side, in one fold
FEWEST_ON_A_SIDE = 4
Z_95 = 1.96
SUSPECT = np.dtype([("is_member", bool), ("is_severe", bool), ("confidence", np.float64)])


class Attack(NamedTuple):
    attack_auc: float
    advantage: float  # the true positive rate, less the false one
    advantage_low: float
    advantage_high: float


def suspects(
    state: State, members: Examples, outsiders: Examples, rng: np.random.Generator
) -> NDArray[np.void]:
    """A row for each group. The attacker has its records and the model, and asks whether it was trained on."""
    scoring = get_task(state.plan.task).scoring
    found = []
    for is_member, side in ((True, members), (False, outsiders)):
        chosen = rng.permutation(np.unique(side.group))[:MOST_GROUPS]
        examples = side.select(np.isin(side.group, chosen))
        logits = logits_of(state, examples)
        for rows in examples.rows_by_group():
            decisions = scoring.decisions(examples.select(rows), logits[rows], state.plan)
            found.append((is_member, examples.severe[rows].any(), _confidence(decisions)))
    return np.array(found, SUSPECT)


def _confidence(decisions: Decisions) -> float:
    """The logit of the true class, with each class counting alike."""
    truth, _, scores = decisions
    if scores is None or not len(truth):
        return 0.0
    if scores.ndim == 1:
        logits = np.where(truth == 1, scores, -scores)
    else:
        logits = special.logit(scores[np.arange(len(truth)), truth].clip(1e-6, 1 - 1e-6))
    return float(np.mean([logits[truth == label].mean() for label in np.unique(truth)]))


def attack(trials: Sequence[Mapping[str, NDArray[Any]]]) -> Attack | None:
    """Each half of the groups is judged by the threshold that was best for the other half."""
    is_member = np.concatenate([trial["suspects"]["is_member"] for trial in trials])
    ranks = np.concatenate([_ranks(trial["suspects"]) for trial in trials])
    if min(is_member.sum(), (~is_member).sum()) < FEWEST_ON_A_SIDE:
        return None
    in_first_half = np.zeros(len(ranks), bool)
    for side in (is_member, ~is_member):
        in_first_half[np.random.default_rng(0).permutation(np.flatnonzero(side))[::2]] = True

    is_accused = np.zeros(len(ranks), bool)
    for half in (in_first_half, ~in_first_half):
        false_rates, true_rates, thresholds = roc_curve(is_member[half], ranks[half])
        is_accused[~half] = ranks[~half] >= thresholds[np.argmax(true_rates - false_rates)]
    sides = is_accused[is_member], is_accused[~is_member]
    advantage = float(sides[0].mean() - sides[1].mean())
    error = Z_95 * math.sqrt(sum(side.var() / len(side) for side in sides))
    return Attack(float(roc_auc_score(is_member, ranks)), advantage, advantage - error, advantage + error)


def _ranks(found: NDArray[np.void]) -> NDArray[np.float64]:
    """From 0 to 1, among groups of the same kind, since severe ones are harder whether or not they were trained on."""
    ranks = np.zeros(len(found))
    for kind in (found["is_severe"], ~found["is_severe"]):
        ranks[kind] = (stats.rankdata(found["confidence"][kind]) - 0.5) / max(kind.sum(), 1)
    return ranks

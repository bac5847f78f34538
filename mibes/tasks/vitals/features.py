"""What a vitals model sees: the last 12 hours as series, and then context that is not in time order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.learning.scaling import Scale
from mibes.tasks.vitals.cohort import LABS_KEPT_H, NEVER, Hours
from mibes.tasks.vitals.measures import COLUMN, LABS, VITALS, partial_news2

Floats = NDArray[np.float32]

HOURS = 12
DAY_H = 24
LOOK_BACK_H = DAY_H + LABS_KEPT_H
# Ages are capped, as a long one would tell the model how long the stay has lasted.
VITALS_STALE_H = 6
LABS_STALE_H = 12
SIGNS = len(VITALS)
SERIES = 2 * SIGNS
SKEWED = np.array([lab.skewed for lab in LABS])
# After the latest values, the context has these many facts, and then summaries of each sign.
FACTS, VALUE_SUMMARIES, TIMING_SUMMARIES = 4, 5, 3
FARTHEST = 4  # standard deviations


class Unscaled(NamedTuple):
    """NaN is a blank."""

    signs: Floats  # shape (hours, examples, signs), newest first
    freshness: Floats
    context: Floats  # it starts with the latest value of each measure


def context_count(*, labs: bool) -> int:
    return FACTS + (1 + VALUE_SUMMARIES + TIMING_SUMMARIES) * SIGNS + labs * 5 * len(LABS)


def count(*, labs: bool) -> int:
    return SERIES * HOURS + context_count(labs=labs) + SIGNS + labs * len(LABS)


def unscaled(hours: Hours, index: NDArray[np.int64], with_labs: NDArray[np.bool_] | None) -> Unscaled:
    """`with_labs` says for which examples the labs are shown. With None they have no columns."""
    now = hours.rows[index]
    back = np.arange(DAY_H)[:, None]
    is_before_the_stay = back > now["earlier"]
    past = index - np.minimum(back, now["earlier"])  # the first hour stands in for those before it

    day = hours.rows["value"][past]
    since_h = hours.rows["since_h"][past]
    since_h[is_before_the_stay] = NEVER
    signs = day[:HOURS]
    freshness = _freshness(since_h[:HOURS], VITALS_STALE_H)
    shock_index = now["value"][:, COLUMN["hr"]] / now["value"][:, COLUMN["sbp"]]
    latest = [signs[0]]
    others = [
        np.column_stack(
            [now["age"].clip(0, 100), now["male"], partial_news2(now["value"]), np.log(shock_index)]
        ),
        np.fmin.reduce(signs),
        np.fmax.reduce(signs),
        _mean(np.abs(signs - _mean(signs))),
        _mean(day),
        _mean(signs[:4]),
        freshness.mean(axis=0),
        freshness[0],
        _taken(since_h),
    ]

    if with_labs is not None:
        values = hours.lab_values(past[[0, -1]])
        values[:, ~with_labs] = np.nan
        lab_since_h = hours.lab_ages_h(past)
        lab_since_h[is_before_the_stay | ~with_labs] = NEVER
        today, yesterday = np.where(SKEWED, np.log(np.abs(values) + np.float32(0.1)), values)
        latest.append(today)
        others += [
            today - yesterday,
            lab_since_h[0] != NEVER,
            _freshness(lab_since_h[0], LABS_STALE_H),
            _taken(lab_since_h),
        ]
    return Unscaled(signs, freshness, np.hstack(latest + others, dtype=np.float32))


def _freshness(since_h: NDArray[np.uint8], stale_h: int) -> Floats:
    return np.asarray(1 - np.minimum(since_h, stale_h) / np.float32(stale_h))


def _taken(since_h: NDArray[np.uint8]) -> Floats:
    """How often staff have measured a thing is itself a sign of their concern."""
    return np.asarray(np.log1p((since_h == 0).sum(axis=0, dtype=np.uint8), dtype=np.float32))


def _mean(hours: Floats) -> Floats:
    blank = np.isnan(hours)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(blank, 0, hours).sum(axis=0) / (~blank).sum(axis=0, dtype=np.float32))


def scaled(raw: Unscaled, scale: Scale, *, labs: bool) -> Floats:
    """A blank becomes the mean. The latest values come twice, as too low may be as bad as too high."""
    mean = np.array(scale.mean, np.float32)
    gain = np.array(scale.gain, np.float32)

    def standard(values: Floats) -> Floats:
        columns = slice(values.shape[-1])
        scores = ((values - mean[columns]) * gain[columns]).clip(-FARTHEST, FARTHEST)
        return np.where(np.isnan(scores), np.float32(0), scores)

    newest_first = np.concatenate([standard(raw.signs), raw.freshness * (gain[:SIGNS] > 0)], axis=2)
    series = newest_first[::-1].transpose(1, 2, 0)
    context = standard(raw.context)
    distances = np.abs(context[:, : SIGNS + labs * len(LABS)])
    return np.hstack([series.reshape(len(context), -1), context, distances], dtype=np.float32)


def without(raw: Unscaled, measure: int, *, labs: bool) -> Unscaled:
    """As if that one of MEASURES had been at its usual value throughout. When it was measured stays as it was."""
    signs = raw.signs.copy()
    context = raw.context.copy()
    facts = SIGNS + labs * len(LABS)  # where age, sex, NEWS2 and the shock index begin
    summaries = facts + FACTS
    context[:, measure] = np.nan
    if measure >= SIGNS:
        context[:, summaries + (VALUE_SUMMARIES + TIMING_SUMMARIES) * SIGNS + measure - SIGNS] = np.nan
        return Unscaled(signs, raw.freshness, context)
    signs[:, :, measure] = np.nan
    context[:, summaries + measure + SIGNS * np.arange(VALUE_SUMMARIES)] = np.nan
    context[:, facts + 2] = partial_news2(signs[0])
    if measure in (COLUMN["hr"], COLUMN["sbp"]):
        context[:, facts + 3] = np.nan
    return Unscaled(signs, raw.freshness, context)

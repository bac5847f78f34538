"""What follows an impact. Someone who stays down is very different from someone who carries on.

The network scores the impact, and each second for which the wrist then lies still adds to that score.

| The score                              | gives                                                    |
|----------------------------------------|----------------------------------------------------------|
| reaches the threshold by itself        | an alarm at once. No movement afterwards can cancel it   |
| reaches it with the stillness          | an alarm at that moment                                  |
| is still just short of it after 25 s   | a quiet note                                             |

Only motion that was received counts as stillness, so the end of a recording can never raise an alarm.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mibes.tasks.fall.motion import Samples

WATCHED_S = 25
STILL_G = 0.07  # a second is still if its samples lie this close to their mean
FEWEST_SAMPLES = 5  # in a second
# Anyone may pause for the first of these. After the second, a longer rest says no more.
PAUSE_S, ENOUGH_S = 6, 20
NEARLY_CERTAIN = 2.3  # as a logit
MOST_CAUTION = 1.75
CLEARANCE = 1.0
NOTE_MARGIN = -1.0  # from the alarm's threshold


def still_s(samples: Samples, impact_s: float) -> float:
    """The longest unbroken stillness after the impact, in whole seconds that the samples cover."""
    start, end = np.searchsorted(samples[:, 0], (impact_s, impact_s + WATCHED_S))
    seconds = np.floor(samples[start:end, 0] - impact_s + 1e-6).astype(np.int64)
    counts = np.bincount(seconds, minlength=WATCHED_S)
    variance = np.zeros(len(counts))
    for axis in samples[start:end, 1:].T:
        means = np.bincount(seconds, axis, len(counts)) / counts.clip(min=1)
        variance += np.bincount(seconds, np.square(axis - means[seconds]), len(counts)) / counts.clip(min=1)
    is_over = np.arange(1, len(counts) + 1) <= samples[-1, 0] - impact_s
    is_still = is_over & (counts >= FEWEST_SAMPLES) & (variance < STILL_G**2)
    breaks = np.flatnonzero(~np.concatenate([[False], is_still, [False]]))
    return float(np.diff(breaks).max() - 1)


def credited_s(still_seconds: ArrayLike) -> NDArray[np.float32]:
    """The part of a stillness that counts towards a fall."""
    return np.asarray(np.asarray(still_seconds, np.float32).clip(PAUSE_S, ENOUGH_S) - PAUSE_S)


def cautious(parting: float, highest_other: float) -> float:
    """The alarm's threshold, from the score that best parts the validation trials, and the highest without a fall.

    Their few hours cannot show how often a model errs in weeks of wear, so an alarm waits for a near certainty.
    It need not, if nothing but falls came anywhere near that. Nor is a model that is never so sure held to it.
    """
    wanted = min(NEARLY_CERTAIN, highest_other + CLEARANCE)
    return float(np.clip(wanted, parting, parting + MOST_CAUTION))

"""Whether a wearable's data could show a fall. One that is connected may still be of no use."""

from collections import deque

import numpy as np

from mibes.tasks.fall.motion import (
    CLIPS_TO_BE_SURE,
    NARROW_G,
    PLAUSIBLE_G,
    Samples,
    clipped_count,
    strength_g,
)

PATIENCE_S = 30.0
FROZEN_S = 90.0  # a coarse sensor on a sleeping wrist can repeat its values for most of a minute
SLOWEST_HZ = 10.0
CLOCK_SET_BACK_S = 60.0
UNSEEN = "so a fall would go unseen"


class Quality:
    def __init__(self, now_s: float) -> None:
        self._began_s = now_s
        # When each was last so
        self._plausible_s = now_s
        self._moving_s = now_s
        self._last: Samples | None = None
        self._arrivals: deque[tuple[float, int]] = deque()  # of samples that had not come before
        self._fresh = 0
        self._clips = 0
        self._widest_g = 0.0

    def add(self, samples: Samples, now_s: float) -> None:
        was_fast = self._fresh >= SLOWEST_HZ * PATIENCE_S
        if was_fast and now_s - self._arrivals[-1][0] > PATIENCE_S / 3:
            self._began_s = now_s  # a silence has a fault of its own, so the rate is measured afresh
        last = samples[0] - 1 if self._last is None else self._last
        fresh = samples[samples[:, 0] > last[0]]
        if len(fresh) or samples[-1, 0] < last[0] - CLOCK_SET_BACK_S:
            self._last = samples[-1]
        if (fresh[:, 1:] != last[1:]).any():
            self._moving_s = now_s
        if PLAUSIBLE_G[0] <= strength_g(samples).mean() <= PLAUSIBLE_G[1]:
            self._plausible_s = now_s
        self._clips += clipped_count(fresh)
        self._widest_g = max(self._widest_g, float(np.abs(samples[:, 1:]).max()))

        self._arrivals.append((now_s, len(fresh)))
        self._fresh += len(fresh)
        while now_s - self._arrivals[0][0] > PATIENCE_S:
            self._fresh -= self._arrivals.popleft()[1]

    def flaw(self, now_s: float) -> str | None:
        """It completes "The wearable of Ada ..."."""
        is_measured = now_s - self._began_s > PATIENCE_S
        if now_s - self._plausible_s > PATIENCE_S:
            return f"sends motion that is not in g with gravity left in, {UNSEEN}"
        if is_measured and not self._fresh:
            return f"keeps sending the same message, {UNSEEN}"
        if is_measured and self._fresh < SLOWEST_HZ * PATIENCE_S:
            return f"sends fewer than {SLOWEST_HZ:g} samples a second, {UNSEEN}"
        if now_s - self._moving_s > FROZEN_S:
            return f"sends values that never change, {UNSEEN}"
        return None

    @property
    def is_narrow(self) -> bool:
        return self._clips >= CLIPS_TO_BE_SURE and self._widest_g <= NARROW_G[1]

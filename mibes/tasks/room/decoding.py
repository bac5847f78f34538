"""From one second's evidence to a steady answer: the model's, and the strongest-signal rule's."""

import numpy as np
from numpy.typing import NDArray

from mibes.tasks.radio.tracks import DEAD, PACKETS, RSSI, Track

RULE_SMOOTHING = 0.25  # for each advert, as in the paper's anchors
RULE_FORGET_S = 5


def softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares: NDArray[np.float32] = odds / odds.sum(axis=-1, keepdims=True)
    return shares


class Decoder:
    """Smooths probabilities, and changes room only when another leads by `margin`."""

    def __init__(self, first: NDArray[np.float32], *, smoothing: float, margin: float) -> None:
        self._smoothing, self._margin = smoothing, margin
        self.belief = first
        self.room = int(first.argmax())

    def step(self, probabilities: NDArray[np.float32]) -> None:
        self.belief = self.belief + self._smoothing * (probabilities - self.belief)
        leader = int(self.belief.argmax())
        if self.belief[leader] - self.belief[self.room] > self._margin:
            self.room = leader


class StrongestSignal:
    """The paper's rule: the anchor with the highest smoothed RSSI. Through silence it keeps its answer."""

    def __init__(self, anchors: int) -> None:
        self.levels_dbm = [-np.inf] * anchors
        self._silent_s = [0] * anchors
        self.anchor = 0

    def step(self, second: Track) -> None:
        heard = zip(*second[[RSSI, PACKETS, DEAD]].tolist(), strict=True)
        for column, (rssi_dbm, packets, dead) in enumerate(heard):
            level = self.levels_dbm[column]
            self._silent_s[column] = 0 if packets else self._silent_s[column] + 1
            if dead or self._silent_s[column] >= RULE_FORGET_S:
                self.levels_dbm[column] = -np.inf
            elif packets:
                kept = (1 - RULE_SMOOTHING) ** packets
                self.levels_dbm[column] = (
                    rssi_dbm + kept * (level - rssi_dbm) if level > -np.inf else rssi_dbm
                )
        if (best := max(self.levels_dbm)) > -np.inf:
            self.anchor = self.levels_dbm.index(best)

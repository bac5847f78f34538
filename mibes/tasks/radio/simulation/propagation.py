"""What anchors hear of a tag: path loss, walls, floors, shadowing, fading, and loss that comes in bursts."""

import numpy as np

from mibes.tasks.radio.simulation.floor import STOREY_M, Floor, Points

AT_ONE_METRE_DBM = -52.0
PATH_LOSS_EXPONENT = 2.2
WALL_DB = 7.0
FLOOR_DB = 15.0
PLACE_DB = 2.5  # shadowing by furniture, which belongs to the building
WAVES = 16  # that make up its pattern
BODY_DB = 2.0  # shadowing by the wearer
BODY_MEMORY = 0.9  # how much of it lasts from one advert to the next
FADING_DB = 3.0
SENSITIVITY_DBM = -102
BURST_ADVERTS = 4  # the mean length of a spell in which an anchor hears nothing


class Radio:
    """One tag's links to every anchor. Loss is a two-state chain (Gilbert, 1960) with the mean `loss`."""

    def __init__(self, floor: Floor, rng: np.random.Generator, loss: float) -> None:
        self._floor = floor
        self._rng = rng
        self._names = list(floor.anchors)
        self._positions = np.array([position for _, position in floor.anchors.values()], np.float64)
        count = len(self._names)
        # The building is the same for every seed, so that a model trained on one simulation suits another.
        self._waves = np.random.default_rng(0).normal(0, 0.5, (count, WAVES, 2))
        self._phases = np.random.default_rng(1).uniform(0, 2 * np.pi, (count, WAVES))
        self._chance_to_recover = min(1 / BURST_ADVERTS, (1 - loss) / max(loss, 1e-9))
        self._chance_to_fail = self._chance_to_recover * loss / (1 - loss)
        self._is_deaf = rng.random(count) < loss
        self._body_db = rng.normal(0, BODY_DB, count)

    def hear(self, places: Points) -> list[tuple[int, str, int]]:
        """For adverts sent from `places` in turn: the advert's number, an anchor that heard it, its RSSI."""
        heard = []
        for advert, means_dbm in enumerate(self._means_dbm(places)):
            body, fading = self._rng.normal(size=(2, len(self._names)))
            self._body_db = BODY_MEMORY * self._body_db + BODY_DB * np.sqrt(1 - BODY_MEMORY**2) * body
            chance_to_change = np.where(self._is_deaf, self._chance_to_recover, self._chance_to_fail)
            self._is_deaf ^= self._rng.random(len(self._names)) < chance_to_change
            rssi_dbm = np.rint(means_dbm + self._body_db + FADING_DB * fading)
            audible = np.flatnonzero(~self._is_deaf & (rssi_dbm >= SENSITIVITY_DBM))
            heard += [(advert, self._names[anchor], int(rssi_dbm[anchor])) for anchor in audible]
        return heard

    def _means_dbm(self, places: Points) -> Points:
        """Of shape (places, anchors)."""
        apart_m = places[:, None] - self._positions
        distance_m = np.hypot(np.linalg.norm(apart_m, axis=2), 1.0)
        angles = np.einsum("pk,awk->paw", places[:, :2], self._waves) + self._phases + places[:, None, 2:]
        means_dbm = AT_ONE_METRE_DBM - 10 * PATH_LOSS_EXPONENT * np.log10(distance_m)
        means_dbm += PLACE_DB * np.sqrt(2 / WAVES) * np.cos(angles).sum(axis=2)
        means_dbm -= WALL_DB * self._floor.walls_between(places, self._positions)
        means_dbm -= FLOOR_DB * np.abs(apart_m[..., 2]) / STOREY_M
        return np.asarray(means_dbm)

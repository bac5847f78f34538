"""What anchors hear of a tag: path loss, walls, shadowing, fading, and loss that comes in bursts."""

import numpy as np

from mibes.tasks.radio.simulation.floor import Floor, Points

AT_ONE_METRE_DBM = -52.0
PATH_LOSS_EXPONENT = 2.2
WALL_DB = 7.0
PLACE_DB = 2.5  # shadowing by furniture, which belongs to the building
BODY_DB, BODY_MEMORY = 2.0, 0.9  # shadowing by the wearer, and how much of it lasts from advert to advert
FADING_DB = 3.0
SENSITIVITY_DBM = -102
BURST_ADVERTS = 4  # the mean length of a spell in which an anchor hears nothing


class Radio:
    """One tag's links to every anchor. Loss is a two-state chain (Gilbert, 1960) with the mean `loss`."""

    def __init__(self, floor: Floor, rng: np.random.Generator, loss: float) -> None:
        self._floor, self._rng, self._names = floor, rng, list(floor.anchors)
        self._positions = np.array([position for _, position in floor.anchors.values()])
        # The building is the same for every seed, so that a model trained on one simulation suits another.
        self._waves = np.random.default_rng(0).normal(0, 0.5, (len(self._names), 16, 2))
        self._phases = np.random.default_rng(1).uniform(0, 2 * np.pi, (len(self._names), 16))
        self._recover = min(1 / BURST_ADVERTS, (1 - loss) / max(loss, 1e-9))
        self._fail = self._recover * loss / (1 - loss)
        self._deaf = rng.random(len(self._names)) < loss
        self._body_db = rng.normal(0, BODY_DB, len(self._names))

    def hear(self, places: Points) -> list[tuple[int, str, int]]:
        """For adverts sent from `places` in turn: the advert's number, an anchor that heard it, its RSSI."""
        distance_m = np.hypot(np.linalg.norm(places[:, None] - self._positions, axis=2), 1.0)
        place_db = (
            PLACE_DB
            * np.sqrt(2 / 16)
            * np.cos(np.einsum("pk,awk->paw", places, self._waves) + self._phases).sum(axis=2)
        )
        mean_dbm = AT_ONE_METRE_DBM - 10 * PATH_LOSS_EXPONENT * np.log10(distance_m) + place_db
        mean_dbm -= WALL_DB * self._floor.walls_between(places, self._positions)
        heard = []
        for advert, means in enumerate(mean_dbm):
            body, fading = self._rng.normal(size=(2, len(self._names)))
            self._body_db = BODY_MEMORY * self._body_db + BODY_DB * np.sqrt(1 - BODY_MEMORY**2) * body
            self._deaf ^= self._rng.random(len(self._names)) < np.where(self._deaf, self._recover, self._fail)
            rssi_dbm = np.rint(means + self._body_db + FADING_DB * fading)
            audible = np.flatnonzero(~self._deaf & (rssi_dbm >= SENSITIVITY_DBM))
            heard += [(advert, self._names[anchor], int(rssi_dbm[anchor])) for anchor in audible]
        return heard

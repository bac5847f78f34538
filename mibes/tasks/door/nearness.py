"""Whether a tag is at a door, which the door's own two anchors cannot tell.

Far from both, either may be the stronger. So they are compared with all the site's other anchors.
"""

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Door, Layout
from mibes.tasks.radio.tracks import HOLD_S, PACKETS, RSSI, SILENT_DBM, Track

LATELY_S = 4
OTHERS_SPAN_S = 6  # longer than the door's own, so that a few lost packets do not silence a rival
LOOK_BACK_S = LATELY_S + OTHERS_SPAN_S
BESIDE_DBM = -58.0  # a tag that is heard this well is at the door, even if another anchor is there too
BESIDE_LEAD_DB = 99.0


def nearness(past: Track, door: Door, layout: Layout) -> NDArray[np.float32]:
    """Two columns for each example, from a history of all anchors.

    The first is the most by which the door's stronger anchor has lately led all others. The second is 1 if the
    strongest of those others is on the door's inside, and otherwise 0.
    """
    own = layout.column(door.inside_anchor), layout.column(door.outside_anchor)
    is_own = np.array([column in own for column in range(len(layout.anchors))])
    leads_db = []
    for back in range(LATELY_S):
        own_dbm = _mean_dbm(past[back : back + HOLD_S])[:, is_own].max(axis=1)
        rival_dbm = _mean_dbm(past[back : back + OTHERS_SPAN_S])[:, ~is_own].max(axis=1, initial=SILENT_DBM)
        leads_db.append(np.where(own_dbm >= BESIDE_DBM, BESIDE_LEAD_DB, own_dbm - rival_dbm))

    rivals = np.where(is_own, -np.inf, _mean_dbm(past[:OTHERS_SPAN_S])).argmax(axis=1)
    sides = np.array([door.is_inside(anchor.room or "") for anchor in layout.anchors])
    return np.column_stack([np.max(leads_db, axis=0), sides[rivals]]).astype(np.float32)


def _mean_dbm(seconds: Track) -> NDArray[np.float32]:
    packets = seconds[:, :, PACKETS].sum(axis=0)
    totals = (seconds[:, :, PACKETS] * seconds[:, :, RSSI]).sum(axis=0)
    return np.asarray(np.divide(totals, packets, out=np.full_like(totals, SILENT_DBM), where=packets > 0))

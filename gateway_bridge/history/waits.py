"""How long calls waited for their first answer: in all, and by local day, hour of the day and floor."""

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateway_bridge.history.calls import NO_WAIT
from mibes.core.times import DAY_MS, HOUR_MS

QUARTER_MS = HOUR_MS // 4  # no clock changes within one
UNKNOWN_FLOOR = "Place unknown"

Numbers = NDArray[np.int64]


def wait_report(calls: NDArray[np.void], floors: Sequence[str | None], zone: tzinfo | None) -> dict[str, Any]:
    """`floors` has the floor of each of the index's zones. Tests and unanswered calls are left out."""
    calls = calls[calls["wait_ms"] != NO_WAIT]
    calls = calls[np.argsort(calls["wait_ms"])]
    waits_ms = calls["wait_ms"]
    local_ms = _local(calls["raised_ms"], zone)
    names = sorted({floor or UNKNOWN_FLOOR for floor in floors})
    floor_places = np.array([names.index(floor or UNKNOWN_FLOOR) for floor in floors], np.int64)
    return {
        "overall": next(iter(_grouped(waits_ms, np.zeros(len(calls), np.int64), str)), None),
        "by_day": _grouped(waits_ms, local_ms // DAY_MS, lambda day: str(date(1970, 1, 1) + timedelta(day))),
        "by_hour": _grouped(waits_ms, local_ms // HOUR_MS % 24, "{:02}".format),
        "by_floor": _grouped(waits_ms, floor_places[calls["zone"]], names.__getitem__),
    }


def _local(times_ms: Numbers, zone: tzinfo | None) -> Numbers:
    """Only on a day on which the clocks change is each quarter of an hour looked up."""

    def offsets_ms(moments_ms: Numbers) -> Numbers:
        distinct, places = np.unique(moments_ms, return_inverse=True)
        found = [
            datetime.fromtimestamp(moment / 1000, UTC).astimezone(zone).utcoffset()
            for moment in distinct.tolist()
        ]
        return np.array([(offset or timedelta()) // timedelta(milliseconds=1) for offset in found], np.int64)[
            places
        ]

    days, places = np.unique(times_ms // DAY_MS, return_inverse=True)
    at_start = offsets_ms(days * DAY_MS)
    is_changing = (at_start != offsets_ms((days + 1) * DAY_MS))[places]
    offsets = at_start[places]
    offsets[is_changing] = offsets_ms(times_ms[is_changing] // QUARTER_MS * QUARTER_MS)
    return np.asarray(times_ms + offsets)


def _grouped(rising_ms: Numbers, keys: Numbers, name_of: Callable[[int], str]) -> list[dict[str, Any]]:
    """A percentile is the shortest real wait that at least that share of calls did not exceed."""
    order = np.argsort(keys, kind="stable")
    waits_s = rising_ms[order] / 1000
    distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    percentiles = {
        name: waits_s[starts + (counts * percent + 99) // 100 - 1].round(1).tolist()
        for name, percent in (("median_s", 50), ("p90_s", 90), ("longest_s", 100))
    }
    return [
        {
            "name": name_of(key),
            "calls": int(counts[place]),
            **{name: percentiles[name][place] for name in percentiles},
        }
        for place, key in enumerate(distinct.tolist())
    ]

"""The door's rule on a simulated ward with no model: residents who stay indoors, and others who use the garden.

Usage: python benchmarks/exits.py [HOURS [SEED]]
"""

import sys
from itertools import pairwise

import numpy as np
from rigs.common import finish, target

from mibes.tasks.door.decoding import GONE_S, Side
from mibes.tasks.door.live import DoorFollower
from mibes.tasks.radio.simulation.buildings import WARD_WITH_EXIT
from mibes.tasks.radio.simulation.floor import GARDEN
from mibes.tasks.radio.simulation.residents import Resident
from mibes_lab.federation.workers import cores, worker_pool

RESIDENTS = 30
GARDENERS = 8
INDOORS = [room for room in WARD_WITH_EXIT.rooms if room != GARDEN]
EARLY_S, LATE_S = 5, 20  # an alarm within this of an exit has caught it
HURRY_S = 6
BATCH = 200


def exits_of(
    tag: int, hours: float, seed: int, haunts: list[str] | None, in_range_s: int | None = None
) -> tuple[list[int], list[int]]:
    """The seconds at which the resident went out, and those at which the rule said so.

    With `in_range_s`, no anchor hears them once they have been outside for so long.
    """
    rng = np.random.default_rng([seed, tag])
    resident = Resident(tag, rng, presses=False, floor=WARD_WITH_EXIT, haunts=haunts)
    seconds = [resident.second() for _ in range(round(hours * 3600))]
    went = [at for at, (was, now) in enumerate(pairwise(seconds), start=1) if was.room != now.room == GARDEN]
    windows = []
    outside_s = 0
    for at, second in enumerate(seconds):
        outside_s = outside_s + 1 if second.room == GARDEN else 0
        is_in_range = in_range_s is None or outside_s <= in_range_s
        if is_in_range and (window := second.window(1000 * at)):
            windows.append(window)

    follower = DoorFollower(WARD_WITH_EXIT.layout)
    side = Side(None)
    said = []
    heard_s = 0
    for start in range(0, len(windows), BATCH):
        for _, _, time_ms, evidence in follower.evidence(
            follower.seconds(windows[start : start + BATCH]), None
        ):
            if side.after_silence(time_ms // 1000 - heard_s):
                said.append(heard_s + GONE_S)
            heard_s = time_ms // 1000
            if side.step(evidence) and not side.inside:
                said.append(heard_s)
    return went, said


def report_caught(name: str, outings: list[tuple[list[int], list[int]]]) -> None:
    delays_s = [
        next((alarm - went for alarm in said if -EARLY_S <= alarm - went <= LATE_S), np.nan)
        for all_went, said in outings
        for went in all_went
    ]
    print(f"{len(delays_s)} {name}. The median delay of those caught is {np.nanmedian(delays_s):.0f} s.")
    target(f"Caught of the {name}, %", 100 * np.isfinite(delays_s).mean(), at_least=95)


def main(hours: float = 8, seed: float = 1) -> None:
    with worker_pool(cores()) as pool:
        indoors = [pool.submit(exits_of, tag, hours, int(seed), INDOORS) for tag in range(1, RESIDENTS + 1)]
        false_alarms = sum(len(job.result()[1]) for job in indoors)
        target(
            f"Exit alarms for {RESIDENTS} residents who stay indoors for {hours:g} h", false_alarms, at_most=0
        )
        for name, in_range_s in (("exits", None), (f"exits out of range after {HURRY_S} s", HURRY_S)):
            outdoors = [
                pool.submit(exits_of, 100 + tag, hours, int(seed), None, in_range_s)
                for tag in range(GARDENERS)
            ]
            report_caught(name, [job.result() for job in outdoors])


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
    finish()

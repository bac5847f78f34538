"""The door's rule on a simulated ward with no model: residents who stay indoors, and others who use the garden.

Usage: python benchmarks/exits.py [HOURS [SEED]]
"""

import sys
from itertools import pairwise

import numpy as np
from common import finish, target

from mibes.tasks.door.decoding import Side
from mibes.tasks.door.live import DoorFollower
from mibes.tasks.radio.simulation.buildings import WARD_WITH_EXIT
from mibes.tasks.radio.simulation.floor import GARDEN
from mibes.tasks.radio.simulation.residents import Resident
from mibes_lab.federation.workers import cores, worker_pool

RESIDENTS = 30
GARDENERS = 8
INDOORS = [room for room in WARD_WITH_EXIT.rooms if room != GARDEN]
EARLY_S, LATE_S = 5, 20  # an alarm within this of an exit has caught it
BATCH = 200


def exits_of(tag: int, hours: float, seed: int, haunts: list[str] | None) -> tuple[list[int], list[int]]:
    """The seconds at which the resident went out, and those at which the rule said so."""
    rng = np.random.default_rng([seed, tag])
    resident = Resident(tag, rng, presses=False, floor=WARD_WITH_EXIT, haunts=haunts)
    seconds = [resident.second() for _ in range(round(hours * 3600))]
    went = [at for at, (was, now) in enumerate(pairwise(seconds), start=1) if was.room != now.room == GARDEN]
    windows = [window for at, second in enumerate(seconds) if (window := second.window(1000 * at))]

    follower = DoorFollower(WARD_WITH_EXIT.layout)
    side = Side(None)
    said = []
    for start in range(0, len(windows), BATCH):
        for _, _, time_ms, evidence in follower.evidence(
            follower.seconds(windows[start : start + BATCH]), None
        ):
            if side.step(evidence) and not side.inside:
                said.append(time_ms // 1000)
    return went, said


def main(hours: float = 8, seed: float = 1) -> None:
    with worker_pool(cores()) as pool:
        indoors = [pool.submit(exits_of, tag, hours, int(seed), INDOORS) for tag in range(1, RESIDENTS + 1)]
        outdoors = [pool.submit(exits_of, 100 + tag, hours, int(seed), None) for tag in range(GARDENERS)]
        false_alarms = sum(len(job.result()[1]) for job in indoors)
        delays_s = [
            next((alarm - went for alarm in said if -EARLY_S <= alarm - went <= LATE_S), np.nan)
            for all_went, said in (job.result() for job in outdoors)
            for went in all_went
        ]
    print(f"{len(delays_s)} real exits. The median delay of those caught is {np.nanmedian(delays_s):.0f} s.")
    target(f"Exit alarms for {RESIDENTS} residents who stay indoors for {hours:g} h", false_alarms, at_most=0)
    target("Real exits caught, %", 100 * np.isfinite(delays_s).mean(), at_least=95)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
    finish()

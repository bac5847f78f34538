"""From the impact to the alarm, in real time, with 50 simulated wrists that each send a message a second."""

import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from rigs.common import finish, target

from gateway_bridge.alarms.recall import recall
from mibes.learning.release.releases import Releases
from mibes.messaging.connect import open_link
from mibes.tasks.fall.aftermath import PAUSE_S
from mibes.tasks.fall.motion import MotionMessage
from mibes.tasks.fall.wrist import Wrist
from mibes.tasks.radio.simulation.buildings import WARD_WITH_EXIT
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks
from mibes_cli.demo.local_ward import local_ward
from mibes_cli.demo.quick_models import quick_models
from mibes_cli.demo.run import extra_settings

WRISTS = 50

if __name__ == "__main__":
    recording = as_recording(simulate_walks(42, floor=WARD_WITH_EXIT))
    model = quick_models(["fall"], 42)["fall"]
    wrists = [Wrist(np.random.default_rng(tag)) for tag in range(WRISTS)]
    with (
        tempfile.TemporaryDirectory() as folder,
        local_ward(recording, Path(folder), extra_settings(WARD_WITH_EXIT)) as (site, _, children),
        open_link(site, []) as link,
    ):
        Releases(site, "fall").add(model)
        start_s = time.time() + 3
        for second, tag in np.ndindex(40, WRISTS):
            if second == 5 + tag // 2:
                wrists[tag].fall()
            samples = wrists[tag].second(start_s + second + tag / WRISTS, walking=False)
            time.sleep(max(0, samples[-1, 0] - time.time()))
            link.publish(site.topics.of("motion", tag), MotionMessage.of(samples).model_dump_json().encode())
        print(
            f"The nodes' own process holds {psutil.Process(children[-1].pid).memory_info().rss / 2**20:.0f} MB."
        )
        falls = [alarm for alarm in recall(site).open_alarms if alarm.kind == "fall"]
        delays_s = [(fall.raised_ms - fall.causes[0][1]) / 1000 for fall in falls]
    target("Falls that raised an alarm", len(delays_s), at_least=0.9 * WRISTS)
    # No stillness is credited before the pause is over, so whatever alarms by then was clear by itself.
    clear_s = [delay_s for delay_s in delays_s if delay_s <= PAUSE_S]
    target(f"The slowest of {len(clear_s)} clear falls, s", max(clear_s), at_most=5)
    target("The slowest of all, s", max(delays_s), at_most=30)
    finish()

"""Give a running bridge a recording as its past, with the labels."""

import json
import time
from typing import Any

from gateway_bridge.alarms.actions import Request
from gateway_bridge.alarms.journal import Journal
from gateway_bridge.delivery.label_import import import_labels
from gateway_bridge.delivery.spool import Spool
from gateway_bridge.main import act_on_alarm, status_path
from mibes.site import Site
from mibes.walks import WALK_GAP_MS, Recording
from mibes_cli.processes import Children
from mibes_lab.live_ward import floor_of
from mibes_lab.replay import Send, play
from mibes_lab.simulate import as_recording, simulate_walks


def bridge_status(site: Site) -> dict[str, Any]:
    return json.loads(status_path(site).read_bytes()) if status_path(site).exists() else {}


def feed_history(site: Site, recording: Recording, send: Send, children: Children) -> None:
    """Replay the walks as if they had just ended, and wait until the zones have stored them."""
    start_ms = round(time.time() * 1000) - WALK_GAP_MS - recording.timeline(0)[-1].windows[-1].time_ms
    walks = recording.timeline(start_ms)
    windows = [window for walk in walks for window in walk.windows]
    children.wait_until(lambda: bridge_status(site), "the bridge to start")
    expected = bridge_status(site)["windows"] + len(windows)
    play(windows, send, speed=0)
    children.wait_until(
        lambda: (s := bridge_status(site))["windows"] >= expected and not s["pending"], "the bridge"
    )
    import_labels(site, [label for walk in walks for label in walk.labels])
    with Spool(site) as spool:
        children.wait_until(lambda: not spool.backlog(), "the zones to store the walks")

    # The walks' presses raised real alarms. Whoever ran the command answers for them.
    with Journal(site) as journal:
        alarms = [alarm for alarm in journal.open_alarms() if alarm.kind != "fault"]
    for alarm in alarms:
        act_on_alarm(
            site, Request(alarm=alarm.id, by="the demo", outcome="test", note="From replayed walks.")
        )


def feed_simulated_history(site: Site, send: Send, seed: int) -> None:
    with Spool(site) as spool:
        labelled = spool.walks()
    if not labelled:
        feed_history(site, as_recording(simulate_walks(seed, floor=floor_of(site))), send, Children())

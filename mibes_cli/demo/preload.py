"""Give a running bridge a recording as its past, with the labels."""

import time

from gateway_bridge.alarms.actions import Request
from gateway_bridge.cli_channel import act_on_alarm, bridge_status, list_open_alarms, tell_of_residents
from gateway_bridge.delivery.label_import import import_labels
from gateway_bridge.delivery.spool import Spool
from gateway_bridge.people.register_file import RegisterFile
from mibes.core.errors import MibesError
from mibes.core.walks import WALK_GAP_MS, Recording
from mibes.site import Site
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks
from mibes_cli.demo.example_home import move_in
from mibes_cli.processes import Children
from mibes_lab.replay.live_ward import floor_of
from mibes_lab.replay.ports import Send
from mibes_lab.replay.radio import play


def feed_history(site: Site, recording: Recording, send: Send, children: Children) -> None:
    """Replay the walks as if they had just ended, and wait until the zones have stored them."""
    start_ms = round(time.time() * 1000) - WALK_GAP_MS - recording.timeline(0)[-1].windows[-1].time_ms
    walks = recording.timeline(start_ms)
    windows = [window for walk in walks for window in walk.windows]
    children.wait_until(lambda: bridge_status(site), "the bridge to start")
    expected = bridge_status(site)["windows"] + len(windows)
    play(windows, send, speed=0)

    def is_spooled() -> bool:
        status = bridge_status(site)
        if status.get("dropped_by_reason", {}).keys() & {"shed_reports", "udp_overflow"}:
            raise MibesError(
                "The bridge could not keep up with the replay, and dropped some of it. Try again."
            )
        return bool(status) and status["windows"] >= expected and not status["pending"]

    children.wait_until(is_spooled, "the bridge")
    import_labels(site, [label for walk in walks for label in walk.labels])
    with Spool(site) as spool:
        children.wait_until(lambda: not spool.backlog(), "the zones to store the walks")

    # The walks' presses raised real alarms. Whoever ran the command answers for them.
    for alarm in list_open_alarms(site).alarms:
        if alarm.kind != "fault":
            closing = Request(
                verb="close", alarm=alarm.id, by="the demo", outcome="test", note="From replayed walks."
            )
            act_on_alarm(site, closing)


def feed_simulated_history(site: Site, send: Send, seed: int, count: int) -> None:
    with Spool(site) as spool:
        labelled = spool.walks()
    if not RegisterFile(site).read().residents:
        move_in(site, floor_of(site), count)
        tell_of_residents(site)
    if not labelled:
        feed_history(site, as_recording(simulate_walks(seed, floor=floor_of(site))), send, Children())

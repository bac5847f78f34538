"""`mibes demo`: a whole ward and a real Flower federation on this machine."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gateway_bridge.console.logins import Logins
from mibes import tracks
from mibes.errors import MibesError
from mibes.plan import Plan
from mibes.recording import read_recording
from mibes.runs import Run
from mibes.tasks import make_settings
from mibes_cli.display import RoundPrinter, say, show_result
from mibes_cli.live import train_live
from mibes_cli.local_ward import local_ward
from mibes_cli.processes import in_background
from mibes_lab.live_ward import RecordedWearer, play_live, residents
from mibes_lab.simulate import as_recording, simulate_walks
from mibes_lab.train import baselines, score_release


def run_demo(folder: Path | None, out: Path, changes: Mapping[str, Any], *, stay: bool) -> None:
    settings = make_settings("room", changes)
    recording = read_recording([folder]) if folder else as_recording(simulate_walks(settings.seed))
    dataset = tracks.as_dataset(recording)
    if len(dataset.groups) < 2:
        raise MibesError(
            f"{folder}: has one labelled walk. The demo needs another, to hold back for testing."
        )
    plan = Plan("room", recording.layout, settings, hold_out=(dataset.groups[-1],))
    kind = "simulated" if recording.simulated else "recorded"
    say(f"Replaying {len(recording.walks)} {kind} walks through a serial port into the bridge.")

    last = recording.walks[-1]
    wearers = {last.windows[0].tag: RecordedWearer(last)} if folder else residents(4, settings.seed)

    with (
        local_ward(recording, out) as (site, port, children),
        in_background(play_live, site, wearers, port.send),
    ):
        password = Logins(site).set("admin", "admin")
        say(f"Console: {site.console_url}  Name: admin  Password: {password}", style="bold")
        say(f"Training {', '.join(site.layout.nodes)} over Flower, with {dataset.groups[-1]} held back.")
        say(f"The logs are in {site.root / 'logs'}.")
        printer = RoundPrinter()

        def on_poll(run: Run | None) -> None:
            children.check()
            printer("", run)

        with baselines(dataset, plan) as finish:
            run = train_live(site, "room", out, changes, plan.hold_out or (), on_poll)
            result = score_release(dataset, out, run, finish())
        result.write(out)
        show_result(result, out)
        if stay:
            say(f"The console is still at {site.console_url} (admin, {password}). Ctrl-C stops the ward.")
            children.wait_for_ctrl_c()

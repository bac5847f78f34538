"""`mibes demo`: a whole ward and a real Flower federation on this machine."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gateway_bridge.console.logins import Logins
from mibes.core.errors import MibesError
from mibes.learning.lookup import make_settings
from mibes.learning.plan import Plan
from mibes.learning.release.releases import Releases
from mibes.learning.release.run_record import Run
from mibes.readers.recording import read_recording
from mibes.tasks.radio.examples import as_dataset as radio_dataset
from mibes.tasks.radio.simulation.buildings import HOME, WARD_WITH_EXIT
from mibes.tasks.radio.simulation.floor import Floor
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks
from mibes_cli.demo.example_home import move_in
from mibes_cli.demo.local_ward import local_ward
from mibes_cli.demo.quick_models import quick_models
from mibes_cli.display import RoundPrinter, say, show_result
from mibes_cli.flower.train_on_site import train_live
from mibes_cli.processes import in_background
from mibes_lab.federation.workers import worker_pool
from mibes_lab.replay.live_ward import RecordedWearer, play_live, residents
from mibes_lab.training import baselines, score_release

WARD_RESIDENTS = 4


def resident_count(floor: Floor) -> int:
    return floor.residents if floor is HOME else WARD_RESIDENTS


def extra_tasks(floor: Floor) -> list[str]:
    return ["fall", "door"] if floor.doors else ["fall"]


def extra_settings(floor: Floor) -> dict[str, Any]:
    """What a simulated building's site has besides rooms."""
    return {
        "tasks": ["room", *extra_tasks(floor)],
        "doors": {door.name: door.model_dump(exclude={"name"}) | {"exit": True} for door in floor.doors},
    }


def run_demo(folder: Path | None, out: Path, changes: Mapping[str, Any], *, home: bool, stay: bool) -> None:
    settings = make_settings("room", changes)
    floor = HOME if home else WARD_WITH_EXIT
    recording = (
        read_recording([folder]) if folder else as_recording(simulate_walks(settings.seed, floor=floor))
    )
    dataset = radio_dataset(recording)
    if len(dataset.groups) < 2:
        raise MibesError(
            f"{folder}: has one labelled walk. The demo needs another, to hold back for testing."
        )
    plan = Plan("room", recording.layout, settings, hold_out=(dataset.groups[-1],))
    kind = "simulated" if recording.simulated else "recorded"
    say(f"Replaying {len(recording.walks)} {kind} walks through a serial port into the bridge.")

    with ExitStack() as stack:
        pool = stack.enter_context(worker_pool(1))
        extras = None if folder else pool.submit(quick_models, extra_tasks(floor), settings.seed)
        site, port, children = stack.enter_context(
            local_ward(recording, out) if folder else local_ward(recording, out, extra_settings(floor), floor)
        )
        if extras:
            move_in(site, floor, resident_count(floor))
            for task, contents in extras.result().items():
                Releases(site, task).add(contents)
            say(
                f"Trained {' and '.join(extra_tasks(floor))} by federation in one process, on simulated data."
            )
        pool.shutdown()
        last = recording.walks[-1]
        wearers = (
            {last.windows[0].tag: RecordedWearer(last)}
            if folder
            else residents(site, resident_count(floor), settings.seed)
        )
        stack.enter_context(in_background(play_live, site, wearers, port.send))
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
        show_result(result)
        if stay:
            say(f"The console is still at {site.console_url} (admin, {password}). Ctrl-C stops the ward.")
            children.wait_for_ctrl_c()

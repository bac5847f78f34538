"""Simulate data, and play it to a site."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from mibes.core.errors import MibesError
from mibes_cli.commands.options import TASK_NAMES, HomeOption, SiteOption, moment_ms

app = Typer()


@app.command()
def simulate(
    out: Annotated[Path, Argument(help="A folder, for a recording; or FILE.csv, for a gateway's log.")],
    task: Annotated[str, Option(help=f"One of {TASK_NAMES}. For door, the ward has an exit.")] = "room",
    seed: Annotated[int, Option(min=0)] = 42,
    people: Annotated[
        int | None, Option(min=1, max=20_000, help="For tasks that are not about walks.")
    ] = None,
    home: HomeOption = False,
    walks: Annotated[
        int | None, Option(min=1, max=200, help="One resident each. The default is 6, or 30 in the home.")
    ] = None,
    minutes: Annotated[float, Option(min=0.5, max=1440, help="The length of a walk.")] = 15,
    loss: Annotated[float, Option(min=0, max=0.9, help="The share of adverts that an anchor misses.")] = 0.2,
    paper_rows: Annotated[
        int | None, Option(min=1, max=10**6, help="Write this many rows as the paper's gateway logs them.")
    ] = None,
) -> None:
    """Write data from a seeded, simulated ward."""
    from mibes.learning.simulator import SimulationOptions, get_simulator

    simulator = get_simulator(task.lower())
    if simulator is None:
        raise MibesError(f"The task {task} has no simulator.")
    simulator.write(out, SimulationOptions(seed, people, walks, minutes, loss, paper_rows, home))
    print(f"Wrote simulated data to {out}.")


@app.command()
def replay(
    data: Annotated[
        Path, Argument(help="A recording, a saved gateway CSV, or a folder of motion or vitals.")
    ],
    port: Annotated[
        str | None,
        Option(help="For radio: a serial device, udp://HOST:PORT, or a new path to be a pseudo-terminal."),
    ] = None,
    site: Annotated[
        Path | None,
        Option(metavar="SITE", envvar="MIBES_SITE", help="For motion and vitals, which go by message."),
    ] = None,
    tag: Annotated[int, Option(min=0, max=65535, help="Who wears the motion.")] = 1,
    only: Annotated[
        list[str] | None, Option("--only", metavar="NAME", help="Play just this trial or patient.")
    ] = None,
    speed: Annotated[float, Option(min=0, help="1 is real time, and 0 as fast as the port goes.")] = 1,
    start: Annotated[
        str | None, Option(help="The time to give the first row, if it has none. The default is now.")
    ] = None,
    baud: int = 115200,
) -> None:
    """Play data to a bridge, as a gateway would send it."""
    from mibes.learning.simulator import ReplayOptions
    from mibes.readers.simulated import is_simulated
    from mibes.site import load_site
    from mibes_lab.replay.messages import messages_of, publish
    from mibes_lab.replay.ports import open_port
    from mibes_lab.replay.radio import play, windows_of

    start_ms = moment_ms(start) if start else int(time.time()) * 1000
    if port is None:
        if not data.is_dir() or any(data.glob("packets*")):
            raise MibesError(f"{data}: is played as radio, so it needs a --port.")
        loaded = load_site(site or Path())
        if is_simulated(data) and not loaded.file.simulated:
            raise MibesError("Simulated data belongs in a site that says `simulated = true`.")
        messages = messages_of(loaded, data, ReplayOptions(start_ms, tag, only or ()))
        lasting = f", over {messages[-1].due_s / speed:,.0f} s" if speed else ""
        print(f"Playing {len(messages):,} messages to {loaded.root}{lasting}.", flush=True)
        publish(loaded, messages, speed)
        return
    windows = windows_of(data, start_ms)
    print(f"Playing {len(windows):,} rows to {port}.", flush=True)
    if data.is_dir():
        moment = f"{datetime.fromtimestamp(start_ms // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"
        print(f"To label them: mibes labels import {data} --start {moment} --site SITE", flush=True)
    with open_port(port, baud) as send:
        play(windows, send, speed)


@app.command()
def residents(
    port: Annotated[str, Option(help="As for `replay`.")],
    site: SiteOption = Path(),
    count: Annotated[int, Option(min=1, max=50)] = 4,
    seed: Annotated[int, Option(min=0)] = 42,
    history: Annotated[
        bool, Option("--history", help="Give an empty site example residents and past walks, and stop.")
    ] = False,
) -> None:
    """Play the simulated ward to a bridge in real time, with buttons to press in its console."""
    from mibes.site import load_site
    from mibes_cli.demo.preload import feed_simulated_history
    from mibes_cli.processes import stop_on_signals
    from mibes_lab.replay import live_ward
    from mibes_lab.replay.ports import open_port

    loaded = load_site(site)
    if not loaded.file.simulated:
        raise MibesError("Simulated residents belong in a site that says `simulated = true`.")
    with open_port(port, loaded.file.bridge.baud) as send:
        if history:
            feed_simulated_history(loaded, send, seed, count)
        else:
            live_ward.play_live(loaded, live_ward.residents(loaded, count, seed), send, stop_on_signals())

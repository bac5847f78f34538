"""Walks through the simulated ward, as a recording or as a gateway would log them."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from mibes.core.files import write_atomically
from mibes.core.records import Label, Window
from mibes.core.walks import Recording, Walk
from mibes.readers import recording_writer
from mibes.readers.simulated import mark_simulated, refuse_to_overwrite
from mibes.tasks.radio.simulation.buildings import WARD
from mibes.tasks.radio.simulation.floor import Floor
from mibes.tasks.radio.simulation.residents import ADVERTS_A_SECOND, DEFAULT_LOSS, Resident, Second
from mibes.wire.gateway_row import COLUMNS, PAPER_COLUMNS, format_row

START_MS = 1_767_600_000_000  # 2026-01-05 08:00 UTC: fixed, so that a seed gives the same file
PAPER_EMERGENCY_SHARE = 1741 / 4000

Walks = dict[str, list[Second]]


def simulate_walks(
    seed: int, walks: int | None = None, minutes: float = 15, loss: float = DEFAULT_LOSS, floor: Floor = WARD
) -> Walks:
    """Each walk is another resident's."""
    simulated = {}
    for tag in range(1, (walks or floor.residents) + 1):
        resident = Resident(tag, np.random.default_rng([seed, tag]), loss=loss, floor=floor)
        simulated[f"walk-{tag}"] = [resident.second() for _ in range(round(minutes * 60))]
    return simulated


def as_recording(walks: Walks) -> Recording:
    layout = next(iter(walks.values()))[0].layout
    return Recording(layout, [_walk(name, seconds) for name, seconds in walks.items()], simulated=True)


def _walk(name: str, seconds: list[Second]) -> Walk:
    windows = [window for at, second in enumerate(seconds, start=1) if (window := second.window(at * 1000))]
    labels = []
    start_ms = 0
    for room, stay in groupby(seconds, key=lambda second: second.room):
        end_ms = start_ms + 1000 * len(list(stay))
        labels.append(Label(seconds[0].tag, start_ms, end_ms, room, name))
        start_ms = end_ms
    return Walk(name, windows, labels)


def write_recording(folder: Path, walks: Walks) -> None:
    refuse_to_overwrite(folder)
    packets = (
        (name, f"{at + (advert + 0.5) / ADVERTS_A_SECOND:.1f}", second.tag, anchor, rssi_dbm, second.status)
        for name, seconds in walks.items()
        for at, second in enumerate(seconds)
        for advert, anchor, rssi_dbm in second.heard
    )
    recording_writer.write_recording(folder, as_recording(walks), packets)


def write_gateway_log(path: Path, walks: Walks) -> None:
    """The residents all walk at once."""
    windows = [window for walk in as_recording(walks).walks for window in walk.shifted(START_MS).windows]
    _write_log(path, COLUMNS, sorted(windows))


def write_paper_log(path: Path, seed: int, rows: int, loss: float = DEFAULT_LOSS) -> None:
    """A trial logged as by the paper's gateway: seven columns, time since boot, and a seq only on presses.

    Three people press at random moments, wherever they are, so the signal says nothing about the status.
    """
    rng = np.random.default_rng(seed)
    residents = [
        Resident(tag, np.random.default_rng([seed, tag]), loss=loss, presses=False) for tag in (1, 2, 3)
    ]
    seqs = dict.fromkeys(residents, 0)
    windows: list[Window] = []
    time_ms = 0
    while len(windows) < rows:
        for resident in residents:
            time_ms += 2000 // len(residents)
            resident.second()
            if window := resident.second().window(time_ms):
                pressed = int(rng.random() < PAPER_EMERGENCY_SHARE)
                seq = seqs[resident] = (seqs[resident] + pressed) % 256
                rssi_dbm = round(window.readings[0].rssi_dbm)
                windows.append(
                    window._replace(
                        rssi_dbm=rssi_dbm, seq=seq if pressed else None, status=pressed, readings=()
                    )
                )
    _write_log(path, PAPER_COLUMNS, windows[:rows])


def _write_log(path: Path, header: Sequence[str], windows: list[Window]) -> None:
    refuse_to_overwrite(path)
    write_atomically(path, "".join([",".join(header), "\n", *map(format_row, windows)]).encode())
    mark_simulated(path)

"""Play a recording or a saved gateway CSV to a port, as a gateway would send it."""

from collections.abc import Sequence
from pathlib import Path

from mibes.core.records import Window
from mibes.core.times import UNIX_FROM_S
from mibes.readers.gateway_log import read_gateway_log
from mibes.readers.recording import read_recording
from mibes.wire.gateway_row import format_row
from mibes_lab.replay.pacing import paced
from mibes_lab.replay.ports import Send

REBOOT_MS = 3000


def windows_of(path: Path, start_ms: int) -> list[Window]:
    """Stamped in Unix time, so that the speed of a replay cannot change what is stored.

    A file's own dates are kept. Time since boot, or since the start of a walk, is counted from `start_ms`.
    """
    if path.is_dir():
        walks = read_recording([path], labelled=False).timeline(start_ms)
        return [window for walk in walks for window in walk.windows]
    windows = read_gateway_log(path)
    if not windows or windows[0].time_ms >= UNIX_FROM_S * 1000:
        return windows
    dated = []
    offset_ms = start_ms - windows[0].time_ms
    last_ms = windows[0].time_ms
    for window in windows:
        if window.time_ms < last_ms - REBOOT_MS:
            offset_ms += last_ms + 1000 - window.time_ms
        last_ms = window.time_ms
        dated.append(window._replace(time_ms=window.time_ms + offset_ms))
    return dated


def play(windows: Sequence[Window], send: Send, speed: float) -> None:
    """`speed` 1 is real time, and 0 as fast as the port takes it."""
    for window in paced(windows, lambda window: (window.time_ms - windows[0].time_ms) / 1000, speed):
        send(format_row(window).encode())

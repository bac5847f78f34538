"""Play a recording or a saved gateway CSV to a port, as a gateway would send it."""

import fcntl
import os
import select
import socket
import termios
import time
import tty
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import serial

from mibes.core.errors import MibesError
from mibes.core.records import Window
from mibes.core.times import UNIX_FROM_S
from mibes.readers.gateway_log import read_gateway_log
from mibes.readers.recording import read_recording
from mibes.wire.gateway_row import MAX_REPORTS_A_SECOND, format_row

STALL_S = 60.0
# UDP cannot hold a sender back, so a replay keeps well below the rate at which the bridge sheds.
UDP_REPORTS_A_SECOND = 0.75 * MAX_REPORTS_A_SECOND
REBOOT_MS = 3000

Send = Callable[[bytes], object]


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
    dated, offset_ms, last_ms = [], start_ms - windows[0].time_ms, windows[0].time_ms
    for window in windows:
        if window.time_ms < last_ms - REBOOT_MS:
            offset_ms += last_ms + 1000 - window.time_ms
        last_ms = window.time_ms
        dated.append(window._replace(time_ms=window.time_ms + offset_ms))
    return dated


def play(windows: Sequence[Window], send: Send, speed: float) -> None:
    """`speed` 1 is real time, and 0 as fast as the port takes it."""
    started_s = time.monotonic()
    for window in windows:
        if speed:
            time.sleep(
                max(0, (window.time_ms - windows[0].time_ms) / 1000 / speed - (time.monotonic() - started_s))
            )
        send(format_row(window).encode())


class PseudoPort:
    """A pseudo-terminal, which a bridge opens at `path` as it would a gateway's serial port."""

    def __init__(self, link: Path | None = None) -> None:
        self._near, far = os.openpty()
        tty.setraw(far)
        self._device = os.ttyname(far)
        os.close(far)
        os.set_blocking(self._near, False)
        self._link = link
        if link is not None:
            if link.is_symlink() and not link.exists():
                link.unlink()
            link.symlink_to(self._device)
        self.path = str(link or self._device)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self._near)
        if self._link is not None:
            self._link.unlink(missing_ok=True)

    def fileno(self) -> int:
        return self._near

    def wait_for_reader(self, timeout_s: float = STALL_S) -> None:
        poll, deadline_s = select.poll(), time.monotonic() + timeout_s
        poll.register(self._near, select.POLLHUP)
        while poll.poll(0):
            if time.monotonic() > deadline_s:
                raise MibesError(f"Nothing opened {self.path}. Run `mibes bridge --serial {self.path}`.")
            time.sleep(0.05)
        time.sleep(0.5)  # pyserial discards what arrives while it is opening the port

    def send(self, data: bytes) -> None:
        while data:
            if not select.select([], [self._near], [], STALL_S)[1]:
                raise MibesError(f"{self.path}: the bridge has stopped reading.")
            data = data[os.write(self._near, data) :]

    def drain(self) -> None:
        """Closing would throw away whatever the reader has not taken yet."""
        deadline_s, quiet = time.monotonic() + STALL_S, 0
        with open(os.open(self._device, os.O_RDONLY | os.O_NOCTTY), "rb") as far:
            while quiet < 3:
                if time.monotonic() > deadline_s:
                    raise MibesError(f"{self.path}: the bridge has stopped reading.")
                quiet = 0 if any(fcntl.ioctl(far, termios.FIONREAD, bytes(4))) else quiet + 1
                time.sleep(0.05)


@contextmanager
def open_port(port: str, baud: int) -> Iterator[Send]:
    """`udp://HOST:PORT`, a serial device, or a path that does not exist yet, to become a pseudo-terminal."""
    if port.startswith("udp://"):
        with _udp(port) as send:
            yield send
    elif Path(port).exists() or port.startswith("/dev/"):
        with serial.Serial(port, baud, write_timeout=STALL_S) as device:
            yield device.write
            device.flush()
    else:
        with PseudoPort(Path(port)) as pseudo:
            pseudo.wait_for_reader()
            yield pseudo.send
            pseudo.drain()


@contextmanager
def _udp(url: str) -> Iterator[Send]:
    try:
        address = urlsplit(url).hostname or "", urlsplit(url).port or 4210
    except ValueError:
        raise MibesError(f"{url}: expected udp://HOST:PORT.") from None
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.connect(address)

        def send(data: bytes) -> None:
            udp.send(data)
            reports = data.count(b"\n") + data.count(b":") // 2  # each row, and each reading in it
            time.sleep(reports / UDP_REPORTS_A_SECOND)

        yield send

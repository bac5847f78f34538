"""Where a replay sends its rows: a pseudo-terminal, a serial device, or UDP."""

import fcntl
import os
import select
import socket
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import serial

from mibes.core.errors import MibesError
from mibes.wire.gateway_row import MAX_REPORTS_A_SECOND

STALL_S = 60.0
# UDP cannot hold a sender back, so a replay keeps well below the rate at which the bridge sheds.
UDP_REPORTS_A_SECOND = 0.75 * MAX_REPORTS_A_SECOND

Send = Callable[[bytes], object]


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

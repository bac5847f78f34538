"""The serial port and the UDP socket. Each has a thread, opens itself, and opens itself again."""

import logging
import queue
import socket
import termios
import threading
from contextlib import suppress
from typing import NamedTuple

import serial

from gateway_bridge.clock import Now

log = logging.getLogger(__name__)

RETRY_S = 0.5
LOOK_S = 0.2


class Arrival(NamedTuple):
    data: bytes | None  # None when the serial port was lost
    sender: str | None  # None for the serial port
    now: Now


class Port(threading.Thread):
    def __init__(self, name: str, arrivals: "queue.Queue[Arrival]", stop: threading.Event) -> None:
        super().__init__(name=name, daemon=True)
        self.is_open = False
        self._arrivals, self._stopping = arrivals, stop

    def run(self) -> None:
        complaint = ""
        while not self._stopping.is_set():
            try:
                self.listen()
            except (OSError, ValueError, termios.error) as error:
                if self.is_open or str(error) != complaint:
                    log.warning("%s is not available: %s. Trying again.", self.name, error)
                complaint, self.is_open = str(error), False
                self._stopping.wait(RETRY_S)

    def listen(self) -> None:
        raise NotImplementedError

    def opened(self) -> None:
        self.is_open = True
        log.info("Listening on %s.", self.name)

    def hand_over(self, data: bytes | None, sender: str | None) -> None:
        """Waits while the bridge is behind, which holds the sender back instead of losing its lines."""
        self._arrivals.put(Arrival(data, sender, Now.read()))


class SerialPort(Port):
    def __init__(self, path: str, baud: int, arrivals: "queue.Queue[Arrival]", stop: threading.Event) -> None:
        super().__init__(path, arrivals, stop)
        self._baud = baud

    def listen(self) -> None:
        with serial.Serial(self.name, self._baud, timeout=LOOK_S, exclusive=True) as port:
            self.opened()
            try:
                while not self._stopping.is_set():
                    if chunk := port.read(port.in_waiting or 1):
                        self.hand_over(chunk, None)
            finally:
                self.hand_over(None, None)


class UdpPort(Port):
    def __init__(self, host: str, port: int, arrivals: "queue.Queue[Arrival]", stop: threading.Event) -> None:
        super().__init__(f"udp://{host}:{port}", arrivals, stop)
        self._address = (host, port)

    def listen(self) -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * 2**20)
            udp.settimeout(LOOK_S)
            udp.bind(self._address)
            self.opened()
            while not self._stopping.is_set():
                with suppress(TimeoutError):
                    datagram, (sender, _) = udp.recvfrom(65535)
                    self.hand_over(datagram, sender)

"""Ports that open themselves, and open themselves again. Each is run by a thread of its own."""

import logging
import os
import termios
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

import serial

log = logging.getLogger(__name__)

RETRY_S = 0.5
LOOK_S = 0.2


class Port(ABC):
    def __init__(self, name: str, stop: threading.Event) -> None:
        self.name = name
        self.stopping = stop
        self.closed_s: float | None = time.monotonic()  # since when; None while it is open
        self.complaint = ""

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                self.listen()
            except (OSError, ValueError, termios.error) as error:
                self.failed(error)
                self.stopping.wait(RETRY_S)
            finally:
                self.closed_s = self.closed_s or time.monotonic()

    @abstractmethod
    def listen(self) -> None:
        """Open the port, call `opened`, and serve it until `stopping` is set."""

    def opened(self) -> None:
        self.closed_s = None
        self.complaint = ""
        log.info("Listening on %s.", self.name)

    def failed(self, error: Exception) -> None:
        if str(error) != self.complaint:
            log.warning("%s is not available: %s. Trying again.", self.name, error)
        self.complaint = str(error)


class SerialPort(Port):
    def __init__(
        self, path: str, baud: int, on_bytes: Callable[[bytes], None], stop: threading.Event
    ) -> None:
        """`on_bytes` is given no bytes when the port is lost. While it waits, the sender is held back."""
        super().__init__(path, stop)
        self._baud, self._on_bytes = baud, on_bytes
        self._descriptor: int | None = None
        self._writing = threading.Lock()

    def listen(self) -> None:
        with serial.Serial(self.name, self._baud, timeout=LOOK_S, exclusive=True) as port:
            self._descriptor = port.fileno()
            self.opened()
            try:
                while not self.stopping.is_set():
                    if chunk := port.read(port.in_waiting or 1):
                        self._on_bytes(chunk)
            finally:
                with self._writing:
                    self._descriptor = None
                self._on_bytes(b"")

    def send(self, line: bytes) -> None:
        """Never waits. What does not fit is lost, and the device will ask again."""
        with self._writing, suppress(OSError):
            if self._descriptor is not None:
                os.write(self._descriptor, line)

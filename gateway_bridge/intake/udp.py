"""The socket on which anchors, and listed gateways, report."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from mibes.ports import LOOK_S, Port

Address = tuple[str, int]


class UdpPort(Port):
    def __init__(
        self, address: Address, on_datagram: Callable[[bytes, Address], None], stop: threading.Event
    ) -> None:
        super().__init__(f"udp://{address[0]}:{address[1]}", stop)
        self._address, self._on_datagram = address, on_datagram
        self._socket: socket.socket | None = None

    def listen(self) -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as self._socket:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * 2**20)
            self._socket.settimeout(LOOK_S)
            self._socket.bind(self._address)
            self.opened()
            while not self.stopping.is_set():
                with suppress(TimeoutError):
                    self._on_datagram(*self._socket.recvfrom(65535))

    def send(self, datagram: bytes, address: Address) -> None:
        with suppress(OSError):  # the anchor will ask again
            if self._socket:
                self._socket.sendto(datagram, address)

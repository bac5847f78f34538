"""The socket on which anchors, and listed gateways, report.

The main loop reads it directly. A thread of its own would need Python's global lock again for every datagram,
and could not keep up with a flood while the main loop was busy.
"""

import logging
import socket
import struct
import sys
import time
from contextlib import suppress

log = logging.getLogger(__name__)

Address = tuple[str, int]

RECEIVE_BUFFER_BYTES = 4 * 2**20
SO_MEMINFO = 55  # Linux fills it with nine counters, of which the last is the datagrams dropped
MEMINFO = struct.Struct("9I")


class UdpPort:
    def __init__(self, address: Address) -> None:
        self.name = f"udp://{address[0]}:{address[1]}"
        self.closed_s: float | None = time.monotonic()  # since when; None while it is open
        self.complaint = ""
        self.socket: socket.socket | None = None
        self._address = address

    def try_to_open(self) -> None:
        opening = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            opening.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
            opening.setblocking(False)
            opening.bind(self._address)
        except OSError as error:
            opening.close()
            if str(error) != self.complaint:
                log.warning("%s is not available: %s. Trying again.", self.name, error)
            self.complaint = str(error)
            return
        self.socket = opening
        self.closed_s = None
        log.info("Listening on %s.", self.name)

    def close(self) -> None:
        if self.socket:
            self.socket.close()
        self.socket = None

    def receive(self) -> tuple[bytes, Address] | None:
        """Never waits."""
        try:
            return self.socket.recvfrom(65535) if self.socket else None
        except OSError:
            return None

    def send(self, datagram: bytes, address: Address) -> None:
        with suppress(OSError):  # the anchor will ask again
            if self.socket:
                self.socket.sendto(datagram, address)

    def dropped_by_kernel(self) -> int:
        if self.socket is None or sys.platform != "linux":
            return 0
        with suppress(OSError, struct.error):
            counters = self.socket.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, MEMINFO.size)
            return int(MEMINFO.unpack(counters)[-1])
        return 0

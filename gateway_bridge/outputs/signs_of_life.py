"""Show systemd, and a monitoring service, that the main loop is turning. Their silence is what raises the alarm."""

import logging
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from gateway_bridge.supervision import Worker

log = logging.getLogger(__name__)

PING_EVERY_S = 10.0
PING_TIMEOUT_S = 8.0
FAILURES_FOR_A_FAULT = 3


def tell_systemd(state: str) -> None:
    """See sd_notify(3). It never waits, and does nothing outside a unit of `Type=notify`."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):
        address = "\0" + address[1:]
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)
        sender.sendto(state.encode(), address)


class HeartbeatPinger:
    def __init__(self, url: str, is_working: Callable[[], bool]) -> None:
        self._url = url
        self._is_working = is_working
        self._failures = 0

    @property
    def is_failing(self) -> bool:
        return self._failures >= FAILURES_FOR_A_FAULT

    def run(self, worker: Worker) -> None:
        import httpx  # most sites have no heartbeat address

        with httpx.Client(timeout=PING_TIMEOUT_S, follow_redirects=True) as client:
            pause_s = 0.0
            while worker.wait(pause_s):
                pause_s = PING_EVERY_S
                if not self._is_working():
                    continue
                try:
                    with client.stream("GET", self._url) as answer:  # its body is never read
                        answer.raise_for_status()
                except httpx.HTTPError as error:
                    self._failures += 1
                    if self._failures == FAILURES_FOR_A_FAULT:
                        # The error's own words quote the address, which is a secret.
                        log.warning("The heartbeat address fails with %s.", type(error).__name__)
                else:
                    self._failures = 0

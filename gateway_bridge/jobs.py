"""How other threads hand work to the main loop, which alone may touch the engine."""

import queue
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress

from gateway_bridge.now import Now

Job = Callable[[Now], object]
Submit = Callable[[Job], None]

MAX_JOBS = 32  # a sender that is ahead waits outside, so a press from another is never far back


class Jobs:
    def __init__(self) -> None:
        self._waiting: queue.Queue[Job] = queue.Queue(MAX_JOBS)
        # The main loop waits on sockets, so a byte on this pair is what wakes it.
        self.bell, self._bell_pull = socket.socketpair()
        self.bell.setblocking(False)
        self._bell_pull.setblocking(False)

    def submit(self, job: Job, timeout_s: float | None = None) -> None:
        """Waits while the queue is full. With a timeout, it may raise `queue.Full`."""
        self._waiting.put(job, timeout=timeout_s)
        self.wake()

    def wake(self) -> None:
        with suppress(BlockingIOError):  # it is already ringing
            self._bell_pull.send(b"!")

    def take_waiting(self) -> Iterator[Job]:
        """Only those that are waiting now, so that a stream of jobs cannot keep the loop from its socket."""
        with suppress(BlockingIOError):
            self.bell.recv(4096)
        for _ in range(self._waiting.qsize()):
            yield self._waiting.get_nowait()

"""What every connection between roles does, whether it goes by a broker or by a file in the site."""

import logging
import threading
from abc import abstractmethod
from collections import Counter, deque
from contextlib import AbstractContextManager
from typing import NamedTuple

from mibes.site import Site

log = logging.getLogger(__name__)

MAX_WAITING = 10_000  # messages that have arrived and have not been read
MAX_WAITING_BYTES = 64 * 2**20
MAX_UNSENT = 2048


class Message(NamedTuple):
    topic: str
    payload: bytes
    from_store: bool = False  # it was retained, and comes because of a new subscription
    number: int = 0  # by which a broker is told that it has been dealt with


class Link(AbstractContextManager["Link"]):
    """Messages are handed over through a bounded queue, so that a slow reader never holds up the connection.

    Whatever cannot be queued, in either direction, is counted in `dropped`. Senders repeat what matters until
    they have a receipt.
    """

    def __init__(self, site: Site) -> None:
        self.connected = False
        self.connections = 0  # when this rises, the broker may have forgotten what was retained
        self.complaint = ""
        self.dropped: Counter[str] = Counter()  # by reason
        self._topics = site.topics
        self._inbox: deque[Message] = deque()
        self._inbox_bytes = 0
        self._arrival = threading.Condition()

    @abstractmethod
    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        """Never waits. False if the message was dropped."""

    @abstractmethod
    def check_thread(self) -> None:
        """Raise if the link's own thread has died. `receive` calls this whenever it has nothing to return."""

    def receive(self, timeout_s: float) -> Message | None:
        with self._arrival:
            if self._arrival.wait_for(lambda: self._inbox, timeout_s):
                message = self._inbox.popleft()
                self._inbox_bytes -= len(message.payload)
                return message
        self.check_thread()
        return None

    def done(self, message: Message) -> None:
        """On a link with a session, the broker keeps each message until this is called."""

    def arrived(self, message: Message) -> None:
        size = len(message.payload)
        if size > self._topics.most_bytes(message.topic):
            self.count_drop("too_large")
            self.done(message)
            return
        with self._arrival:
            if len(self._inbox) >= MAX_WAITING or self._inbox_bytes + size > MAX_WAITING_BYTES:
                self.count_drop("too_many")
                self.done(message)
                return
            self._inbox.append(message)
            self._inbox_bytes += size
            self._arrival.notify()

    def count_drop(self, reason: str) -> None:
        self.dropped[reason] += 1
        if self.dropped[reason].bit_count() == 1:  # the 1st, 2nd, 4th and so on
            log.warning("Dropped a message: %s (%d so far).", reason.replace("_", " "), self.dropped[reason])

    def complain(self, complaint: str) -> None:
        if complaint != self.complaint:
            log.warning("%s. Trying again.", complaint)
        self.complaint = complaint

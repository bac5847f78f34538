"""A link to the other roles that a supervised thread reads, and opens afresh if anything in it fails."""

from collections import Counter
from collections.abc import Callable, Sequence

from gateway_bridge.supervision import Worker
from mibes.messaging.connect import open_link
from mibes.messaging.link import Link, Message
from mibes.site import Site


class Connection:
    def __init__(
        self,
        site: Site,
        subscriptions: Sequence[str],
        on_message: Callable[[Message], None],
        *,
        on_turn: Callable[[], None] = lambda: None,
        will: Message | None = None,
    ) -> None:
        """`on_turn` is called after each message, and several times a second when there is none."""
        self.dropped: Counter[str] = Counter()
        self._site = site
        self._subscriptions = subscriptions
        self._on_message = on_message
        self._on_turn = on_turn
        self._will = will
        self._link: Link | None = None
        self._links_opened = 0

    @property
    def session(self) -> tuple[int, int] | None:
        """None while there is no connection. It changes whenever the broker may have forgotten everything."""
        link = self._link
        return (self._links_opened, link.connections) if link and link.connected else None

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        """Never waits. False if the message was not taken."""
        link = self._link
        return link is not None and link.publish(topic, payload, retain=retain)

    def run(self, worker: Worker) -> None:
        with open_link(self._site, self._subscriptions, self._will) as link:
            link.dropped = self.dropped
            self._links_opened += 1
            self._link = link
            try:
                while worker.wait(0):
                    if message := link.receive(timeout_s=0.2):
                        self._on_message(message)
                    self._on_turn()
            finally:
                self._link = None

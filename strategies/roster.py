"""Find a site's nodes on the Grid, and exchange messages with them."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence

from flwr.app import Message
from flwr.serverapp import Grid

from mibes.core.pacing import Patience

log = logging.getLogger(__name__)

LONGEST_POLL_S = 1.0


class Roster:
    def __init__(self, grid: Grid, nodes: Sequence[str]) -> None:
        self.grid = grid
        self.nodes = sorted(nodes)

    def online(self) -> dict[str, int]:
        """Node ids by registered name. What a node says about itself is never consulted."""
        ids: dict[str, list[int]] = {name: [] for name in self.nodes}
        for node in self.grid.get_nodes():
            ids.get(node.name, []).append(node.node_id)
        for name, found in ids.items():
            if len(found) > 1:
                log.warning("Several connected nodes are registered as %s, so none of them is used.", name)
        return {name: found[0] for name, found in ids.items() if len(found) == 1}

    def wait_for_all(self, timeout_s: float) -> None:
        """Whoever comes later joins the next round."""
        for _ in _looks(timeout_s):
            if len(self.online()) == len(self.nodes):
                return

    def exchange(self, messages: Iterable[Message], timeout_s: float) -> Iterator[Message]:
        """As `Grid.send_and_receive`, which sleeps 3 s between looks, and holds every reply until the last."""
        waiting = {message_id for message_id in self.grid.push_messages(list(messages)) if message_id}
        for _ in _looks(timeout_s):
            for reply in self.grid.pull_messages(sorted(waiting)) if waiting else ():
                waiting.discard(reply.metadata.reply_to_message_id)
                yield reply
            if not waiting:
                return


def _looks(timeout_s: float) -> Iterator[None]:
    deadline_s = time.monotonic() + timeout_s
    patience = Patience(LONGEST_POLL_S)
    yield
    while time.monotonic() < deadline_s:
        time.sleep(patience.pause_s)
        yield

"""Find a site's nodes on the Grid, and exchange messages with them."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence

from flwr.app import Message, MessageType, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from mibes.core.pacing import Patience
from mibes.learning.messages import flower_keys as keys

log = logging.getLogger(__name__)

LONGEST_POLL_S = 1.0
PING_S = 10.0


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

    def wait_for_return(self, nodes: Iterable[str], timeout_s: float) -> None:
        """Flower lists a dead node as connected for up to a minute, so only an answer shows that it is back."""
        away = set(nodes)
        if not away:
            return
        for _ in _looks(timeout_s):
            names = {node_id: node for node, node_id in self.online().items() if node in away}
            ping_s = min(PING_S, timeout_s)
            pings = [
                Message(RecordDict(), node_id, f"{MessageType.QUERY}.{keys.PING}", ttl=ping_s)
                for node_id in names
            ]
            for reply in self.exchange(pings, ping_s):
                if not says_node_is_away(reply):
                    away.discard(names.get(reply.metadata.src_node_id, ""))
            if not away:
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


def says_node_is_away(reply: Message) -> bool:
    return reply.has_error() and reply.error.code == ErrorCode.NODE_UNAVAILABLE


def _looks(timeout_s: float) -> Iterator[None]:
    deadline_s = time.monotonic() + timeout_s
    patience = Patience(LONGEST_POLL_S)
    yield
    while time.monotonic() < deadline_s:
        time.sleep(patience.pause_s)
        yield

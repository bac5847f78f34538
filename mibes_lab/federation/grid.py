"""A Flower Grid that calls the ClientApp in this process."""

import copy
import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from flwr.app import Context, Error, Message, MessageType, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode
from flwr.proto.node_pb2 import NodeInfo
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from mibes.learning.messages import flower_keys as keys

RUN_ID = SERVER_ID = 1
LEARNING = (f"{MessageType.QUERY}.{keys.START}", MessageType.TRAIN)


class Mishaps(NamedTuple):
    """How often a node misses a round, and how often the update of one that trained is lost."""

    dropout: float
    update_loss: float
    rng: np.random.Generator


class InProcessGrid(Grid):
    def __init__(
        self, app: ClientApp, nodes: Mapping[str, Mapping[str, str]], mishaps: Mishaps | None = None
    ) -> None:
        """`nodes` gives each registered name its node config."""
        # A `Message` cannot be made outside a Flower task without these.
        TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = RUN_ID, SERVER_ID, 1
        self._app, self._mishaps = app, mishaps
        self._names = dict(enumerate(nodes, start=SERVER_ID + 1))
        self._contexts = {
            node_id: Context(RUN_ID, node_id, dict(nodes[name]), RecordDict(), {})
            for node_id, name in self._names.items()
        }
        self._run = Run.create_empty(RUN_ID)
        self._numbers = itertools.count(1)
        self._waiting: dict[str, Message] = {}

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, group_id=group_id, ttl=ttl)

    def get_node_ids(self) -> Iterable[int]:
        return [node.node_id for node in self.get_nodes()]

    def get_nodes(self) -> Iterable[NodeInfo]:
        return [NodeInfo(node_id=node_id, name=name) for node_id, name in self._names.items()]

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        pushed = {}
        for message in messages:
            sent = copy.deepcopy(message)  # nodes must share nothing, as they would not over a network
            sent.metadata.__dict__["_message_id"] = str(next(self._numbers))
            pushed[sent.metadata.message_id] = sent
        self._waiting |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        wanted = set(message_ids)
        # A node answers only when its reply is wanted, so that 64 large replies are never held at once.
        return (self.answer(self._waiting.pop(key)) for key in list(self._waiting) if key in wanted)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))

    def answer(self, message: Message) -> Message:
        absent = lost = False
        if self._mishaps and message.metadata.message_type in LEARNING:
            absent, lost = self._mishaps.rng.random(2) < self._mishaps[:2]
        reply = None if absent else self._app(message, self._contexts[message.metadata.dst_node_id])
        return reply if reply and not lost else Message(Error(ErrorCode.NODE_UNAVAILABLE), reply_to=message)

"""Put a question to the nodes, and add up their answers."""

import json
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict

from mibes.core.errors import Rejected
from mibes.learning.lookup import get_task
from mibes.learning.messages import flower_keys as keys
from mibes.learning.messages.packing import check_ranges, pack, unpack, weighted, word_count
from mibes.learning.privacy.small_groups import HELD_OUT, small_parts
from mibes.learning.release.run_record import Attendance
from mibes.learning.task import Sums
from strategies.question import Question, Totals
from strategies.roster import Roster, says_node_is_away
from strategies.screening import Heading, check_sums, read_heading, read_sums
from strategies.weighting import Counts

log = logging.getLogger(__name__)


class Collection(ABC):
    """The answers to one question, as they come in."""

    more_config: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, roster: Roster, question: Question) -> None:
        self.roster = roster
        self.question = question
        self.attendance = Attendance(absent=dict.fromkeys(roster.nodes, "is not connected"))
        self.headings: dict[str, Heading] = {}  # of the answers that were accepted
        self.ids: dict[str, int] = {}  # of the nodes that were asked
        self.may_ask_again = True

    @abstractmethod
    def _accept(self, node: str, heading: Heading, reply: Message) -> None:
        """Raises `Rejected` for an answer that cannot be used."""

    @abstractmethod
    def _total(self, node_weights: Mapping[str, float]) -> Sums | None:
        """With None, `attendance.failure` says why there is none."""

    def gather(self, attempts: int = 1) -> Totals:
        """With more attempts, a node that seemed connected but did not answer is waited for, and asked again.

        After a restart, Flower lists a node as connected for up to a minute before it lets that node back in.
        """
        settings = self.question.plan.settings
        silent: list[str] = []
        for _ in range(attempts):
            self.roster.wait_for_return(silent, settings.join_timeout_s)
            messages = self.messages()
            asked = {message.metadata.dst_node_id for message in messages}
            self.take(self.roster.exchange(messages, settings.round_timeout_s))
            silent = [node for node in self.attendance.absent if self.ids.get(node) in asked]
        return self.totals()

    def messages(self) -> list[Message]:
        """For each node that is connected, and has not answered yet."""
        question = self.question
        shared = RecordDict()
        if question.weights is not None:
            shared[keys.MODEL] = ArrayRecord({keys.WEIGHTS: Array(question.weights)})
        if question.control is not None:
            shared[keys.CONTROL] = ArrayRecord({keys.WEIGHTS: Array(question.control)})
        if question.rivals:
            shared[keys.RIVALS] = ConfigRecord({**question.rivals})
        config = {**question.config, **self.more_config, keys.PLAN: json.dumps(question.plan.as_dict())}
        ttl_s = question.plan.settings.round_timeout_s

        messages = []
        for node, node_id in self.roster.online().items():
            if node in self.attendance.absent:
                own = ConfigRecord({**config, keys.NODE: node, **question.config_by_node.get(node, {})})
                content = RecordDict({**shared, keys.CONFIG: own})
                messages.append(Message(content, node_id, question.message_type, ttl=ttl_s))
                self.ids[node] = node_id
                self.attendance.absent[node] = "did not answer in time"
        self.attendance.bytes_down += sum(map(size_of, messages))
        return messages

    def take(self, replies: Iterable[Message]) -> None:
        shortages = get_task(self.question.plan.task).shortages
        for reply in replies:
            node = self.sender(reply)
            if node not in self.attendance.absent:
                continue
            del self.attendance.absent[node]
            try:
                heading = read_heading(node, reply, shortages)
                self._accept(node, heading, reply)
            except Rejected as refusal:
                self.refuse(node, refusal)
                continue
            self.headings[node] = heading
            if heading.shortage:
                self.attendance.resting[node] = heading.shortage
            if heading.was_cut:
                self.attendance.bounded[node] = "cut down its move, which was far longer than the others'"

    def sender(self, reply: Message) -> str:
        """Empty if the reply is only Flower's word that a node is away."""
        if says_node_is_away(reply):
            return ""
        self.attendance.bytes_up += size_of(reply)
        return next((node for node, node_id in self.ids.items() if node_id == reply.metadata.src_node_id), "")

    def refuse(self, node: str, refusal: Rejected) -> None:
        words = str(refusal).replace("{app}", self.roster.grid.run.fab_hash)
        self.attendance.refused[node] = words
        self.attendance.resting.pop(node, None)
        self.headings.pop(node, None)
        log.warning("%s %s.", node, words)

    @property
    def counts(self) -> dict[str, Counts]:
        """Of the nodes that have examples."""
        return {
            node: heading.counts for node, heading in sorted(self.headings.items()) if not heading.shortage
        }

    def totals(self) -> Totals:
        # A node that has nothing to learn from cannot be waited for.
        needed = self.question.plan.settings.quorum * (len(self.roster.nodes) - len(self.attendance.resting))
        self.attendance.quorum = max(1, math.ceil(needed))
        counts = self.counts
        node_weights = self.question.weigh(counts) if self.question.weigh and counts else {}
        sums = self._total(node_weights) or {
            name: np.zeros(shape) for name, shape in self.question.shapes.items()
        }
        return Totals(sums, counts, node_weights, self.attendance)


class OpenCollection(Collection):
    """Without masks, so that each node's sums can be screened by themselves."""

    def __init__(self, roster: Roster, question: Question) -> None:
        super().__init__(roster, question)
        shapes = question.shapes
        self._averaged_shapes = {name: shapes[name] for name in shapes if name in keys.WEIGHTED}
        self._added_shapes = {name: shapes[name] for name in shapes if name not in keys.WEIGHTED}
        self._added = np.zeros(word_count(self._added_shapes), np.uint64)
        self._to_average: dict[str, Sums] = {}  # by node. They wait here until the weights are known

    def _accept(self, node: str, heading: Heading, reply: Message) -> None:
        sums = read_sums(reply, self.question.shapes)
        check_sums(sums, is_noisy=self.question.is_noisy)
        check_ranges(sums)
        if self.question.check:
            self.question.check(sums, heading.counts.examples)
        self._to_average[node] = {name: sums.pop(name) for name in self._averaged_shapes}
        self._added += pack(sums)
        if HELD_OUT in small_parts([heading.people]):
            self.attendance.unscored.append(node)

    def _total(self, node_weights: Mapping[str, float]) -> Sums:
        averaged = np.zeros(word_count(self._averaged_shapes), np.uint64)
        for node, weight in node_weights.items():
            averaged += pack(weighted(self._to_average[node], weight))
        return unpack(self._added, self._added_shapes) | unpack(averaged, self._averaged_shapes)


def size_of(message: Message) -> int:
    return sum(record.count_bytes() for record in message.content.values()) if message.has_content() else 0

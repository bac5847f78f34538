"""Put a question to the nodes, and add up their answers."""

import json
import logging
import math
from collections.abc import Iterable, Mapping

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.common.constant import ErrorCode

from mibes.core.errors import Rejected
from mibes.learning import flower_keys as keys
from mibes.learning.lookup import get_task
from mibes.learning.run_record import Attendance
from mibes.learning.task import Sums
from strategies.question import Question, Totals
from strategies.roster import Roster
from strategies.screening import Heading, check_sums, read_heading, read_sums
from strategies.weighting import Counts

log = logging.getLogger(__name__)


class Collection:
    """The answers to one question, as they come in."""

    def __init__(self, roster: Roster, question: Question) -> None:
        self.roster = roster
        self.question = question
        self.attendance = Attendance(absent=dict.fromkeys(roster.nodes, "is not connected"))
        self.headings: dict[str, Heading] = {}  # of the answers that were accepted
        self._names: dict[int, str] = {}  # by node id
        self._sums: Sums = {name: np.zeros(shape) for name, shape in question.shapes.items()}
        self._weighted: dict[str, Sums] = {}  # by node. They wait here until the weights are known

    def gather(self, attempts: int = 1) -> Totals:
        """With more attempts, a node that is connected but did not answer is asked again."""
        for _ in range(attempts):
            self.take(self.roster.exchange(self.messages(), self.question.plan.settings.round_timeout_s))
        return self.totals()

    def messages(self) -> list[Message]:
        """For each node that is connected, and has not answered yet."""
        question = self.question
        shared = RecordDict()
        if question.weights is not None:
            shared[keys.MODEL] = ArrayRecord({keys.WEIGHTS: Array(question.weights)})
        if question.rivals:
            shared[keys.RIVALS] = ConfigRecord({**question.rivals})
        config = {**question.config, keys.PLAN: json.dumps(question.plan.as_dict())}

        messages = []
        for node, node_id in self.roster.online().items():
            if node in self.attendance.absent:
                own = ConfigRecord({**config, keys.NODE: node, **question.config_by_node.get(node, {})})
                content = RecordDict({**shared, keys.CONFIG: own})
                messages.append(
                    Message(
                        content, node_id, question.message_type, ttl=question.plan.settings.round_timeout_s
                    )
                )
                self._names[node_id] = node
                self.attendance.absent[node] = "did not answer in time"
        self.attendance.bytes_down += sum(map(_size, messages))
        return messages

    def take(self, replies: Iterable[Message]) -> None:
        shortages = get_task(self.question.plan.task).shortages
        for reply in replies:
            node = self._names.get(reply.metadata.src_node_id, "")
            if node not in self.attendance.absent or _says_node_is_away(reply):
                continue
            del self.attendance.absent[node]
            self.attendance.bytes_up += _size(reply)
            try:
                heading = read_heading(node, reply, shortages)
                self._add(node, heading, reply)
            except Rejected as refusal:
                self.attendance.refused[node] = str(refusal)
                log.warning("Refused the answer of %s, which %s.", node, refusal)
                continue
            self.headings[node] = heading
            if heading.shortage:
                self.attendance.resting[node] = heading.shortage
            if heading.was_cut:
                self.attendance.bounded[node] = "cut down its move, which was far longer than the others'"

    def totals(self) -> Totals:
        # A node that has nothing to learn from cannot be waited for.
        needed = self.question.plan.settings.quorum * (len(self.roster.nodes) - len(self.attendance.resting))
        self.attendance.quorum = max(1, math.ceil(needed))
        counts = {
            node: heading.counts for node, heading in sorted(self.headings.items()) if not heading.shortage
        }
        node_weights = self._average(counts)
        return Totals(self._sums, counts, node_weights, self.attendance)

    def _add(self, node: str, heading: Heading, reply: Message) -> None:
        sums = read_sums(reply, self.question.shapes)
        check_sums(sums)
        if self.question.check:
            self.question.check(sums, heading.counts.examples)
        self._weighted[node] = {name: sums.pop(name) for name in keys.WEIGHTED if name in sums}
        for name, values in sums.items():
            self._sums[name] += values

    def _average(self, counts: Mapping[str, Counts]) -> dict[str, float]:
        """In name order, so that the result never depends on who was quickest."""
        node_weights = self.question.weigh(counts) if self.question.weigh and counts else {}
        for node, weight in node_weights.items():
            for name, values in self._weighted[node].items():
                self._sums[name] += np.float64(weight) * values
        return node_weights


def _says_node_is_away(reply: Message) -> bool:
    return reply.has_error() and reply.error.code == ErrorCode.NODE_UNAVAILABLE


def _size(message: Message) -> int:
    return sum(record.count_bytes() for record in message.content.values()) if message.has_content() else 0

"""The server's side of a masked question. `mibes/privacy/masks.py` has the reasons for its three steps."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from flwr.app import ConfigRecord, Message, MessageType, RecordDict

from mibes.core.errors import Rejected
from mibes.learning.lookup import get_task
from mibes.learning.messages import flower_keys as keys
from mibes.learning.messages.packing import unpack, word_count
from mibes.learning.privacy.small_groups import FEWEST_PEOPLE, HELD_OUT, TRAINING, small_parts
from mibes.learning.task import Sums
from mibes.privacy import FEWEST_NODES
from mibes.privacy.fixed_point import Words
from mibes.privacy.masks import SEAL_KEEPERS, Crowd, Member, opened
from strategies.collection import Collection, size_of
from strategies.question import Question, Totals
from strategies.roster import Roster
from strategies.screening import Heading, check_sums, read_key, read_words

LONGEST_STEP_S = 120.0  # for the later steps, in which a node has next to nothing to work out
OTHER_KEYS = "has other mask keys than the rest; run `mibes provision`, and install every kit"


class NoTotal(Exception):
    """Its text says why."""


class MaskedCollection(Collection):
    more_config: ClassVar = {keys.MASKED: True}

    def __init__(self, roster: Roster, question: Question) -> None:
        super().__init__(roster, question)
        self._offers: dict[str, str] = {}
        self._keyrings: dict[str, str] = {}  # their fingerprints

    def _accept(self, node: str, heading: Heading, reply: Message) -> None:
        self._offers[node] = read_key(reply, keys.OFFER).hex()
        self._keyrings[node] = read_key(reply, keys.KEYRING).hex()

    def totals(self) -> Totals:
        for usual, _ in Counter(self._keyrings.values()).most_common(1):
            for node in [node for node, keyring in self._keyrings.items() if keyring != usual]:
                self.refuse(node, Rejected("keys", OTHER_KEYS))
        return super().totals()

    def _total(self, node_weights: Mapping[str, float]) -> Sums | None:
        if len(self.counts) < self.attendance.quorum:
            return None
        try:
            crowd = self._crowd(node_weights)
            words = self._handed_over(crowd)
            # From here on the server may learn this total, and a second one without some node would expose that node.
            self.may_ask_again = False
            return self._checked(words, self._seal(crowd))
        except NoTotal as reason:
            self.attendance.failure = str(reason)
            return None

    def _crowd(self, node_weights: Mapping[str, float]) -> Crowd:
        if len(self.headings) < FEWEST_NODES:
            raise NoTotal(f"masks need {FEWEST_NODES} nodes to answer")
        small = small_parts(heading.people for heading in self.headings.values())
        if TRAINING in small and not get_task(self.question.plan.task).trains_on_few:
            raise NoTotal(f"the nodes together have fewer than {FEWEST_PEOPLE} people to train on")
        if HELD_OUT in small:
            self.attendance.unscored = [
                node for node, heading in sorted(self.headings.items()) if heading.people.get(HELD_OUT)
            ]
        members = [
            Member(
                node=node, offer=self._offers[node], weight=node_weights.get(node, 0), people=heading.people
            )
            for node, heading in sorted(self.headings.items())
        ]
        return Crowd(members=members)

    def _handed_over(self, crowd: Crowd) -> Words:
        total = np.zeros(word_count(self.question.shapes) + 1, np.uint64)
        waiting = set(crowd.nodes)
        for reply in self._ask(keys.HAND_OVER, crowd.nodes, {keys.CROWD: crowd.model_dump_json()}):
            if (node := self.sender(reply)) not in waiting:
                continue
            waiting.remove(node)
            try:
                total += read_words(reply, len(total))
            except Rejected as refusal:
                self.refuse(node, refusal)
        for node in waiting:
            self.attendance.absent[node] = "went away before it had handed over its sums"
        if waiting or self.attendance.refused.keys() & set(crowd.nodes):
            raise NoTotal("the masks cannot cancel without every node's part")
        return total

    def _seal(self, crowd: Crowd) -> bytes:
        for keeper in crowd.nodes[:SEAL_KEEPERS]:
            for reply in self._ask(keys.UNSEAL, [keeper], {}):
                try:
                    if self.sender(reply):
                        return read_key(reply, keys.SEAL)
                except Rejected:
                    continue
        raise NoTotal(f"neither {' nor '.join(crowd.nodes[:SEAL_KEEPERS])} gave up the seal")

    def _checked(self, words: Words, seal: bytes) -> Sums:
        question = self.question
        try:
            sums = unpack(opened(words, seal), question.shapes)
            check_sums(sums, is_noisy=question.is_noisy)
            if question.check:
                question.check(sums, max(counts.examples for counts in self.counts.values()))
        except Rejected as refusal:
            raise NoTotal(f"the total was refused, as some node {refusal}") from None
        return sums

    def _ask(self, step: str, nodes: Sequence[str], config: Mapping[str, Any]) -> Iterator[Message]:
        plan = self.question.plan
        timeout_s = min(plan.settings.round_timeout_s, LONGEST_STEP_S)
        content = RecordDict({keys.CONFIG: ConfigRecord({keys.TASK: plan.task, **config})})
        messages = [
            Message(content, self.ids[node], f"{MessageType.QUERY}.{step}", ttl=timeout_s) for node in nodes
        ]
        self.attendance.bytes_down += sum(map(size_of, messages))
        return self.roster.exchange(messages, timeout_s)

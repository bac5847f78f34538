"""`fedavg`, `fedprox`, `hier-fl` and `sa-hfl` as Flower strategies."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy
from numpy.typing import NDArray

from mibes.core.errors import Rejected
from mibes.core.layout import zone_of
from mibes.learning import flower_keys as keys
from mibes.learning.lookup import get_task
from mibes.learning.plan import Plan
from mibes.learning.run_record import NodeRound, Round
from mibes.learning.settings import StrategyName
from strategies import outlier_limits as bounding
from strategies.screening import Update, read_scores, read_shortage, read_update
from strategies.server_step import ServerState, step, weighted_mean
from strategies.weighting import Counts, Weighting, Weights, node_weights

log = logging.getLogger(__name__)


class Method(NamedTuple):
    proximal: bool
    weighting: Weighting


METHODS: dict[StrategyName, Method] = {
    "fedavg": Method(False, Weighting.SIZE),
    "fedprox": Method(True, Weighting.SIZE),
    "hier-fl": Method(True, Weighting.SIZE_THEN_EQUAL),
    "sa-hfl": Method(True, Weighting.SEVERITY),
}


class ZonedStrategy(Strategy):
    """The strategy that `settings` names, over the nodes registered under the names in `nodes`.

    A training reply also scores the model that it was sent, so the only evaluation messages are
    the closing ones, after the last round.
    """

    def __init__(self, plan: Plan[Any], nodes: Sequence[str]) -> None:
        task = get_task(plan.task)
        self._settings = settings = plan.settings
        self._nodes = sorted(nodes)
        self._tally_size = tally_size = task.scoring.size(plan)
        self._shortages = task.shortages
        self.trainable_count: int | None = None  # the weights after these are a module's buffers
        proximal, self._weighting = METHODS[settings.strategy]
        if self._weighting is Weighting.SEVERITY and settings.equal_zones:
            self._weighting = Weighting.SEVERITY_THEN_EQUAL
        self._proximal_mu = settings.proximal_mu if proximal else 0.0
        self._asked: dict[str, Message] = {}
        self._model: NDArray[np.float32] = np.zeros(0, np.float32)
        self.memory = ServerState()
        self.rounds: list[Round] = []
        self.tallies: NDArray[np.float64] = np.zeros(
            (2, tally_size)
        )  # of the model last sent, and of the rule
        self.scored_by: list[str] = []

    def summary(self) -> None:
        log.info("%s over %s", self._settings.strategy, ", ".join(self._nodes))

    def online(self, grid: Grid) -> dict[str, int]:
        """Node ids by registered name. What a node says about itself is never consulted."""
        ids: dict[str, list[int]] = {}
        for node in grid.get_nodes():
            ids.setdefault(node.name, []).append(node.node_id)
        for name in self._nodes:
            if len(ids.get(name, [])) > 1:
                log.warning("Several connected nodes are registered as %s, so none of them is used.", name)
        return {name: ids[name][0] for name in self._nodes if len(ids.get(name, [])) == 1}

    def ask(
        self, grid: Grid, message_type: str, config: ConfigRecord, arrays: ArrayRecord | None = None
    ) -> list[Message]:
        self._asked = {}
        for name, node_id in self.online(grid).items():
            content = RecordDict({keys.CONFIG: ConfigRecord({**config, keys.NODE: name})})
            if arrays is not None:
                content[keys.MODEL] = arrays
            self._asked[name] = Message(content, node_id, message_type, ttl=self._settings.round_timeout_s)
        return list(self._asked.values())

    def answers(self, replies: Iterable[Message]) -> Iterator[tuple[str, Message | None]]:
        """Each node with its reply, in name order, so that sums never depend on who was quickest."""
        by_sender = {reply.metadata.src_node_id: reply for reply in replies}
        for name in self._nodes:
            yield name, by_sender.get(self._asked[name].metadata.dst_node_id) if name in self._asked else None

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._model = arrays[keys.WEIGHTS].numpy()
        config = ConfigRecord({**config, keys.ROUND: server_round, keys.PROXIMAL_MU: self._proximal_mu})
        messages = self.ask(grid, MessageType.TRAIN, config, arrays)
        for name in self._asked.keys() & self.memory.drifts.keys():
            centre = Array(self._model - self.memory.drifts[name])
            self._asked[name].content[keys.MODEL] = ArrayRecord({**arrays, keys.CENTRE: centre})
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        record = Round(number=server_round, bytes_down=sum(map(_size, self._asked.values())))
        self.rounds.append(record)
        updates: dict[str, Update] = {}
        scores = {}
        for name, reply in self.answers(replies):
            if reply is None:
                record.absent[name] = "did not answer in time" if name in self._asked else "is not connected"
                continue
            record.bytes_up += _size(reply)
            try:
                tallies = read_scores(reply, self._tally_size)
                if shortage := read_shortage(reply, self._shortages):
                    record.resting[name] = shortage
                else:
                    updates[name] = read_update(reply, self._model.shape)
            except Rejected as refusal:
                record.refused[name] = str(refusal)
                log.warning("Round %d: refused %s, which %s.", server_round, name, refusal)
            else:
                scores[name] = tallies
        self._add_up(scores)

        # A zone that has nothing to learn from cannot be waited for.
        record.quorum = max(1, math.ceil(self._settings.quorum * (len(self._nodes) - len(record.resting))))
        record.counted = len(updates) >= record.quorum
        if not record.counted:
            return None, None
        counts = [Counts(zone_of(name), update.examples, update.severe) for name, update in updates.items()]
        weights = node_weights(counts, self._weighting, beta=self._settings.beta)
        if self._settings.bounds:
            weights = self._bound(updates, counts, weights, record)
        for (name, update), weight in zip(updates.items(), weights.tolist(), strict=True):
            record.nodes[name] = NodeRound(
                examples=update.examples, severe=update.severe, loss=update.loss, weight=weight
            )
        model, self.memory = step(
            self._model,
            {name: update.weights for name, update in updates.items()},
            weights.tolist(),
            self.memory,
            momentum=self._settings.momentum,
            # The correction overshoots on purpose, to steer the next round. After the last there is none.
            drift_correction=self._settings.drift_correction and server_round < self._settings.rounds,
        )
        if self.trainable_count is not None:
            # Momentum could take a running variance below zero, so buffers are only averaged.
            buffers = [update.weights[self.trainable_count :] for update in updates.values()]
            model[self.trainable_count :] = weighted_mean(buffers, weights.tolist())
        loss = float(weights @ [update.loss for update in updates.values()])
        return ArrayRecord({keys.WEIGHTS: Array(model)}), MetricRecord({keys.LOSS: loss})

    def _bound(
        self, updates: dict[str, Update], counts: list[Counts], claimed: Weights, record: Round
    ) -> Weights:
        """Shortens outlying updates in place. Their weights shrink by as much, so a huge one counts for nothing."""
        shares = bounding.norm_shares(self._model, [update.weights for update in updates.values()])
        weights = shares * node_weights(
            bounding.bounded_counts(counts), self._weighting, beta=self._settings.beta
        )
        weights = bounding.bounded_weights(weights / weights.sum())
        for (name, update), share, weight, claim in zip(
            list(updates.items()), shares, weights, claimed, strict=True
        ):
            if share < 1:
                updates[name] = replace(
                    update, weights=self._model + np.float32(share) * (update.weights - self._model)
                )
                record.bounded[name] = "sent an update far larger than the others', which was cut down"
            elif weight < claim - 1e-6:
                record.bounded[name] = f"had its weight limited, from {claim:.2f}"
        return weights

    def _add_up(self, scores: dict[str, NDArray[np.float64]]) -> None:
        parts = np.array(list(scores.values()) or [np.zeros((2, self._tally_size))])
        self.tallies = (bounding.bounded_totals(parts) if self._settings.bounds else parts).sum(axis=0)
        self.scored_by = list(scores)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return (
            self.ask(grid, MessageType.EVALUATE, config, arrays)
            if server_round == self._settings.rounds
            else []
        )

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        if server_round != self._settings.rounds:
            return None
        scores = {}
        for name, reply in self.answers(replies):
            try:
                if reply is not None:
                    in_use = keys.IN_USE in self._asked[name].content.config_records[keys.CONFIG]
                    scores[name] = read_scores(reply, self._tally_size, in_use=in_use)
            except Rejected as refusal:
                log.warning("Closing scores: refused %s, which %s.", name, refusal)
        self._add_up(scores)
        return MetricRecord({"nodes": len(self.scored_by)})


def _size(message: Message) -> int:
    return sum(record.count_bytes() for record in message.content.values()) if message.has_content() else 0

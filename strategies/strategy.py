"""The one Flower strategy, which carries out whichever rule of `rules.py` the plan names."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from mibes.core.errors import MibesError, Rejected
from mibes.learning.lookup import get_task
from mibes.learning.messages import flower_keys as keys
from mibes.learning.messages.move_limits import USUAL_TIMES, longest_possible
from mibes.learning.plan import Plan
from mibes.learning.release.run_record import NodeRound, Round, Run
from mibes.learning.task import Shapes, Sums
from strategies.collection import Collection
from strategies.outlier_limits import bounded_counts, bounded_weights
from strategies.question import Question, Totals
from strategies.rules import Floats, shares_of, strategy_of
from strategies.server_step import ServerState, Vector, next_control, step
from strategies.weighting import Counts

log = logging.getLogger(__name__)

ROUNDING = 1.001  # of a move's length
CONTROL = "control"


class ZonedStrategy(Strategy):
    """The strategy that the plan names. It writes the account of each round into `run`.

    A training reply also scores the model that it was sent, so no round has evaluation messages.
    """

    def __init__(
        self, plan: Plan[Any], run: Run, collect: Callable[[Question], Collection], trainable_count: int
    ) -> None:
        """The weights after the first `trainable_count` are a module's buffers."""
        self._plan = plan
        self._settings = plan.settings
        self._scoring = get_task(plan.task).scoring
        self._run = run
        self._collect = collect
        self._trainable_count = trainable_count
        self._rule = strategy_of(plan.settings)
        self._proximal_mu = plan.settings.proximal_mu if self._rule.proximal else 0.0
        self._model: Vector
        self._collection: Collection
        self.memory = ServerState()

    def summary(self) -> None:
        log.info("%s, for %d rounds", self._settings.strategy, self._settings.rounds)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._model = arrays[keys.WEIGHTS].numpy()
        shared = {
            **config,
            keys.RUN: self._run.id,
            keys.ROUND: server_round,
            keys.PROXIMAL_MU: self._proximal_mu,
        }
        if usual := self._longest_usual_move():
            shared[keys.LONGEST_MOVE] = usual
        last_counted = {node: done.number for done in self._run.rounds for node in done.nodes}
        question = Question(
            MessageType.TRAIN,
            self._plan,
            shapes=self._shapes(),
            weights=self._model,
            control=self._control().astype(np.float32) if self._settings.strategy == "scaffold" else None,
            config=shared,
            config_by_node={node: {keys.LAST_COUNTED: number} for node, number in last_counted.items()},
            weigh=self._weights,
            check=self._check_move if self._settings.bounds else None,
        )
        self._collection = self._collect(question)
        return self._collection.messages()

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        self._collection.take(replies)
        totals = self._collection.totals()
        self._record(server_round, totals)
        if not totals.has_quorum:
            return None, None
        mean_move = totals.sums[keys.MOVE]
        plain, self.memory = step(
            self._model,
            mean_move,
            totals.node_weights,
            self.memory,
            momentum=self._settings.momentum,
            # The correction overshoots on purpose, to steer the next round. After the last there is none.
            drift_correction=self._settings.drift_correction and server_round < self._settings.rounds,
        )
        model = self._stepped(plain, mean_move, totals, server_round)
        # Momentum could take a running variance below zero, so buffers are only averaged.
        buffers = slice(self._trainable_count, None)
        model[buffers] = self._model[buffers] + mean_move[buffers]
        loss = {keys.LOSS: totals.sums[keys.LOSS].item()} if keys.LOSS in totals.sums else None
        return ArrayRecord({keys.WEIGHTS: Array(model)}), MetricRecord(loss)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return None

    def _control(self) -> Floats:
        return np.asarray(self.memory.kept.get(CONTROL, np.zeros(self._model.shape)))

    def _stepped(self, plain: Vector, mean_move: Floats, totals: Totals, server_round: int) -> Vector:
        """`plain` is where the mean move alone would lead, with any momentum."""
        kept = dict(self.memory.kept)
        if self._settings.strategy == "scaffold":
            sizes = {
                node: counts.examples for done in self._run.rounds for node, counts in done.nodes.items()
            }
            present_share = sum(sizes[node] for node in totals.node_weights) / sum(sizes.values())
            kept[CONTROL] = next_control(
                self._control(), mean_move, self._settings.round_rate(server_round), present_share
            )
        before = self._model.astype(np.float64)
        model = np.array(self._rule.step(before, plain - before, kept, server_round), np.float32)
        if model.shape != before.shape or not np.isfinite(model).all():
            raise MibesError(
                f"The strategy's step must return the next model, as {len(before):,} finite weights."
            )
        self.memory = replace(self.memory, kept={name: np.asarray(array) for name, array in kept.items()})
        return model

    def _shapes(self) -> Shapes:
        """Under differential privacy, the budget is not spent on following a run's progress."""
        shapes: Shapes = {keys.MOVE: self._model.shape, keys.MOVE_LENGTH: (1,)}
        if not self._settings.epsilon:
            shapes |= {keys.LOSS: (1,), keys.TALLY + keys.MODEL: (self._scoring.size(self._plan),)}
        return shapes

    def _weights(self, counts: Mapping[str, Counts], *, is_claim: bool = False) -> dict[str, float]:
        """With `is_claim`, as they would be without bounds."""
        listed = list(counts.values())
        if self._settings.bounds and not is_claim:
            weights = bounded_weights(shares_of(self._rule, bounded_counts(listed)))
        else:
            weights = shares_of(self._rule, listed)
        return dict(zip(counts, weights.tolist(), strict=True))

    def _longest_usual_move(self) -> float | None:
        lengths = [done.move_length for done in self._run.rounds if done.move_length]
        return USUAL_TIMES * lengths[-1] if lengths else None

    def _check_move(self, sums: Sums, examples: int) -> None:
        possible = longest_possible(self._settings, examples, self._trainable_count)
        longest = ROUNDING * min(possible, self._longest_usual_move() or possible)
        length = np.linalg.norm(sums[keys.MOVE][: self._trainable_count].astype(np.float64))
        if length > longest or not 0 <= sums[keys.MOVE_LENGTH].item() <= longest:
            raise Rejected("far", "sent a move that is longer than a node may make")

    def _record(self, server_round: int, totals: Totals) -> None:
        run = self._run
        tally = totals.sums.get(keys.TALLY + keys.MODEL)
        metrics_of_sent = {} if tally is None else self._scoring.metrics(tally, self._plan)
        if run.rounds:
            run.rounds[-1].metrics = metrics_of_sent
        else:
            run.start_metrics = metrics_of_sent

        record = Round(number=server_round, counted=totals.has_quorum, **dict(totals.attendance))
        run.rounds.append(record)
        if not record.counted:
            return
        record.loss = totals.sums[keys.LOSS].item() if keys.LOSS in totals.sums else None
        record.move_length = totals.sums[keys.MOVE_LENGTH].item()
        claims = self._weights(totals.counts, is_claim=True)
        granted = self._weights(totals.counts)
        for node, weight in totals.node_weights.items():
            counts = totals.counts[node]
            record.nodes[node] = NodeRound(examples=counts.examples, severe=counts.severe, weight=weight)
            if granted[node] < claims[node] - 1e-6:
                record.bounded.setdefault(node, f"had its weight limited, from {claims[node]:.2f}")

"""What a node answers to each of the server's questions. Every answer is a set of sums over its examples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from flwr.app import RecordDict
from numpy.typing import NDArray

from client_app.drift import Drift
from client_app.memory import Memory
from client_app.work import Work
from mibes.core.errors import MibesError
from mibes.learning import flower_keys as keys
from mibes.learning.move_limits import longest_possible
from mibes.learning.plan import Plan
from mibes.learning.released_model import Model
from mibes.learning.scaling import moments
from mibes.learning.splits import stable_hash
from mibes.learning.task import SCORING_BATCH, Calibrated, Solved, Standardised, Sums

if TYPE_CHECKING:
    from mibes.training.network import Network


@dataclass(frozen=True)
class Request:
    """One message, and what this node has to answer it with."""

    content: RecordDict
    work: Work
    work_for: Callable[[Plan[Any]], Work]  # the same records, under another plan
    memory: Memory
    note: dict[str, str | bool] = field(default_factory=dict)  # goes back with the answer

    @property
    def config(self) -> Mapping[str, Any]:
        return self.content.config_records[keys.CONFIG]

    def rng(self, server_round: int) -> np.random.Generator:
        node = stable_hash(self.config[keys.NODE])
        return np.random.default_rng([self.work.plan.settings.seed, server_round, node])

    def network(self) -> "Network":
        """With the weights that were sent, if any were."""
        from mibes.training.network import Network

        model = self.content.array_records.get(keys.MODEL)
        return Network(self.work.plan, model[keys.WEIGHTS].numpy() if model else None)


def describe(request: Request) -> Sums:
    work = request.work
    task = work.task
    sums: Sums = {keys.CLASSES: np.bincount(work.training.label, minlength=len(task.classes(work.plan)))}
    if isinstance(task, Standardised) and (columns := task.standardised_count(work.plan)):
        sums[keys.MOMENTS] = np.zeros((3, columns))
        for block in work.distinct.blocks(SCORING_BATCH):
            sums[keys.MOMENTS] += moments(task.unscaled(block, work.plan))
    return sums


def start(request: Request) -> Sums:
    work = request.work
    if not isinstance(work.task, Solved):
        raise MibesError(f"{work.plan.task} has no solved start.")
    return work.task.start_sums(work.distinct, work.plan, request.network().hidden, request.rng(0))


def train(request: Request) -> Sums:
    """Score the model that arrived, then train it. One message does both, as each costs a process."""
    work = request.work
    network = request.network()
    tally = work.tally(network.score)
    if work.shortage:
        move, loss = np.zeros_like(network.weights), 0.0
    else:
        move, loss = _trained_move(request, network)
    return {
        keys.TALLY + keys.MODEL: tally,
        keys.MOVE: move,
        keys.MOVE_LENGTH: np.array([np.linalg.norm(move[: network.trainable_count])]),
        keys.LOSS: np.array([loss]),
    }


def calibrate(request: Request) -> Sums:
    work = request.work
    if not isinstance(work.task, Calibrated):
        raise MibesError(f"{work.plan.task} has no thresholds to choose.")
    return {
        keys.TALLY + keys.MODEL: work.task.calibration_tally(
            work.validation, request.network().score, work.plan
        )
    }


def evaluate(request: Request) -> Sums:
    work = request.work
    sums = {
        keys.TALLY + keys.MODEL: work.tally(request.network().score),
        keys.TALLY + keys.RULE: work.tally(None),
    }
    rivals: Mapping[str, Any] = request.content.config_records.get(keys.RIVALS, {})
    for name, contents in rivals.items():
        model = Model(contents)
        model.adapt(work.plan.task, work.plan.layout)
        on_the_same_records = replace(model.plan, hold_out=work.plan.hold_out)
        sums[keys.TALLY + name] = request.work_for(on_the_same_records).tally(model.score)
    return sums


def _trained_move(request: Request, network: "Network") -> tuple[NDArray[np.float32], float]:
    from mibes.training.local_round import train_locally

    config = request.config
    plan = request.work.plan
    sent = network.weights
    drift = None
    if plan.settings.drift_correction:
        drift = Drift(
            request.memory, plan.task, config[keys.RUN], config.get(keys.LAST_COUNTED, 0), len(sent)
        )
    loss = train_locally(
        network,
        request.work.training,
        plan,
        server_round=config[keys.ROUND],
        proximal_mu=config[keys.PROXIMAL_MU],
        centre=sent - drift.total if drift else sent,
        rng=request.rng(config[keys.ROUND]),
    )
    move = network.weights - sent
    if plan.settings.bounds:
        _cut_to_length(move[: network.trainable_count], request)
    if drift and np.isfinite(move).all():
        drift.offer(move, config[keys.ROUND])
    return move, loss


def _cut_to_length(move: NDArray[np.float32], request: Request) -> None:
    possible = longest_possible(request.work.plan.settings, len(request.work.training), len(move))
    longest = min(possible, request.config.get(keys.LONGEST_MOVE, possible))
    length = float(np.linalg.norm(move))
    if length > longest:
        move *= longest / length
        request.note[keys.WAS_CUT] = True

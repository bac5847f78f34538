"""What a node answers to each of the server's questions. Every answer is a set of sums over its examples."""

from typing import TYPE_CHECKING

import numpy as np
from flwr.app import MessageType
from numpy.typing import NDArray

from client_app.control import Control
from client_app.drift import Drift
from client_app.few_people import Witnesses, declared_examples, declared_severe, people_of, protects_people
from client_app.request import Answer, Request
from mibes.core.errors import MibesError
from mibes.learning.messages import flower_keys as keys
from mibes.learning.messages.move_limits import longest_possible
from mibes.learning.scaling import moments
from mibes.learning.task import Calibrated, OwnColumns, Solved, Standardised, Sums

if TYPE_CHECKING:
    from mibes.training.network import Network


def answer(question: str, request: Request) -> Answer:
    work = request.work
    sums = QUESTIONS[question](request)
    note = request.note | ({keys.SHORTAGE: work.shortage} if work.shortage else {})
    return Answer(sums, declared_examples(request), declared_severe(request), note, people_of(request))


def schema(request: Request) -> Sums:
    work = request.work
    if not isinstance(work.task, OwnColumns):
        raise MibesError(f"{work.plan.task} has columns of its own.")
    return {keys.SCHEMA: work.task.schema_sum(work.distinct, work.plan)}


def describe(request: Request) -> Sums:
    work = request.work
    task = work.task
    sums: Sums = {keys.CLASSES: np.bincount(work.training.label, minlength=len(task.classes(work.plan)))}
    if isinstance(task, Standardised) and (columns := task.standardised_count(work.plan)):
        total = np.zeros((3, columns))
        witnesses = Witnesses(columns)
        for block in work.distinct.blocks(task.scoring_batch):
            values = task.unscaled(block, work.plan)
            total += moments(values)
            witnesses.add(values, block.group)
        sums[keys.MOMENTS] = total * witnesses.are_enough if protects_people(request) else total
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
    scorer = request.network().score
    return {keys.CALIBRATION: work.task.calibration_tally(work.validation, scorer, work.plan)}


def evaluate(request: Request) -> Sums:
    return {keys.TALLY + name: work.tally(scorer) for name, (work, scorer) in request.contestants().items()}


QUESTIONS = {
    keys.SCHEMA: schema,
    keys.DESCRIBE: describe,
    keys.START: start,
    MessageType.TRAIN: train,
    keys.CALIBRATE: calibrate,
    MessageType.EVALUATE: evaluate,
}


def _trained_move(request: Request, network: "Network") -> tuple[NDArray[np.float32], float]:
    from mibes.training.local_round import train_locally

    config = request.config
    plan = request.work.plan
    sent = network.weights
    drift = None
    if plan.settings.drift_correction:
        drift = Drift(
            request.home.memory, plan.task, config[keys.RUN], config.get(keys.LAST_COUNTED, 0), len(sent)
        )
    control = None
    rate = plan.settings.round_rate(config[keys.ROUND])
    if shared := request.content.array_records.get(keys.CONTROL):
        last_counted = config.get(keys.LAST_COUNTED, 0)
        control = Control(
            request.home.memory, plan.task, config[keys.RUN], last_counted, shared[keys.WEIGHTS].numpy()
        )
    loss = train_locally(
        network,
        request.work.training,
        plan,
        server_round=config[keys.ROUND],
        proximal_mu=config[keys.PROXIMAL_MU],
        centre=sent - drift.total if drift else sent,
        rng=request.rng(config[keys.ROUND]),
        correction=control.correction(rate) if control else None,
    )
    move = network.weights - sent
    if plan.settings.bounds:
        cut_to_length(move[: network.trainable_count], declared_examples(request), request)
    if drift and np.isfinite(move).all():
        drift.offer(move, config[keys.ROUND])
    if control and np.isfinite(move).all():
        control.offer(move, rate, config[keys.ROUND])
    return move, loss


def cut_to_length(move: NDArray[np.float32], examples: int, request: Request) -> None:
    possible = longest_possible(request.work.plan.settings, examples, len(move))
    longest = min(possible, request.config.get(keys.LONGEST_MOVE, possible))
    length = float(np.linalg.norm(move))
    if length > longest:
        move *= longest / length
        request.note[keys.WAS_CUT] = True

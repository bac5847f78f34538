"""What a run leaves in its folder: its account, a checkpoint each round, and the released model."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save

from mibes.core.errors import MibesError, NewerFormat
from mibes.core.files import write_atomically
from mibes.learning.lookup import plan_from_dict
from mibes.learning.plan import Plan
from mibes.learning.release import released_model as model
from mibes.learning.release import run_record as runs
from mibes.learning.task import Sums
from mibes.training.export import export_model
from server_app.rounds import State
from strategies.server_step import ServerState

CHECKPOINTS = "checkpoints"
CHECKPOINT_VERSION = 2
KEPT = "kept/"


@contextmanager
def recorded_run(plan: Plan[Any], *folders: Path, simulated: bool) -> Iterator[runs.Run]:
    """However the run ends, `run.json` says how. Flower's own exit status does not."""
    run = runs.Run(plan=dict(plan.as_dict()), simulated=simulated)
    run.save(*folders)
    try:
        yield run
    except BaseException as error:
        refused = isinstance(error, MibesError)
        run.state = "failed" if refused else "interrupted"
        run.failure = str(error) if refused else f"The run was ended by {error!r}."
        raise
    else:
        run.state = "finished"
    finally:
        run.save(*folders)


def save_checkpoint(folder: Path, state: State) -> None:
    number = len(state.run.rounds)
    if number == 1:  # an earlier, longer run's checkpoints would pass for this one's
        shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
    write_checkpoint(folder / CHECKPOINTS / f"round-{number:03}.safetensors", state)


def write_checkpoint(path: Path, state: State) -> None:
    memory = state.memory
    metadata = {
        "version": str(CHECKPOINT_VERSION),
        "run": state.run.model_dump_json(),
        "shares": json.dumps(memory.shares),
    }
    arrays = {KEPT + name: array for name, array in memory.kept.items()}
    arrays.update(weights=state.weights, velocity=memory.velocity, drift=memory.drift)
    write_atomically(path, save(arrays, metadata))


def read_checkpoint(path: Path) -> State:
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    arrays = load_file(path)
    version = int(metadata["version"])
    if version > CHECKPOINT_VERSION:
        raise NewerFormat(f"{path}: is in format {version}, from a newer MIBES.")
    if version == 1:
        memory = _memory_of_format_1(arrays)
    else:
        kept = {name.removeprefix(KEPT): array for name, array in arrays.items() if name.startswith(KEPT)}
        memory = ServerState(arrays["velocity"], arrays["drift"], json.loads(metadata["shares"]), kept)
    run = runs.Run.model_validate_json(metadata["run"])
    return State(run, plan_from_dict(run.plan), arrays["weights"], memory)


def _memory_of_format_1(arrays: Sums) -> ServerState:
    """It has each node's own drift."""
    nodes = [name.removeprefix("drift/") for name in sorted(arrays) if name.startswith("drift/")]
    shares = dict(zip(nodes, arrays["shares"].tolist(), strict=True))
    drift = sum((share * arrays[f"drift/{node}"] for node, share in shares.items()), np.zeros(1))
    return ServerState(arrays["velocity"], drift, shares)


def save_model(state: State, folder: Path) -> bytes:
    contents = export_model(state.plan, state.weights, state.run)
    write_atomically(folder / model.FILE_NAME, contents)
    return contents

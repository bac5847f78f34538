"""What a run leaves in its folder: its account, a checkpoint each round, and the released model."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors.numpy import save

from mibes import model, runs
from mibes.errors import MibesError
from mibes.export import export_model
from mibes.files import write_atomically
from mibes.plan import Plan
from server_app.rounds import State

CHECKPOINTS = "checkpoints"
CHECKPOINT_VERSION = 1


@contextmanager
def recorded_run(plan: Plan[Any], *folders: Path, simulated: bool) -> Iterator[runs.Run]:
    """However the run ends, `run.json` says how. Flower's own exit status does not."""
    run = runs.Run(plan=dict(plan.as_dict()), simulated=simulated)
    run.save(*folders)
    try:
        yield run
    except BaseException as error:
        run.state = "failed"
        run.failure = str(error) if isinstance(error, MibesError) else f"The run was ended by {error!r}."
        raise
    else:
        run.state = "finished"
    finally:
        run.save(*folders)


def save_checkpoint(folder: Path, state: State) -> None:
    number = len(state.run.rounds)
    if number == 1:  # an earlier, longer run's checkpoints would pass for this one's
        shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
    tensors = {"weights": state.weights, **state.memory.as_arrays()}
    metadata = {
        "version": str(CHECKPOINT_VERSION),
        "round": str(number),
        "plan": json.dumps(state.plan.as_dict()),
    }
    write_atomically(folder / CHECKPOINTS / f"round-{number:03}.safetensors", save(tensors, metadata))


def release(state: State, *folders: Path) -> None:
    contents = export_model(state.plan, state.weights, state.run)
    for folder in folders:
        write_atomically(folder / model.FILE_NAME, contents)

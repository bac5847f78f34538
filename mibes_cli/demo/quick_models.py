"""Models for a simulated ward's falls and door, trained on simulated data in seconds."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.release.run_record import Run
from mibes.learning.simulator import SimulationOptions, get_simulator
from mibes.training.export import export_model
from mibes_lab.federation.baselines import run_in_process


def quick_models(tasks: Sequence[str], seed: int) -> dict[str, bytes]:
    """Short runs in one process, as more over Flower's own would treble the demo's time."""
    models = {}
    for name in tasks:
        task = get_task(name)
        with tempfile.TemporaryDirectory() as folder:
            if simulator := get_simulator(name):
                simulator.write(Path(folder), SimulationOptions(seed))
            dataset = task.read([Path(folder)])
        settings = make_settings(name, task.study.quick)
        plan = Plan(name, dataset.layout, settings, hold_out=(dataset.groups[-1],))
        state = run_in_process(dataset.nodes, plan, Run(plan={}, simulated=True))
        models[name] = export_model(state.plan, state.weights, state.run)
    return models

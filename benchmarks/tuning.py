"""Red Deer beside random search and Optuna's TPE, at equal budgets. It has no target: it reports who won.

Usage: python benchmarks/tuning.py RECORDING. It needs `pip install '.[benchmarks]'`.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import optuna

from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes_lab.federation.baselines import held_out_examples, logits_of, run_in_process
from mibes_lab.federation.workers import cores, worker_pool
from mibes_lab.tuning.fitness import fitness
from mibes_lab.tuning.red_deer import Herd, minimise
from mibes_lab.tuning.run import Tuning, defaults_and_best, tune

DIMENSIONS = 6
FUNCTIONS = {
    "sphere": lambda x: np.sum((5.12 * x) ** 2),
    "rastrigin": lambda x: np.sum((5.12 * x) ** 2 + 10 - 10 * np.cos(2 * np.pi * 5.12 * x)),
    "rosenbrock": lambda x: np.sum(100 * ((2 * x[1:] + 1) - (2 * x[:-1] + 1) ** 2) ** 2 + (2 * x[:-1]) ** 2),
    "ackley": lambda x: (
        20
        + np.e
        - 20 * np.exp(-0.2 * np.sqrt(np.mean((32 * x) ** 2)))
        - np.exp(np.mean(np.cos(64 * np.pi * x)))
    ),
}
OPTIMISERS = ("red deer", "red deer as printed", "random", "tpe")
task = get_task("room")


def best(
    optimiser: str, cost: Callable[[np.ndarray], float], dimensions: int, budget: int, seed: int
) -> tuple[float, np.ndarray]:
    if optimiser.startswith("red deer"):
        herd = Herd(narrowing=1) if optimiser.endswith("printed") else Herd()
        points, costs = minimise(
            lambda batch: np.array(list(map(cost, batch.points))), dimensions, budget, seed, herd
        )
    elif optimiser == "random":
        points = np.random.default_rng(seed).random((budget, dimensions))
        costs = np.array(list(map(cost, points)))
    else:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        study.optimize(
            lambda trial: cost(np.array([trial.suggest_float(str(n), 0, 1) for n in range(dimensions)])),
            budget,
        )
        return study.best_value, np.array(list(study.best_params.values()))
    return costs.min(), points[costs.argmin()]


def on_function(optimiser: str, name: str, budget: int, seed: int) -> float:
    """The optimum is moved off the centre, which would favour any method that averages."""
    optimum = np.random.default_rng([seed, 1]).uniform(0.2, 0.8, DIMENSIONS)
    return best(
        optimiser, lambda point: float(FUNCTIONS[name](2 * (point - optimum))), DIMENSIONS, budget, seed
    )[0]


def on_rooms(optimiser: str, folder: Path, seed: int) -> tuple[float, float]:
    """The validation accuracy of the best short run, and the test walk's after full training with its settings."""

    def settings(point: np.ndarray) -> dict[str, float]:
        return {
            name: span.at(share)
            for (name, span), share in zip(task.study.space.items(), point.tolist(), strict=True)
        }

    if optimiser == "defaults":
        score, chosen = (
            fitness("room", (folder,), (), make_settings("room", {}), {**task.study.quick, "seed": seed}),
            {},
        )
    elif optimiser == "mibes tune":  # its score is of a full run
        with tempfile.TemporaryDirectory() as out:
            *_, chosen, score = defaults_and_best(
                tune(Tuning("room", (folder,), {"seed": seed}), Path(out), 1)
            )[1]
    else:
        cost, point = best(
            optimiser,
            lambda p: (
                -fitness(
                    "room",
                    (folder,),
                    (),
                    make_settings("room", {}),
                    {**task.study.quick, **settings(p), "seed": seed},
                )
            ),
            len(task.study.space),
            60,
            seed,
        )
        score, chosen = -cost, settings(point)
    dataset = task.read([folder])
    plan = Plan(
        "room", dataset.layout, make_settings("room", chosen | {"seed": seed}), hold_out=(dataset.groups[-1],)
    )
    test = held_out_examples(dataset, plan)
    return score, task.scoring.metrics(
        task.scoring.tally(test, logits_of(run_in_process(dataset.nodes, plan), test), plan), plan
    )["accuracy"]


if __name__ == "__main__":
    with worker_pool(cores()) as pool:
        for budget in (60, 300):
            for name in FUNCTIONS:
                jobs = {
                    o: [pool.submit(on_function, o, name, budget, seed) for seed in range(10)]
                    for o in OPTIMISERS
                }
                medians = (
                    f"{o} {np.median([job.result() for job in seeds]):.3g}" for o, seeds in jobs.items()
                )
                print(f"{name}, {budget} evaluations, median of 10 seeds:", ", ".join(medians), flush=True)
        jobs = {
            o: [pool.submit(on_rooms, o, Path(sys.argv[1]), seed) for seed in range(5)]
            for o in (*OPTIMISERS, "defaults", "mibes tune")
        }
        for optimiser, seeds in jobs.items():
            scores = 100 * np.array([job.result() for job in seeds])
            figures = (
                f"{part} {s.mean():.1f} ± {s.std(ddof=1):.1f}%"
                for part, s in zip(("validation", "test"), scores.T, strict=True)
            )
            print(f"rooms, 60 runs, 5 seeds, {optimiser}:", ", ".join(figures), flush=True)

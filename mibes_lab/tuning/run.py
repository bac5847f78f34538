"""Spend a budget of short runs on Red Deer search. Every score is saved, so the same command resumes."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomli_w

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.learning.lookup import get_task, make_settings
from mibes.readers.simulated import is_simulated
from mibes_lab.federation.result_cache import ResultCache
from mibes_lab.federation.workers import cores, worker_pool
from mibes_lab.tuning.fitness import fitness
from mibes_lab.tuning.red_deer import Batch, Costs, Herd, minimise

FAILED_COST = 1.0  # no metric is below −1
FINAL, FINALISTS = "full length", 3
SETTINGS_FILE = "settings.toml"


class Tried(NamedTuple):
    generation: int
    phase: str
    settings: dict[str, Any]
    score: float | None


@dataclass(frozen=True)
class Tuning:
    task: str
    paths: tuple[Path, ...]
    fixed: Mapping[str, Any]  # settings that are kept, and not searched
    hold_out: tuple[str, ...] = ()
    budget: int = 60
    herd: int = 12


def tune(
    tuning: Tuning,
    out: Path,
    workers: int | None = None,
    on_progress: Callable[[float, float], None] = lambda *_: None,
) -> list[Tried]:
    """What suits a short run may not suit a long one, so the best few then meet the defaults at full length."""
    task, start = get_task(tuning.task), make_settings(tuning.task, tuning.fixed)
    space = {name: span for name, span in task.study.space.items() if name not in tuning.fixed}
    if not space:
        raise MibesError("Every setting that could be tuned has been fixed.")
    cache = ResultCache(out / "scores", tuning.task, tuning.paths, [start])
    tried: list[Tried] = []
    total = tuning.budget + 1 + min(FINALISTS, tuning.budget - 1)

    def key_of(settings: Mapping[str, Any]) -> str:
        return json.dumps([tuning.hold_out, settings], sort_keys=True)

    def score_of(settings: Mapping[str, Any]) -> float | None:
        score = float(cache.load(key_of(settings))["score"])
        return None if np.isnan(score) else score

    with worker_pool(workers or cores()) as pool:

        def costs(generation: int, phase: str, batch: Sequence[dict[str, Any]]) -> Costs:
            runs = [
                {**({} if phase == FINAL else task.study.quick), **tuning.fixed, **settings}
                for settings in batch
            ]
            waiting = {key_of(settings): settings for settings in runs if key_of(settings) not in cache}
            data = tuning.task, tuning.paths, tuning.hold_out, start
            jobs = {pool.submit(fitness, *data, settings): key for key, settings in waiting.items()}
            done = len(tried) + len(batch) - len(jobs)
            if jobs:
                on_progress(done, total)
            for job in as_completed(jobs):
                cache.save(jobs[job], {"score": np.array(job.result(), np.float64)})
                done += 1
                on_progress(done, total)
            scores = [score_of(settings) for settings in runs]
            tried.extend(Tried(generation, phase, *pair) for pair in zip(batch, scores, strict=True))
            return np.array([FAILED_COST if score is None else -score for score in scores])

        def costs_of(batch: Batch) -> Costs:
            points = [dict(zip(space, point, strict=True)) for point in batch.points.tolist()]
            return costs(
                *batch[:2],
                [{name: space[name].at(share) for name, share in point.items()} for point in points],
            )

        costs(0, "defaults", [start.model_dump(include=set(space))])
        if tried[0].score is None:
            raise MibesError(
                f"A short run with the defaults gives no {task.scoring.compared} on the validation {task.group_word}s."
            )
        minimise(costs_of, len(space), tuning.budget - 1, start.seed, Herd(tuning.herd))
        costs(0, FINAL, [run.settings for run in (tried[0], *_ranked(tried[1:])[:FINALISTS])])
    _write(tuning, tried, out)
    return tried


def _ranked(tried: Sequence[Tried]) -> list[Tried]:
    return sorted(tried, key=lambda run: FAILED_COST if run.score is None else -run.score)


def defaults_and_best(tried: Sequence[Tried]) -> tuple[Tried, Tried]:
    """At full length. A tie goes to the defaults."""
    finals = [run for run in tried if run.phase == FINAL]
    return finals[0], _ranked(finals)[0]


def _write(tuning: Tuning, tried: list[Tried], out: Path) -> None:
    data, metric = (
        "simulated" if any(map(is_simulated, tuning.paths)) else "recorded",
        get_task(tuning.task).scoring.compared,
    )
    _, best = defaults_and_best(tried)
    heading = f"# From `mibes tune` on {data} data. Use it with `mibes train {tuning.task} --settings`.\n"
    settings = {"version": 1, "task": tuning.task, **tuning.fixed, **best.settings}
    write_atomically(out / SETTINGS_FILE, (heading + tomli_w.dumps(settings)).encode())
    summary = {
        "task": tuning.task,
        "data": data,
        "metric": metric,
        "best": best._asdict(),
        "runs": [run._asdict() for run in tried],
    }
    write_atomically(out / "tuning.json", json.dumps(summary, indent=1).encode())

"""Run a study's trials on every core, skipping those that are already on disk."""

import logging
import platform
from collections.abc import Callable
from concurrent.futures import as_completed
from importlib import metadata
from pathlib import Path

import numpy as np

from mibes.core.errors import MibesError
from mibes.learning.lookup import get_task
from mibes_lab.federation.provenance import code_digest, data_digest
from mibes_lab.federation.workers import cores, worker_pool
from mibes_lab.reports.leak_audit import audit
from mibes_lab.study.design import Design
from mibes_lab.study.report import StudyResult
from mibes_lab.study.statistics import Outcome
from mibes_lab.study.trials import Trial, forget_data, run_trial, setting

log = logging.getLogger(__name__)

VERSIONED = ("mibes", "flwr", "torch", "numpy", "scipy", "scikit-learn")


def run_study(
    design: Design,
    out: Path,
    workers: int | None = None,
    on_progress: Callable[[float, float], None] = lambda *_: None,
) -> StudyResult:
    forget_data()
    sections, task, base = design.arms(), get_task(design.task), setting(design, design.arm())
    if not base.folds:
        raise MibesError(
            f"A split by {design.split} leaves nothing to train on or to test. Try --split chronological."
        )
    settings = {arm: setting(design, arm) for arms in sections.values() for arm in arms.values()}
    versions = {name: metadata.version(name) for name in VERSIONED} | {"python": platform.python_version()}
    data_hash, code_hash = data_digest(design.paths), code_digest()
    provenance = f"{design.task} {design.most_folds} {data_hash} {code_hash} {versions}"
    trials = [
        Trial(arm, fold, traced=arm in sections["comparison"].values())
        for arm, held in settings.items()
        for fold in range(len(held.folds) * (arm.kind != "rule"))
    ]
    paths = {trial: trial.path(out / "trials", provenance) for trial in trials}
    waiting = sorted((trial for trial in trials if not paths[trial].exists()), key=Trial.cost, reverse=True)
    total = sum(trial.cost() for trial in trials)
    on_progress(done := total - sum(trial.cost() for trial in waiting), total)

    with worker_pool(workers or cores()) as pool:
        jobs = {pool.submit(run_trial, design, trial, paths[trial]): trial for trial in waiting}
        columns = audit(task.candidates(base.dataset.whole, base.plan))
        for job in as_completed(jobs):
            job.result()
            on_progress(done := done + jobs[job].cost(), total)

    log.info("The models are trained. Working out the statistics.")
    outcomes = {
        arm: Outcome(
            held,
            [dict(np.load(paths[trial])) for trial in trials if trial.arm == arm] or [{}] * len(held.folds),
        )
        for arm, held in settings.items()
        if held.folds
    }
    scored = {
        title: {name: outcomes[arm] for name, arm in arms.items() if arm in outcomes}
        for title, arms in sections.items()
    }
    result = StudyResult(design, base, scored, columns, {"versions": versions, "data_sha256": data_hash})
    result.write(out)
    return result

"""Run a study's trials on every core, skipping those that are already on disk."""

import logging
from collections.abc import Callable
from concurrent.futures import as_completed
from pathlib import Path

from mibes.core.errors import MibesError
from mibes.learning.lookup import get_task
from mibes.learning.private_runs import check_noise
from mibes_lab.federation.result_cache import ResultCache
from mibes_lab.federation.workers import cores, worker_pool
from mibes_lab.reports.leak_audit import audit
from mibes_lab.study.design import Design
from mibes_lab.study.report import StudyResult
from mibes_lab.study.statistics import Outcome
from mibes_lab.study.trials import Trial, forget_data, run_trial, setting

log = logging.getLogger(__name__)


def run_study(
    design: Design,
    out: Path,
    workers: int | None = None,
    on_progress: Callable[[float, float], None] = lambda *_: None,
) -> StudyResult:
    forget_data()
    task = get_task(design.task)
    base = setting(design, design.arm())
    check_noise(base.plan, len(base.dataset.groups))
    sections = design.arms(len(base.dataset.groups), len(base.dataset.nodes))
    if not base.folds:
        raise MibesError(
            f"A split by {design.split} leaves nothing to train on or to test. Try --split chronological."
        )
    settings = {arm: setting(design, arm) for arms in sections.values() for arm in arms.values()}
    cache = ResultCache(out / "trials", design.task, design.paths)
    trials = [
        Trial(
            arm,
            fold,
            design.most_folds,
            traced=arm in sections["comparison"].values(),
            audited=arm in sections.get("privacy", {}).values(),
        )
        for arm, data in settings.items()
        if arm.kind != "rule"  # the rule needs no training
        for fold in range(len(data.folds))
    ]
    waiting = sorted((trial for trial in trials if trial not in cache), key=Trial.cost, reverse=True)
    total = sum(trial.cost() for trial in trials)
    done = total - sum(trial.cost() for trial in waiting)
    on_progress(done, total)

    with worker_pool(workers or cores()) as pool:
        jobs = {pool.submit(run_trial, design, trial, cache): trial for trial in waiting}
        columns = audit(task.candidates(base.dataset.whole, base.plan))
        for job in as_completed(jobs):
            job.result()
            done += jobs[job].cost()
            on_progress(done, total)

    log.info("The models are trained. Working out the statistics.")
    outcomes = {
        arm: Outcome(
            held,
            [cache.load(trial) for trial in trials if trial.arm == arm] or [{}] * len(held.folds),
        )
        for arm, held in settings.items()
        if held.folds
    }
    scored = {
        title: {name: outcomes[arm] for name, arm in arms.items() if arm in outcomes}
        for title, arms in sections.items()
    }
    result = StudyResult(
        design, base, scored, columns, {"versions": cache.versions, "data_sha256": cache.data_sha256}
    )
    result.write(out)
    return result

"""Run a study's trials on every core, skipping those that are already on disk."""

import logging
from collections.abc import Callable
from concurrent.futures import as_completed
from pathlib import Path

from mibes.core.errors import MibesError
from mibes.learning.lookup import get_task
from mibes.learning.privacy.private_runs import check_noise
from mibes_lab.federation.result_cache import Arrays, ResultCache
from mibes_lab.federation.workers import cores, worker_pool
from mibes_lab.reports.leak_audit import audit
from mibes_lab.studies.design import Arm, Design
from mibes_lab.studies.outcome import Outcome
from mibes_lab.studies.report import StudyResult
from mibes_lab.studies.trials import Trial, forget_data, run_trial, setting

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
    cache = ResultCache(out / "trials", design.task, design.paths, [arm.settings for arm in settings])
    trials = [
        Trial(
            arm,
            seed,
            fold,
            design.most_folds,
            traced=arm in sections["comparison"].values(),
            audited=arm in sections.get("privacy", {}).values(),
        )
        for arm, data in settings.items()
        if arm.kind != "rule"  # the rule needs no training
        for seed in design.seeds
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

    def by_seed(arm: Arm) -> list[list[Arrays]]:
        if arm.kind == "rule":
            return [[{}] * len(settings[arm].folds)]
        own = [trial for trial in trials if trial.arm == arm]
        return [[cache.load(trial) for trial in own if trial.seed == seed] for seed in design.seeds]

    outcomes = {arm: Outcome(data, by_seed(arm)) for arm, data in settings.items() if data.folds}
    scored = {
        title: {name: outcomes[arm] for name, arm in arms.items() if arm in outcomes}
        for title, arms in sections.items()
    }
    provenance = {"versions": cache.versions, "data_sha256": cache.data_sha256}
    task_notes = next(cache.load(trial)["notes"].tolist() for trial in trials if trial.arm == design.arm())
    result = StudyResult(design, base, scored, columns, provenance, task_notes)
    result.write(out)
    return result

"""`mibes train --data`: a federation in this process, scored beside the rule, local and pooled training."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mibes.core.errors import MibesError
from mibes.learning.lookup import get_task, read_dataset
from mibes.learning.plan import Plan
from mibes.learning.privacy.private_runs import check_noise
from mibes.learning.release.released_model import Model
from mibes.learning.release.run_record import Run
from mibes.learning.scoring import Logits
from mibes.learning.settings import Settings
from mibes.learning.task import Dataset
from mibes_lab.federation.baselines import (
    held_out_examples,
    local_logits,
    logits_of,
    natural_shares,
    pooled_logits,
    run_in_process,
)
from mibes_lab.federation.workers import cores, worker_pool
from mibes_lab.reports.leak_audit import ColumnAudit, audit
from mibes_lab.reports.run_report import Result
from server_app.checkpoints import recorded_run, save_checkpoint, save_model
from server_app.rounds import State

Metrics = dict[str, float]
MOST_COPIED_BYTES = 2**27  # a worker needs its own copy of the records, so larger ones wait their turn here


class Beside(NamedTuple):
    """What a report gives beside the federation's own scores."""

    methods: dict[str, Metrics]
    audit: list[ColumnAudit]


def train_and_score(
    task_name: str,
    paths: Sequence[Path],
    out: Path,
    settings: Settings,
    hold_out: Sequence[str],
    on_round: Callable[[str, Run], None],
) -> Result:
    """With no groups named, the last fifth gives the scores, and the released model then learns from all."""
    task = get_task(task_name)
    dataset = read_dataset(task_name, paths, settings)
    named = None if settings.epsilon and not hold_out else held_back(dataset, hold_out, task.group_word)
    plan = dataset.plan(task_name, settings, named)
    check_noise(plan, len(dataset.groups))
    refit = bool(plan.hold_out) and not hold_out

    def stage(title: str, *, keep: bool) -> Callable[[State], None]:
        def after_round(state: State) -> None:
            if keep:
                save_checkpoint(out, state)
            on_round(title, state.run)

        return after_round

    with recorded_run(plan, out, simulated=dataset.simulated) as run, baselines(dataset, plan) as finish:
        state = scored = run_in_process(dataset.nodes, plan, run, stage("Training", keep=not refit))
        if refit:
            again = Run(plan={}, simulated=dataset.simulated)
            title = f"Training with no {task.group_word} held back"
            state = run_in_process(dataset.nodes, replace(plan, hold_out=()), again, stage(title, keep=True))
        save_model(replace(state, run=run), out)
        examples = held_out_examples(dataset, plan)
        tally = task.scoring.tally(examples, logits_of(scored, examples), plan)
        beside = finish()
        result = Result(
            run,
            {"federated": task.scoring.metrics(tally, plan), **beside.methods},
            refit=refit,
            presplit=dataset.presplit or bool(settings.epsilon),
            data_notes=dataset.notes,
        )
    result.confusion = task.scoring.confusion(tally, plan).tolist()
    result.audit = beside.audit
    return result


def score_release(dataset: Dataset[Any], out: Path, run: Run, beside: Beside) -> Result:
    """Score the model in `out` on the groups that its run held back, just as `predict` would answer."""
    model = Model(out)
    plan, task = model.plan, get_task(model.plan.task)
    examples = held_out_examples(dataset, plan)
    tally = task.scoring.tally(examples, task.logits(examples, plan, model.score), plan)
    methods = {"federated": task.scoring.metrics(tally, plan), **beside.methods}
    return Result(run, methods, task.scoring.confusion(tally, plan).tolist(), beside.audit)


@contextmanager
def baselines(dataset: Dataset[Any], plan: Plan[Any]) -> Iterator[Callable[[], Beside]]:
    """Train local and pooled models, and audit the columns, on spare cores. What this yields waits for them."""
    task, examples = get_task(plan.task), held_out_examples(dataset, plan)

    def audit_here() -> list[ColumnAudit]:
        return audit(task.candidates(dataset.whole, plan))

    whole = task.examples(dataset.whole, plan)
    training = whole.select(task.divide(whole, plan).usable)
    if not len(examples) or not len(training):
        yield lambda: Beside({}, audit_here())
        return
    shares = natural_shares(training, plan)
    jobs: dict[str, Callable[[], Logits | None]] = {
        "local": partial(local_logits, shares, examples, plan),
        "pooled": partial(pooled_logits, training, examples, plan, len(shares)),
    }
    with worker_pool(min(2, max(1, cores() - 1))) as pool:
        small = whole.source.nbytes < MOST_COPIED_BYTES
        answers = {name: pool.submit(job).result if small else job for name, job in jobs.items()}
        audited = pool.submit(audit, task.candidates(dataset.whole, plan)).result if small else audit_here

        def finish() -> Beside:
            tallies = {"rule": task.scoring.tally(examples, None, plan)}
            for name, answer in answers.items():
                if (logits := answer()) is not None:
                    tallies[name] = task.scoring.tally(examples, logits, plan)
            methods = {name: task.scoring.metrics(tally, plan) for name, tally in tallies.items()}
            return Beside(methods, audited())

        yield finish


def held_back(dataset: Dataset[Any], names: Sequence[str], word: str) -> tuple[str, ...] | None:
    """The test groups, as `Plan.hold_out` takes them."""
    if dataset.presplit and not names:
        return None
    known = {group.casefold(): group for group in dataset.groups}
    for name in names:
        if name.casefold() not in known:
            raise MibesError(
                f"There is no {word} {name!r} to hold out. The data has: {', '.join(dataset.groups[:30])}."
            )
    if names:
        return tuple(known[name.casefold()] for name in names)
    return tuple(dataset.groups[-max(1, round(len(known) / 5)) :]) if len(known) > 1 else ()

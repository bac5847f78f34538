"""What a training run found, as `result.json` and `report.html`."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mibes.core.files import write_atomically
from mibes.learning.lookup import get_task, plan_from_dict
from mibes.learning.plan import Plan
from mibes.learning.release.run_record import Run
from mibes.learning.task import Task
from mibes_lab.reports import charts
from mibes_lab.reports.formatting import heading, render
from mibes_lab.reports.leak_audit import ColumnAudit
from mibes_lab.reports.privacy_notes import privacy_notes, privacy_summary

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_NAMED = 8
SIMULATED = "The data is simulated, so these figures say nothing about a real ward."
NOTHING_SEVERE = "No zone has severe examples, so severity had no effect on the weights."


class Findings:
    """What every report has."""

    task: Task[Any, Any]
    methods: dict[str, dict[str, float]]
    audit: list[ColumnAudit] | None
    folder: Path  # once it has been written

    @property
    def remarks(self) -> list[str]:
        raise NotImplementedError

    @property
    def notes(self) -> list[str]:
        """All that a reader should know, with the leak audit's findings first."""
        return self.findings + self.remarks

    def title_of(self, method: str) -> str:
        return method

    @property
    def spreads(self) -> dict[str, dict[str, float]]:
        """Over seeds, by method and metric."""
        return {}

    @property
    def scores(self) -> "DataFrame":
        """A row for each method, and a column for each metric."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.methods, orient="index").rename_axis("method")

    @property
    def leaks(self) -> list[str]:
        """The columns that give the label away."""
        return [column.name for column in self.audit or [] if column.leaks]

    @property
    def findings(self) -> list[str]:
        return [column.finding for column in self.audit or [] if column.finding]

    def write_summary(
        self, folder: Path, plan: Plan[Any], *, simulated: bool, **more: object
    ) -> dict[str, Any]:
        self.folder = folder
        summary = {
            "task": plan.task,
            "data": "simulated" if simulated else "recorded",
            "methods": self.methods,
            "leaks": self.leaks,
            "notes": self.notes,
            "settings": plan.settings.model_dump(),
            "privacy": privacy_summary(plan),
            **more,
        }
        write_atomically(folder / "result.json", json.dumps(summary, indent=1, allow_nan=False).encode())
        return summary


@dataclass
class Result(Findings):
    run: Run
    methods: dict[str, dict[str, float]]
    confusion: list[list[float]] = field(default_factory=list)
    audit: list[ColumnAudit] | None = None  # None where the records never left the nodes
    refit: bool = False
    presplit: bool = False
    data_notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.task = get_task(self.run.plan["task"])

    @classmethod
    def of_live_run(cls, run: Run) -> "Result":
        others = {name: scores for name, scores in (("rule", run.rule), ("in use", run.in_use)) if scores}
        return cls(run, {"federated": run.metrics, **others}, run.confusion)

    @property
    def remarks(self) -> list[str]:
        plan = plan_from_dict(self.run.plan)
        word = get_task(plan.task).group_word
        notes = [*self.data_notes, *self.task.notes(plan)]
        if self.run.simulated:
            notes.append(SIMULATED)
        if not self.methods["federated"] and (self.run.closing.unscored or self.run.closing.failure):
            notes.append("The model has not been scored.")
        elif not self.methods["federated"]:
            notes.append(f"No {word} was held back, so the model has not been scored. Add more of them.")
        elif self.task.is_about_people and len(plan.hold_out or ()) > MOST_NAMED:
            notes.append(f"Scores are on {len(plan.hold_out or ()):,} people whom training never saw.")
        elif plan.hold_out:
            notes.append(f"Scores are on what training never saw: {_some(plan.hold_out)}.")
        elif self.presplit:
            notes.append(
                f"Scores are on the data's test part or, where it names none, on one {word} in five."
            )
        else:
            notes.append(f"Scores are on the site's validation groups, about one {word} in five.")
        metric = get_task(plan.task).scoring.compared
        ours, rule = (self.methods.get(name, {}).get(metric) for name in ("federated", "rule"))
        if ours is not None and rule is not None and ours <= rule:
            notes.append(f"By {heading(metric)} the model is no better than the rule, so do not rely on it.")
        notes += self._on_the_start() + self._on_the_missing() + privacy_notes(self.run, plan)
        if plan.thresholds:
            notes.append(
                "Thresholds were chosen on a validation part, which is neither trained on nor scored."
            )
        notes += filter(None, [get_task(plan.task).caveat])
        if self.run.release:
            notes.append(self.run.release)
        if self.refit:
            notes.append(
                f"The released model was then trained again in the same way, with no {word} held back."
            )
        if not any(node.severe for done in self.run.rounds for node in done.nodes.values()):
            notes.append(NOTHING_SEVERE)
        if self.audit is None:
            notes.append("The records stayed on the nodes, so they were not audited for leaks.")
        return notes

    @property
    def rounds(self) -> "DataFrame":
        """A row for each round: its loss, and the scores of the model that it made."""
        import pandas as pd

        rows = [{"round": done.number, "loss": done.loss, **done.metrics} for done in self.run.rounds]
        return pd.DataFrame(rows).set_index("round")

    @property
    def weights(self) -> "DataFrame":
        """A row for each node, in the last round that counted."""
        import pandas as pd

        nodes = [done for done in self.run.rounds if done.counted][-1].nodes
        rows = {name: node.model_dump(exclude={"loss"}) for name, node in nodes.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("node")

    def _on_the_start(self) -> list[str]:
        scoring = self.task.scoring
        metric = scoring.headline
        before = self.run.start_metrics.get(metric)
        after = self.run.metrics.get(metric)
        if self.run.start is None or before is None or after is None:
            return []
        return [
            f"By the nodes' own counts, {heading(metric).lower()} was {scoring.show(before, metric)} for the start "
            f"that was solved from their sums, and {scoring.show(after, metric)} after the rounds."
        ]

    def _on_the_missing(self) -> list[str]:
        steps = {"The start was solved": self.run.start, "The scores were counted": self.run.closing}
        return [
            f"{words} without every node: {'; '.join(attendance.missing())}."
            for words, attendance in steps.items()
            if attendance and attendance.missing()
        ]

    def write(self, folder: Path) -> None:
        plan = plan_from_dict(self.run.plan)
        summary = self.write_summary(
            folder,
            plan,
            simulated=self.run.simulated,
            masked=self.run.masked,
            held_out=plan.hold_out,
            thresholds=plan.thresholds,
            start=self.run.start_metrics if self.run.start else None,
        )
        task = get_task(plan.task)
        counted = [done for done in self.run.rounds if done.counted]
        by_round = {
            done.number: done.metrics[task.scoring.headline]
            for done in self.run.rounds
            if task.scoring.headline in done.metrics
        }
        if self.run.start and task.scoring.headline in self.run.start_metrics:
            by_round = {0: self.run.start_metrics[task.scoring.headline]} | by_round
        page = render(
            "run.html",
            summary=summary,
            result=self,
            task=task,
            classes=task.classes(plan),
            latest=counted[-1],
            by_round=by_round
            and charts.by_round(
                {"federated": by_round},
                task.scoring.headline,
                self.run.rule.get(task.scoring.headline),
                task.scoring,
            ),
            weights=charts.zone_weights(counted[-1]),
        )
        write_atomically(folder / "report.html", page.encode())


def _some(names: tuple[str, ...], most: int = MOST_NAMED) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")

"""A study's findings: one page, result.json, and each table as CSV."""

import csv
import io
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from sklearn.metrics import precision_recall_curve, roc_curve

from mibes.core.cells import for_spreadsheet
from mibes.core.files import write_atomically
from mibes.learning.lookup import get_task
from mibes_lab.reports import charts
from mibes_lab.reports.formatting import heading, render
from mibes_lab.reports.leak_audit import ColumnAudit
from mibes_lab.reports.run_report import NOTHING_SEVERE, SIMULATED, Findings
from mibes_lab.study import privacy_report
from mibes_lab.study.design import NO_SEVERITY, SECTIONS, Design
from mibes_lab.study.folds import UNITS
from mibes_lab.study.statistics import Contrast, Outcome
from mibes_lab.study.trials import StudyData

Table = list[dict[str, Any]]
CURVE_POINTS = 300
SEVERITY_WORDS = {"better": "helps", "worse": "does harm"}


class StudyResult(Findings):
    def __init__(
        self,
        design: Design,
        base: StudyData,
        sections: Mapping[str, Mapping[str, Outcome]],
        audit: list[ColumnAudit],
        provenance: Mapping[str, Any],
    ) -> None:
        self.design, self.audit, self.task = design, audit, get_task(design.task)
        self._base, self._sections, self._provenance = base, sections, provenance
        self.compared = sections["comparison"]
        self.methods = {name: outcome.metrics for name, outcome in self.compared.items()}
        ours = self.compared["federated"]
        self._contrasts = {
            name: Contrast.between(ours, other) for name, other in self.compared.items() if other is not ours
        }

    @property
    def notes(self) -> list[str]:
        design, ours = self.design, self.compared["federated"]
        unit = UNITS.get(design.split, f"{self.task.group_word}s")
        folds = f"{len(ours.folds)} folds" if len(ours.folds) > 1 else "One test part"
        notes = [SIMULATED] * self._base.dataset.simulated
        notes += [
            "This is a quick study, with short training. Its figures are lower than a full one's."
        ] * design.quick
        notes.append(f"{folds}, split by {design.split}, with {design.partition} partitions.")
        if design.packet_loss:
            notes.append(f"{design.packet_loss:.0%} of packets were dropped, in training and in testing.")
        if design.split == "stratified":
            notes.append(
                f"Stratified folds put rows of one {self.task.group_word} on both sides, which flatters every method."
            )
        if len(ours.units) < 6:
            notes.append(
                f"There are only {len(ours.units)} {unit}, so intervals are rough, and Wilcoxon cannot reach 0.05."
            )
        if design.events_kept < 1:
            notes.append(
                f"Training and validation kept {design.events_kept:.0%} of the {self.task.study.rare_events}s."
            )
        notes += filter(None, [*self._base.dataset.notes, self.task.caveat])
        notes += [NOTHING_SEVERE] * (not self._base.examples.severe.any())
        for words in ("better", "worse", "within noise"):
            if names := [name for name, contrast in self._contrasts.items() if contrast.words == words]:
                relation = f"{words} of" if words == "within noise" else f"{words} than"
                notes.append(
                    f"By {heading(self.task.scoring.compared)}, federated is {relation}: {', '.join(names)}."
                )
        if "privacy" in self._sections:
            notes += privacy_report.audit_notes(self._sections["privacy"])
        return notes + [self._severity(name) for name, arms in self._sections.items() if NO_SEVERITY in arms]

    def _severity(self, section: str) -> str:
        arms, task = self._sections[section], self.task
        ours, plain = arms["federated"], arms[NO_SEVERITY]
        verdict = SEVERITY_WORDS.get(Contrast.between(ours, plain).words, "is not shown to help")
        figures = "; ".join(
            f"{heading(metric).lower()} {task.scoring.show(ours.metrics.get(metric), metric)} with it, "
            f"and {task.scoring.show(plain.metrics.get(metric), metric)} without"
            for metric in (task.scoring.compared, task.scoring.recall)
        )
        when = f" with one {task.study.rare_events} in ten kept" if section == "rare" else ""
        return f"Severity weighting {verdict}{when}: {figures}."

    def tables(self) -> dict[str, Table]:
        tables = {
            title: [self._row(name, outcome, title) for name, outcome in arms.items()]
            for title, arms in self._sections.items()
        }
        tables["statistics"] = [
            {
                "against": name,
                "difference": c.difference,
                **_ends(c.interval),
                **c.tests._asdict(),
                "mcnemar_p": c.mcnemar_p,
                "federated_is": c.words,
            }
            for name, c in self._contrasts.items()
        ]
        tables["bytes"] = [
            {"name": name, "mb_down": outcome.megabytes[0], "mb_up": outcome.megabytes[1]}
            for name, outcome in self.compared.items()
            if outcome.megabytes
        ]
        tables["folds"] = [
            {"name": name, "fold": number, **self.task.scoring.metrics(tally, outcome.plan)}
            for name, outcome in self.compared.items()
            for number, tally in enumerate(outcome.folds, start=1)
        ]
        tables["audit"] = [vars(column) | {"leaks": column.leaks} for column in self.audit or []]
        return {
            title: [{key: _defined(value) for key, value in row.items()} for row in rows]
            for title, rows in tables.items()
        }

    def _row(self, name: str, outcome: Outcome, section: str) -> dict[str, Any]:
        row = {"name": name, **outcome.metrics, **_ends(outcome.interval)}
        ours = self.compared["federated"]
        if section not in (
            "comparison",
            "splits",
            "packet-loss",
        ):  # those two score other rows, so they cannot be paired
            row["against_the_default"] = "" if outcome is ours else Contrast.between(outcome, ours).words
        if section == "privacy":
            row |= privacy_report.audit_columns(outcome)
        return row

    def write(self, folder: Path) -> None:
        tables, base = self.tables(), self._base
        summary = self.write_summary(
            folder,
            base.plan,
            simulated=base.dataset.simulated,
            seed=base.plan.settings.seed,
            tables=tables,
            **self._provenance,
        )
        for stale in (folder / "tables").glob("*.csv"):
            if stale.stem in (*SECTIONS, *tables):
                stale.unlink()
        for title, rows in tables.items():
            text = io.StringIO()
            writer = csv.DictWriter(text, [*dict.fromkeys(key for row in rows for key in row), "data"])
            writer.writeheader()
            writer.writerows(
                {key: for_spreadsheet(value) for key, value in row.items()} | {"data": summary["data"]}
                for row in rows
            )
            write_atomically(folder / "tables" / f"{title}.csv", text.getvalue().encode())
        page = render(
            "study.html",
            summary=summary,
            result=self,
            task=self.task,
            classes=self.task.classes(base.plan),
            titles=SECTIONS,
            charts=self._charts(),
        )
        write_atomically(folder / "report.html", page.encode())

    def _charts(self) -> dict[str, Markup]:
        task, roc, precision = self.task, {}, {}
        for name, outcome in self.compared.items():
            truth, _, scores = outcome.verdicts
            if scores is not None:
                positive = (
                    truth == 1 if scores.ndim == 1 else truth[:, None] == np.arange(scores.shape[1])
                ).ravel()
                with warnings.catch_warnings(action="ignore"):  # about data with one class
                    roc[name] = _thinned(*roc_curve(positive, scores.ravel())[:2])
                    precision[name] = _thinned(*precision_recall_curve(positive, scores.ravel())[1::-1])
        recalls = {
            name: outcome.recall_by_round
            for name, outcome in self.compared.items()
            if outcome.recall_by_round
        }
        drawn = {
            "roc": charts.curves(roc, "False positive rate", "True positive rate"),
            "precision": charts.curves(precision, "Recall", "Precision"),
            "recall": charts.by_round(
                recalls, task.scoring.recall, self.methods["rule"].get(task.scoring.recall), task.scoring
            ),
            "spread": charts.spread(
                {name: list(map(o.score, o.folds)) for name, o in self.compared.items()},
                task.scoring.compared,
            ),
        }
        if betas := self._sections.get("beta"):
            values = {
                float(beta): (o.metrics.get(task.scoring.compared, math.nan), o.interval)
                for beta, o in betas.items()
            }
            drawn["beta"] = charts.band(
                [(beta, v, *(ends or (v, v))) for beta, (v, ends) in values.items()],
                "β",
                task.scoring.compared,
            )
        if "privacy" in self._sections:
            chart = privacy_report.usefulness_chart(self._sections["privacy"], self.compared["rule"])
            drawn["privacy"] = chart or Markup()
        return drawn


def _ends(interval: tuple[float, float] | None) -> dict[str, float | None]:
    return dict(zip(("low", "high"), interval or (None, None), strict=True))


def _defined(value: object) -> object:
    return None if isinstance(value, float) and math.isnan(value) else value


def _thinned(x: Any, y: Any) -> tuple[Any, Any]:
    """Evenly along the curve, so that its corner is kept."""
    length = np.cumsum(np.nan_to_num(np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0]))))
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], CURVE_POINTS)).clip(max=len(x) - 1))
    return x[kept], y[kept]

"""A study's findings: one page, result.json, and each table and figure as files."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from pandas import DataFrame

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.learning.lookup import get_task
from mibes_lab.reports.formatting import heading, render
from mibes_lab.reports.leak_audit import ColumnAudit
from mibes_lab.reports.run_report import NOTHING_SEVERE, SIMULATED, Findings
from mibes_lab.reports.table_files import save_table
from mibes_lab.studies import privacy_report
from mibes_lab.studies.design import NO_SEVERITY, PLAIN_METHODS, SECTIONS, Design, title_of
from mibes_lab.studies.figures import figures
from mibes_lab.studies.folds import UNITS
from mibes_lab.studies.outcome import Outcome
from mibes_lab.studies.statistics import Contrast
from mibes_lab.studies.tables import tables
from mibes_lab.studies.trials import StudyData

log = logging.getLogger(__name__)

SEVERITY_WORDS = {"better": "helps", "worse": "does harm"}
REPORT_FILES = ("result.json", "report.html", "tables", "figures")


class StudyResult(Findings):
    def __init__(
        self,
        design: Design,
        base: StudyData,
        sections: Mapping[str, Mapping[str, Outcome]],
        audit: list[ColumnAudit],
        provenance: Mapping[str, Any],
        task_notes: list[str],
    ) -> None:
        self.design = design
        self.audit = audit
        self.task = get_task(design.task)
        self.compared = sections["comparison"]
        self.methods = {name: outcome.metrics for name, outcome in self.compared.items()}
        self._base = base
        self._sections = sections
        self._provenance = provenance
        self._task_notes = task_notes
        self._rows = tables(sections, design.seeds, audit)

    def title_of(self, method: str) -> str:
        return title_of(method)

    @property
    def spreads(self) -> dict[str, dict[str, float]]:
        return {name: outcome.spreads for name, outcome in self.compared.items()}

    @property
    def tables(self) -> dict[str, DataFrame]:
        """By the names of their files."""
        return {title: DataFrame(rows) for title, rows in self._rows.items()}

    def compare(self, one: str, other: str) -> dict[str, Any]:
        """One method against another, corrected for the number of pairs in the study."""
        for row in self._rows["pairs"]:
            if (row["name"], row["against"]) == (one, other):
                return row
            if (row["name"], row["against"]) == (other, one):
                return _turned_round(row)
        raise MibesError(f"Compare two of: {', '.join(self.compared)}.")

    @property
    def remarks(self) -> list[str]:
        notes = [SIMULATED] * self._base.dataset.simulated + self._on_the_design()
        notes += filter(None, [*self._base.dataset.notes, *self._task_notes, self.task.caveat])
        notes += [NOTHING_SEVERE] * (not self._base.examples.severe.any())
        notes += self._on_the_differences()
        if "privacy" in self._sections:
            notes += privacy_report.audit_notes(self._sections["privacy"])
        return notes + [self._severity(name) for name, arms in self._sections.items() if NO_SEVERITY in arms]

    def _on_the_design(self) -> list[str]:
        design = self.design
        ours = self.compared["federated"]
        fold_count = ours.folds.shape[1]
        unit_count = ours.units.shape[1]
        folds = f"{fold_count} folds" if fold_count > 1 else "One test part"
        notes = []
        if design.quick:
            notes.append(
                "This is a quick study, with short training. Its figures are lower than a full one's."
            )
        notes.append(f"{folds}, split by {design.split}, with {design.partition} partitions.")
        if len(design.seeds) > 1:
            notes.append(f"Figures are means over {len(design.seeds)} seeds, ± their standard deviation.")
        if design.packet_loss:
            notes.append(f"{design.packet_loss:.0%} of packets were dropped, in training and in testing.")
        if design.split == "stratified":
            notes.append(
                f"Stratified folds put rows of one {self.task.group_word} on both sides, which flatters every method."
            )
        if unit_count < 6:
            unit = UNITS.get(design.split, f"{self.task.group_word}s")
            notes.append(
                f"There are only {unit_count} {unit}, so intervals are rough, and Wilcoxon cannot reach 0.05."
            )
        if design.events_kept < 1:
            notes.append(
                f"Training and validation kept {design.events_kept:.0%} of the {self.task.study.rare_events}s."
            )
        return notes

    def _on_the_differences(self) -> list[str]:
        notes = []
        if self.compared.keys() & PLAIN_METHODS.keys():
            strategy = self._base.plan.settings.strategy
            notes.append(
                f"Federated is {strategy} with the task's own recipe. A plain method has none of that recipe."
            )
        for words in ("better", "worse", "within noise"):
            names = [
                title_of(row["against"]) for row in self._rows["statistics"] if row["federated_is"] == words
            ]
            if names:
                relation = f"{words} of" if words == "within noise" else f"{words} than"
                notes.append(
                    f"By {heading(self.task.scoring.compared)}, federated is {relation}: {', '.join(names)}."
                )
        return notes

    def _severity(self, section: str) -> str:
        scoring = self.task.scoring
        ours = self._sections[section]["federated"]
        plain = self._sections[section][NO_SEVERITY]
        verdict = SEVERITY_WORDS.get(Contrast.between(ours, plain).words, "is not shown to help")
        scores = "; ".join(
            f"{heading(metric).lower()} {scoring.show(ours.metrics.get(metric), metric)} with it, "
            f"and {scoring.show(plain.metrics.get(metric), metric)} without"
            for metric in (scoring.compared, scoring.recall)
        )
        when = f" with one {self.task.study.rare_events} in ten kept" if section == "rare" else ""
        return f"Severity weighting {verdict}{when}: {scores}."

    def write(self, folder: Path) -> None:
        base = self._base
        described = f"{replace(self.design, paths=())} {self._provenance['data_sha256']}"
        design_sha256 = hashlib.sha256(described.encode()).hexdigest()
        _set_aside_another(folder, design_sha256)
        summary = self.write_summary(
            folder,
            base.plan,
            simulated=base.dataset.simulated,
            seed=base.plan.settings.seed,
            seeds=self.design.seeds,
            spreads=self.spreads,
            alpha=self.design.alpha,
            tables=self._rows,
            design_sha256=design_sha256,
            **self._provenance,
        )
        for title, table in self.tables.items():
            save_table(table, folder / "tables", title, summary["data"], quick=self.design.quick)
        charts = figures(self._sections)
        for name, chart in charts.items():
            if base.dataset.simulated:
                chart.mark_simulated()
            chart.save(folder / "figures", name)
        page = render(
            "study.html",
            summary=summary,
            result=self,
            task=self.task,
            classes=self.task.classes(base.plan),
            titles=SECTIONS,
            title_of=title_of,
            charts=charts,
        )
        write_atomically(folder / "report.html", page.encode())


def _turned_round(row: dict[str, Any]) -> dict[str, Any]:
    opposites = {"difference": "difference", "cohens_d": "cohens_d", "low": "high", "high": "low"}
    negated = {key: None if row[other] is None else -row[other] for key, other in opposites.items()}
    words = {"better": "worse", "worse": "better"}.get(row["is"], row["is"])
    return row | negated | {"name": row["against"], "against": row["name"], "is": words}


def _set_aside_another(folder: Path, design_sha256: str) -> None:
    """The report of a different study is never written over."""
    result = folder / "result.json"
    if not result.exists() or json.dumps(design_sha256) in result.read_text(errors="replace"):
        return
    kept = (
        folder / "earlier" / f"{datetime.fromtimestamp(result.stat().st_mtime).astimezone():%Y%m%d-%H%M%S-%f}"
    )
    kept.mkdir(parents=True, exist_ok=True)
    for name in REPORT_FILES:
        if (folder / name).exists():
            (folder / name).rename(kept / name)
    log.warning("The report of another study was here. It is now in %s.", kept)

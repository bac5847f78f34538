"""`table`: which class is this row in?"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mibes.core.cells import folded
from mibes.core.errors import MibesError
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.privacy.small_groups import FEWEST_PEOPLE
from mibes.learning.study_hints import Candidates, StudyHints
from mibes.learning.task import NO_RECORDS, Dataset, Inputs, OwnColumns, Scorer, Standardised, Task
from mibes.privacy import name_sums
from mibes.tasks.table import features, files, schema
from mibes.tasks.table.columns import Column, Columns, read_columns
from mibes.tasks.table.records import (
    Records,
    in_order,
    no_records,
    read_dataset,
    read_records,
    severe_classes,
)
from mibes.tasks.table.schema import Schema
from mibes.tasks.table.scoring import TableScoring, probabilities
from mibes.tasks.table.settings import TablePlan, TableSettings
from mibes.zone_store.store import ZoneStore

log = logging.getLogger(__name__)

MOST_AUDITED_CELLS = 400_000


class TableTask(
    OwnColumns[TableSettings, Records], Standardised[TableSettings], Task[TableSettings, Records]
):
    settings_type = TableSettings
    scoring = TableScoring()
    group_word = "person"
    scoring_batch = 8192
    shortages: ClassVar = {NO_RECORDS: "has no labelled rows in its site's `tables` folder"}
    study = StudyHints(quick={"rounds": 4, "steps": 30}, variants={"linear": {"network": "linear"}})
    predict_columns = ("row", "prediction", "probability")

    # Records

    def read(self, paths: Sequence[Path]) -> Dataset[Records]:
        return self.read_as(paths, TableSettings())

    def read_as(self, paths: Sequence[Path], settings: TableSettings) -> Dataset[Records]:
        return read_dataset(paths, settings)

    def load(self, store: ZoneStore) -> Records:
        return no_records()

    def load_files(self, paths: Sequence[Path], settings: TableSettings) -> Records:
        if not paths:
            return no_records()
        records, _, notes = read_records(paths, settings, needs_sites=False)
        for note in notes:
            log.warning("%s", note)
        return records

    def save_frame(self, frame: pd.DataFrame, folder: Path) -> Path:
        return files.save_frame(frame, folder)

    def examples(self, records: Records, plan: TablePlan) -> Examples:
        """Until a live run has agreed on its classes, a node goes by its own."""
        classes = plan.facts.get("classes", records.classes)
        places = {folded(name): place for place, name in enumerate(classes)}
        rows = records.rows
        own_places = np.array([places.get(folded(name), UNLABELLED) for name in records.classes], np.int64)
        label = own_places[records.label[rows]]
        labels = Column("", records.label.astype(np.float32), records.classes)
        return Examples(
            source=replace(records.columns, labels=None if "classes" in plan.facts else labels),
            index=rows,
            label=label,
            trainable=label != UNLABELLED,
            severe=np.array([*severe_classes(classes, plan.settings), False])[label],
            group=records.group[rows],
            node=records.node[rows],
            part=records.part[rows],
        )

    # Agreeing on the columns

    def schema_shape(self) -> tuple[int, ...]:
        return name_sums.shape(schema.CELLS)

    def schema_sum(self, examples: Examples, plan: TablePlan) -> NDArray[np.float64]:
        claims = set(schema.column_claims(examples.source))
        if not plan.settings.epsilon:
            claims.update(schema.value_claims(examples))
            if examples.source.labels:
                claims.update(schema.class_claims(examples.source.labels, examples))
        return name_sums.encode(claims, schema.CELLS)

    def facts_of_schema(self, total: NDArray[np.float64], plan: TablePlan) -> Mapping[str, Any]:
        settings = plan.settings
        claims = name_sums.decode(total)
        if claims is None:
            raise MibesError(
                "The tables have too many columns and categories. Leave some out, with ignore_columns."
            )
        agreed, claimed = schema.from_claims(claims, is_private=bool(settings.epsilon))
        if settings.epsilon and not settings.classes and "classes" not in plan.facts:
            raise MibesError(
                "With epsilon, the nodes do not name their classes. List them, as classes=no,yes."
            )
        if len(claimed) < 2 and not settings.classes and "classes" not in plan.facts:
            raise MibesError(
                f"A node names only a class that {FEWEST_PEOPLE} of its people are in, which leaves fewer than two. "
                "List them, as classes=no,yes."
            )
        classes = plan.facts.get("classes") or in_order(settings.classes or claimed, settings)
        return {"classes": classes, "schema": agreed._asdict()}

    def notes(self, plan: TablePlan) -> list[str]:
        if "schema" not in plan.facts:
            return []
        agreed = Schema.of(plan.facts)
        gains = plan.scale.gain if plan.scale else ()
        flat = [name for name, gain in zip(agreed.numbers, gains, strict=False) if not gain]
        cause = (
            "their size was lost in the noise"
            if plan.settings.epsilon
            else "they never vary, or have few values"
        )
        unshared = (
            f"they are empty, hold ids or dates, or have no value that {FEWEST_PEOPLE} people at a site share"
        )
        left_out = {
            unshared: agreed.unused,
            cause: flat,
            "you asked for that": plan.settings.ignore_columns,
        }
        notes = [
            f"These columns are not used, as {why}: {', '.join(names)}."
            for why, names in left_out.items()
            if names
        ]
        if agreed.categories:
            notes.append(f"These columns are read as categories: {', '.join(agreed.categories)}.")
        notes.append(f"The classes are {', '.join(self.classes(plan))}.")
        if not any(severe_classes(self.classes(plan), plan.settings)):
            notes.append("No class is severe. Name one with severe_class.")
        if not plan.settings.group_column:
            notes.append("Each row is taken to be another person. If it is not, name a group_column.")
        return notes

    # The network

    def standardised_count(self, plan: TablePlan) -> int:
        return len(Schema.of(plan.facts).numbers)

    def unscaled(self, examples: Examples, plan: TablePlan) -> NDArray[np.float32]:
        return features.numbers(examples.source, examples.index, Schema.of(plan.facts))

    def inputs(self, examples: Examples, plan: TablePlan, rng: np.random.Generator | None = None) -> Inputs:
        return features.inputs(examples.source, examples.index, plan)

    def input_count(self, plan: TablePlan) -> int:
        return features.count(Schema.of(plan.facts))

    def classes(self, plan: TablePlan) -> Sequence[str]:
        return list(plan.facts["classes"])

    def network_sizes(self, plan: TablePlan) -> Mapping[str, Any]:
        return {"width": plan.settings.width}

    # Answers

    def candidates(self, records: Records, plan: TablePlan) -> Candidates:
        by_name = records.columns.by_name
        rows = records.rows[:: len(records.rows) * len(by_name) // MOST_AUDITED_CELLS + 1]
        filled = [column for column in by_name.values() if not np.isnan(column.values).all()]
        columns = {column.heading: _for_the_audit(column, rows) for column in filled}
        return Candidates(records.label[rows], records.group[rows], columns)

    def predict(self, paths: Sequence[Path], plan: TablePlan, scorer: Scorer) -> Iterator[Sequence[object]]:
        """With two classes the probability is the last one's, and with more it is that of the prediction."""
        columns = _columns_for(paths, Schema.of(plan.facts))
        classes = np.array(self.classes(plan), object)
        for start in range(0, len(columns), self.scoring_batch):
            rows = np.arange(start, min(start + self.scoring_batch, len(columns)))
            shares = probabilities(scorer(features.inputs(columns, rows, plan)))
            chances = shares[:, 1] if len(classes) == 2 else shares.max(axis=1)
            words = map("{:.6f}".format, chances.tolist())
            yield from zip((rows + 1).tolist(), classes[shares.argmax(axis=1)], words, strict=True)


def _for_the_audit(column: Column, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """Codes follow the order of the rows, which would make any id in a sorted table look like a leak."""
    values = column.values[rows].astype(np.float64)
    if column.categories is None:
        return values
    shuffled = np.random.default_rng(0).permutation(len(column.categories))
    return np.append(shuffled, np.nan)[np.nan_to_num(values, nan=-1).astype(np.int64)]


def _columns_for(paths: Sequence[Path], agreed: Schema) -> Columns:
    needed = {*agreed.numbers, *agreed.categories}
    columns = read_columns(
        paths, needed, agreed.categories.keys(), agreed.numbers, wanted=needed.__contains__
    )
    if missing := sorted(needed - columns.by_name.keys()):
        raise MibesError(
            f"{paths[0]}: lacks columns that the model needs: {', '.join(missing)}. Add them, even if empty."
        )
    for name, known in agreed.categories.items():
        strangers = [
            each for each in columns.by_name[name].categories or [] if schema.shortened(each) not in known
        ]
        if known and strangers:
            log.warning("The model does not know these values of %s: %s.", name, ", ".join(strangers[:10]))
    return columns

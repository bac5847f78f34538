"""A table's rows as examples: each with its class, its site and its person."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.cells import folded
from mibes.core.errors import MibesError
from mibes.core.layout import MAX_NODES, Layout, distinct_word
from mibes.learning.examples import TEST, TRAINING, UNASSIGNED
from mibes.learning.splits import stable_hash
from mibes.learning.task import Dataset
from mibes.readers.simulated import is_simulated
from mibes.tasks.table.columns import Column, Columns, read_columns
from mibes.tasks.table.settings import TableSettings

log = logging.getLogger(__name__)

MOST_CLASSES = 50
MOST_NAMED_GROUPS = 5000  # with more, a fifth is marked for testing, and none has to be named
FEWEST_USUAL_ROWS = 10  # of a class or a site
POSITIVE = ("1", "yes", "true")


class Records(NamedTuple):
    columns: Columns  # without the label, the site and the person
    classes: list[str]
    rows: NDArray[np.int64]  # those that are held here
    # Each of these has a value for every row of the whole table.
    label: NDArray[np.int64]  # the position in `classes`
    group: NDArray[np.str_]
    node: NDArray[np.int64]
    part: NDArray[np.int8]


def no_records() -> Records:
    none = np.zeros(0, np.int64)
    return Records(Columns({}, 0), [], none, none, none.astype(str), none, none.astype(np.int8))


class _Read(NamedTuple):
    records: Records
    sites: Column | None
    notes: list[str]


def read_records(paths: Sequence[Path], settings: TableSettings, *, needs_sites: bool) -> _Read:
    roles = {
        "label_column": settings.label_column,
        "node_column": settings.node_column,
        "group_column": settings.group_column,
    }
    named = {role: folded(heading) for role, heading in roles.items() if heading}
    ignored = set(map(folded, settings.ignore_columns))
    codes = set(map(folded, settings.category_columns))
    if len(set(named.values())) < len(named):
        raise MibesError("label_column, node_column and group_column must be different columns.")
    table = read_columns(paths, set(named.values()), as_text={*named.values(), *codes, *ignored})

    by_name = dict(table.by_name)
    headings = ", ".join(column.heading for column in list(by_name.values())[:60])
    lists = {"ignore_columns": ignored, "category_columns": codes}
    asked = [*named.items(), *((role, name) for role, names in lists.items() for name in names)]
    for role, name in asked:
        if name not in by_name and (needs_sites or role in ("label_column", "group_column")):
            raise MibesError(f"{paths[0]}: has no column {name!r}. Set {role} to one of: {headings}.")

    special = {role: by_name.pop(name) for role, name in named.items() if name in by_name}
    notes = []
    is_usable = np.ones(len(table), bool)
    for column in (
        special.values() if needs_sites else [special[role] for role in special.keys() - {"node_column"}]
    ):
        if count := np.count_nonzero(is_usable & np.isnan(column.values)):
            notes.append(f"{count:,} rows have no {column.heading}, or one such as NA, and were left out.")
        is_usable &= ~np.isnan(column.values)
    inputs = Columns({name: column for name, column in by_name.items() if name not in ignored}, len(table))
    label = _codes(special["label_column"])
    if "group_column" in special:
        people = special["group_column"]
        group = np.array([*map(folded, people.categories or []), ""])[_codes(people)]
    else:
        group = np.arange(1, len(table) + 1).astype(f"U{len(str(len(table)))}")
    classes = special["label_column"].categories or []
    part = np.full(len(table), UNASSIGNED, np.int8)
    records = Records(inputs, classes, np.flatnonzero(is_usable), label, group, np.zeros_like(label), part)
    return _Read(records, special.get("node_column"), notes)


def _codes(column: Column) -> NDArray[np.int64]:
    return np.nan_to_num(column.values, nan=-1).astype(np.int64)


def in_order(classes: Sequence[str], settings: TableSettings) -> list[str]:
    """Of two classes, the severe or positive one comes last, as its probability is the one that is given."""
    if not 2 <= len(classes) <= MOST_CLASSES:
        some = ", ".join(classes[:8])
        raise MibesError(
            f"A label needs 2 to {MOST_CLASSES} classes, and {settings.label_column} has {len(classes):,}: {some}."
        )
    for name in settings.severe_class:
        if folded(name) not in map(folded, classes):
            raise MibesError(f"severe_class {name!r} is not one of the classes: {', '.join(classes)}.")
    last = list(map(folded, settings.severe_class)) or POSITIVE
    return sorted(classes, key=lambda name: folded(name) in last) if len(classes) == 2 else list(classes)


def severe_classes(classes: Sequence[str], settings: TableSettings) -> list[bool]:
    """Where none is named, the "yes" of a label with two classes is taken."""
    named = list(map(folded, settings.severe_class)) or (POSITIVE if len(classes) == 2 else ())
    return [folded(name) in named for name in classes]


def read_dataset(paths: Sequence[Path], settings: TableSettings) -> Dataset[Records]:
    records, sites, notes = read_records(paths, settings, needs_sites=True)
    if sites is None or not len(records.rows):
        raise MibesError(f"{paths[0]}: has no row with both a label and a site.")
    layout, node = _sites(sites, records.rows)
    counts = np.bincount(records.label[records.rows], minlength=len(records.classes))
    commonest_first = sorted(
        np.flatnonzero(counts), key=lambda place: (-counts[place], folded(records.classes[place]))
    )
    classes = in_order(settings.classes or [records.classes[place] for place in commonest_first], settings)
    unlisted = [name for name in records.classes if folded(name) not in map(folded, classes)]
    if settings.classes and unlisted:
        notes.append(
            f"Rows of the classes {', '.join(unlisted)} were left out, as `classes` does not list them."
        )

    notes += _on_rare_names(records.classes, counts, settings.label_column)
    notes += _on_rare_names(sites.categories or [], np.bincount(_codes(sites)[records.rows]), sites.heading)

    groups = _shuffled_groups(records)
    is_presplit = len(groups) > MOST_NAMED_GROUPS
    if is_presplit and not settings.epsilon:
        is_test = np.isin(records.group, groups[-(len(groups) // 5) :])
        records = records._replace(part=np.where(is_test, TEST, TRAINING).astype(np.int8))
    records = records._replace(node=node)
    by_node = {
        name: records._replace(rows=records.rows[node[records.rows] == place])
        for place, name in enumerate(layout.nodes)
    }
    simulated = any(map(is_simulated, paths))
    return Dataset(
        layout, records, by_node, groups.tolist(), simulated, is_presplit, tuple(notes), {"classes": classes}
    )


def _on_rare_names(names: Sequence[str], counts: NDArray[np.int64], heading: str) -> list[str]:
    return [
        f"The {heading} {name!r} has only {count} of the rows. Check that it is not a misspelling."
        for name, count in zip(names, counts.tolist(), strict=False)
        if 0 < count < FEWEST_USUAL_ROWS
    ]


def _sites(sites: Column, rows: NDArray[np.int64]) -> tuple[Layout, NDArray[np.int64]]:
    names = [distinct_word(name) for name in sites.categories or []]
    used = np.unique(_codes(sites)[rows]).tolist()
    if len(used) > MAX_NODES:
        raise MibesError(f"{sites.heading} names {len(used):,} sites, and there may be up to {MAX_NODES}.")
    for place in used:
        if [name.casefold() for name in names[:place]].count(names[place].casefold()):
            names[place] += f"_{place + 1}"  # two sites that differ only in their punctuation
    layout = Layout(bare_nodes=tuple(sorted(names[place] for place in used)))
    places = [layout.nodes.index(name) if name in layout.nodes else -1 for name in names]
    return layout, np.array([*places, -1])[_codes(sites)]


def _shuffled_groups(records: Records) -> NDArray[np.str_]:
    """A table is often sorted by its site or its label, so its last fifth would be no fair test."""
    groups = np.unique(records.group[records.rows])
    return np.random.default_rng(stable_hash("table")).permutation(groups)

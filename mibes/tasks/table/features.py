"""What a table's model sees: scaled numbers, flags for blanks, and a flag for each category."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mibes.learning.splits import stable_hash
from mibes.tasks.table.columns import Columns
from mibes.tasks.table.schema import Schema, shortened
from mibes.tasks.table.settings import TablePlan

FARTHEST = 6  # standard deviations
# Under differential privacy no category is named. Each sets two of these flags, so that few share both.
HASHED_FLAGS = 16


def numbers(columns: Columns, rows: NDArray[np.int64], schema: Schema) -> NDArray[np.float32]:
    """A column that this table lacks is blank."""
    found = np.full((len(schema.numbers), len(rows)), np.nan, np.float32)
    for place, name in enumerate(schema.numbers):
        if (column := columns.by_name.get(name)) and column.categories is None:
            found[place] = column.values[rows]
    return found.T


def count(schema: Schema) -> int:
    return len(schema.numbers) + len(schema.with_blanks) + sum(map(_flag_count, schema.categories.values()))


def _flag_count(known: list[str]) -> int:
    """The last of a column's flags is for a category that is not among those known. A blank sets none."""
    return len(known) + 1 if known else HASHED_FLAGS


def inputs(columns: Columns, rows: NDArray[np.int64], plan: TablePlan) -> NDArray[np.float32]:
    schema = Schema.of(plan.facts)
    found = np.zeros((len(rows), count(schema)), np.float32)
    start = len(schema.numbers) + len(schema.with_blanks)
    if schema.numbers:
        values = numbers(columns, rows, schema)
        found[:, : len(schema.numbers)] = plan.scaled(values).clip(-FARTHEST, FARTHEST)
        found[:, len(schema.numbers) : start] = np.isnan(
            values[:, np.isin(schema.numbers, schema.with_blanks)]
        )
    for name, known in schema.categories.items():
        column = columns.by_name.get(name)
        if column and column.categories:
            codes = column.values[rows]
            filled = np.flatnonzero(~np.isnan(codes))
            present, places = np.unique(codes[filled].astype(np.int64), return_inverse=True)
            flags = [_flags_of(column.categories[code], tuple(known)) for code in present.tolist()]
            found[filled[:, None], start + np.array(flags, np.int64).reshape(-1, 2)[places]] = 1
        start += _flag_count(known)
    return found


@lru_cache(20_000)
def _flags_of(category: str, known: tuple[str, ...]) -> tuple[int, int]:
    name = shortened(category)
    if not known:
        return divmod(stable_hash(name) % HASHED_FLAGS**2, HASHED_FLAGS)
    place = known.index(name) if name in known else len(known)
    return place, place

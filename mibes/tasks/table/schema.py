"""What the nodes' tables have between them: which columns hold numbers, which categories there are, and the classes.

Each node makes a set of claims. The server gets only the sum of those sets, from which it builds the one `Schema`.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mibes.core.cells import folded
from mibes.core.errors import MibesError
from mibes.learning.examples import Examples
from mibes.learning.privacy.small_groups import FEWEST_PEOPLE
from mibes.privacy import name_sums
from mibes.tasks.table.columns import Column, Columns

CELLS = 1500  # enough for about 4,000 claims
MOST_CATEGORIES = 100  # of one column, from one node. Its rarer ones share an input
LONGEST_HEADING = 140  # bytes, as the next is
LONGEST_VALUE = 64
# The kinds of claim
COLUMN, NUMBERS, BLANKS, TEXT, CATEGORY, CLASS = "column", "numbers", "blanks", "text", "category", "class"


class Schema(NamedTuple):
    """Its names are folded headings."""

    numbers: list[str]
    with_blanks: list[str]  # each of these has a further input, for whether it is blank
    categories: dict[str, list[str]]  # empty lists under differential privacy, which hashes them
    unused: list[str]

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> "Schema":
        return cls(**facts["schema"])


def shortened(text: str, most_bytes: int = LONGEST_VALUE) -> str:
    return folded(text).encode()[:most_bytes].decode(errors="ignore")


def _claim(*words: str) -> str:
    return "\n".join(words)


def column_claims(columns: Columns) -> Iterator[str]:
    """These follow from the header, and from the kind of each column."""
    for name, column in columns.by_name.items():
        if len(name.encode()) > LONGEST_HEADING:
            raise MibesError(
                f"The heading {column.heading!r} is longer than {LONGEST_HEADING} bytes. Shorten it."
            )
        is_empty = bool(np.isnan(column.values).all())
        yield _claim(COLUMN if is_empty else NUMBERS if column.categories is None else TEXT, name)


def value_claims(examples: Examples) -> Iterator[str]:
    """Only a category that several people have is named. A column of ids or free text so has none."""
    people = np.unique(examples.group, return_inverse=True)[1]
    for name, column in examples.source.by_name.items():
        values = column.values[examples.index]
        if column.categories is None:
            if np.isnan(values).any():
                yield _claim(BLANKS, name)
        else:
            yield from (_claim(CATEGORY, name, shortened(each)) for each in _shared(column, values, people))


def class_claims(classes: Column, examples: Examples) -> Iterator[str]:
    people = np.unique(examples.group, return_inverse=True)[1]
    for name in _shared(classes, classes.values[examples.index], people):
        yield _claim(CLASS, name.encode()[: name_sums.MOST_BYTES - 10].decode(errors="ignore"))


def _shared(column: Column, values: NDArray[np.float32], people: NDArray[np.int64]) -> list[str]:
    categories = column.categories or []
    is_known = ~np.isnan(values)
    pairs = pd.unique(people[is_known] * len(categories) + values[is_known].astype(np.int64))
    counts = np.bincount(pairs % max(len(categories), 1), minlength=len(categories))
    commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    return [categories[place] for place in commonest if counts[place] >= FEWEST_PEOPLE]


def from_claims(claims: Collection[str], *, is_private: bool) -> tuple[Schema, list[str]]:
    """Also the classes that were claimed."""
    named: defaultdict[str, set[str]] = defaultdict(set)
    categories: defaultdict[str, list[str]] = defaultdict(list)
    for kind, name, *value in (claim.split("\n") for claim in sorted(claims)):
        named[kind].add(name)
        if kind == CATEGORY:
            categories[name] += value
    if disputed := named[NUMBERS] & named[TEXT]:
        raise MibesError(
            f"{min(disputed)!r} holds numbers at one node and text at another. "
            f"Mend it there, or set category_columns={json.dumps(sorted(disputed))}."
        )
    used = {name: [] for name in sorted(named[TEXT])} if is_private else dict(categories)
    if not used and not named[NUMBERS]:
        raise MibesError("The table has no column to learn from.")
    schema = Schema(
        numbers=sorted(named[NUMBERS]),
        with_blanks=sorted(named[NUMBERS] if is_private else named[BLANKS] & named[NUMBERS]),
        categories=used,
        unused=sorted((named[COLUMN] | named[TEXT]) - named[NUMBERS] - used.keys()),
    )
    return schema, sorted({folded(name): name for name in sorted(named[CLASS])}.values())

"""What is learned, and from which records."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.core import cells
from mibes.learning.examples import UNLABELLED
from mibes.learning.plan import Plan
from mibes.learning.row_task import Rows, RowTask
from mibes.readers.columns import Column
from mibes.readers.table_files import folder_tables
from mibes.zone_store.store import ZoneStore
from mibes_fever.store import Readings

FEVER_C = 38.0
SIGNS = ("skin_c", "room_c", "pulse")
COLUMNS = (
    Column("zone"),
    Column("person"),
    *(Column(name, numeric=True) for name in SIGNS),
    Column("core_c", numeric=True, required=False),
)


class FeverTask(RowTask):
    columns = SIGNS
    group_word = "person"

    def classes(self, plan: Plan[Any]) -> Sequence[str]:
        return ("well", "fever")

    def read_rows(self, paths: Sequence[Path]) -> Rows:
        tables = [table for folder in paths for table in folder_tables(folder, "readings", COLUMNS)]
        return Rows(
            values=np.vstack([np.column_stack([table.numbers(name) for name in SIGNS]) for table in tables]),
            label=_labels(np.concatenate([table.numbers("core_c") for table in tables])),
            group=np.concatenate([table.parse("person", cells.name) for table in tables]),
            node=np.concatenate([table.parse("zone", cells.name) for table in tables]),
        )

    def load(self, store: ZoneStore) -> Rows:
        found = np.array(store.tables(Readings).labelled()).reshape(-1, 5)
        people = np.array([f"tag-{tag:.0f}" for tag in found[:, 0]], str)
        return Rows(found[:, 1:4], _labels(found[:, 4]), people, np.full(len(found), store.node))


def _labels(core_c: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.where(np.isnan(core_c), UNLABELLED, core_c >= FEVER_C)

"""Simulated data carries a mark, so that every figure made from it can say so, and real data is never written over."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically

NOTE = "Written by `mibes simulate`. Reports say that the data is simulated while this file is here.\n"


def _mark(path: Path) -> Path:
    return path / "SIMULATED" if path.is_dir() else path.with_name(path.name + ".SIMULATED")


def mark_simulated(path: Path) -> None:
    _mark(path).write_text(NOTE)


def is_simulated(path: Path) -> bool:
    return _mark(path).exists()


def refuse_to_overwrite(path: Path) -> None:
    """Unless what is there was simulated too."""
    is_occupied = any(path.iterdir()) if path.is_dir() else path.exists() and path.stat().st_size > 0
    if is_occupied and not is_simulated(path):
        raise MibesError(f"{path}: already holds something that was not simulated. Choose another place.")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    write_atomically(path, text.getvalue().encode())

"""Simulated data carries a mark, so that every figure made from it can say so."""

from pathlib import Path

NOTE = "Written by `mibes simulate`. Reports say that the data is simulated while this file is here.\n"


def _mark(path: Path) -> Path:
    return path / "SIMULATED" if path.is_dir() else path.with_name(path.name + ".SIMULATED")


def mark_simulated(path: Path) -> None:
    _mark(path).write_text(NOTE)


def is_simulated(path: Path) -> bool:
    return _mark(path).exists()

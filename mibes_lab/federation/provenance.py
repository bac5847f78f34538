"""Hashes of the data and of the code, which say whether a saved result still holds."""

import hashlib
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

CODE = ("mibes", "client_app", "server_app", "strategies", "mibes_lab")
TABLES = (".csv", ".tsv", ".psv", ".gz")


def data_digest(paths: Iterable[Path]) -> str:
    def tables(folder: Path) -> list[Path]:
        found = (path for depth in ("*", "*/*", "*/*/*") for path in folder.glob(depth))
        # An output folder may lie inside the data's.
        return sorted(
            path for path in found if path.suffix.lower() in TABLES and path.parent.name != "tables"
        )

    return _digest(inner for path in paths for inner in (tables(path) if path.is_dir() else [path]))


def code_digest() -> str:
    return _digest(path for name in CODE for path in sorted(Path(str(files(name))).rglob("*.py")))


def _digest(paths: Iterable[Path]) -> str:
    whole = hashlib.sha256()
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()

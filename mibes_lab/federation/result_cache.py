"""Results kept on disk under a hash of all that went into them. This is how a study and a tuning resume."""

import hashlib
import io
import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.core.files import write_atomically
from mibes.core.registry import task_entry_points
from mibes.learning import own_code
from mibes.learning.settings import Settings

CODE = ("mibes", "client_app", "server_app", "strategies", "mibes_lab")
VERSIONED = ("mibes", "flwr", "torch", "numpy", "scipy", "scikit-learn")
TABLES = (".csv", ".tsv", ".psv", ".gz")

Arrays = Mapping[str, NDArray[Any]]


class ResultCache:
    """A key is anything whose `repr` says all that the result depends on, besides the data and the code."""

    def __init__(self, folder: Path, task: str, data: Sequence[Path], settings: Iterable[Settings]) -> None:
        self.versions = {name: metadata.version(name) for name in VERSIONED} | {
            "python": platform.python_version()
        }
        self.data_sha256 = _digest(path for given in data for path in _tables(given))
        self._folder = folder
        code = _digest([*_code(task), *_own_code(settings)])
        self._provenance = f"{task} {self.data_sha256} {code} {self.versions}"

    def __contains__(self, key: object) -> bool:
        return self._path(key).exists()

    def load(self, key: object) -> dict[str, NDArray[Any]]:
        with np.load(self._path(key)) as arrays:
            return dict(arrays)

    def save(self, key: object, arrays: Arrays) -> None:
        contents = io.BytesIO()
        np.savez(contents, allow_pickle=False, **arrays)
        write_atomically(self._path(key), contents.getvalue())

    def _path(self, key: object) -> Path:
        name = hashlib.sha256(f"{self._provenance} {key!r}".encode()).hexdigest()[:24]
        return self._folder / f"{name}.npz"


def _tables(path: Path) -> list[Path]:
    """Without a study's own tables, as its output folder may lie inside the data's."""
    if not path.is_dir():
        return [path]
    found = (inner for depth in ("*", "*/*", "*/*/*") for inner in path.glob(depth))
    return sorted(
        inner for inner in found if inner.suffix.lower() in TABLES and inner.parent.name != "tables"
    )


def _code(task: str) -> list[Path]:
    own_package = task_entry_points()[task].module.partition(".")[0]
    packages = dict.fromkeys([*CODE, own_package])
    return [path for name in packages for path in sorted(Path(str(files(name))).rglob("*.py"))]


def _own_code(settings: Iterable[Settings]) -> list[Path]:
    """The modules that are named as `module:name`. An object's name says all about it already."""
    names = {name for each in settings for name in (each.network, each.strategy) if own_code.is_own(name)}
    return sorted(filter(None, map(own_code.source_of, names - own_code.objects.keys())))


def _digest(paths: Iterable[Path]) -> str:
    whole = hashlib.sha256()
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()

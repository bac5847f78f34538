"""Open a versioned SQLite file."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from mibes.errors import MibesError, NewerFormat


class Database:
    """A file that is open for the length of a `with` block."""

    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        self._database = open_database(path, migrations)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()


def open_database(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    """Script `n` of `migrations` takes the schema from version `n` to `n + 1`. Never edit a released one."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        database = sqlite3.connect(path, timeout=10, isolation_level="IMMEDIATE")
        database.execute("PRAGMA journal_mode = WAL")
        if _version(database) < len(migrations):
            with database:
                database.execute("BEGIN IMMEDIATE")  # another process may be creating it too
                for script in migrations[_version(database) :]:
                    for statement in script.split(";"):
                        database.execute(statement)
                database.execute(f"PRAGMA user_version = {len(migrations)}")
    except (OSError, sqlite3.Error) as error:
        raise MibesError(f"{path}: cannot be opened: {error}") from None
    if (version := _version(database)) > len(migrations):
        database.close()
        raise NewerFormat(f"{path}: is in format {version}, from a newer MIBES. Upgrade this machine.")
    return database


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])

"""Open a versioned SQLite file."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

from mibes.core.errors import MibesError, NewerFormat
from mibes.core.files import SQLITE_COMPANIONS, folder_lock, set_aside

# Script `n` takes the schema from version `n` to `n + 1`. Never edit one that has been released.
Migrations = Sequence[str]

BUSY_TIMEOUT_S = 10.0
CREATION_WAIT_S = 600.0  # another process may be repairing a large file in the same folder


class CannotOpen(MibesError):
    """The disk refuses, or the file is damaged."""


# What using a database may raise. SQLite quotes a damaged schema in its message, which may then not be UTF-8.
STORAGE_ERRORS = (CannotOpen, sqlite3.Error, UnicodeDecodeError, OSError)


class Database:
    """A file that is open for the length of a `with` block."""

    def __init__(self, path: Path, migrations: Migrations, *, durable: bool = True) -> None:
        self.path = path
        self.connection = open_database(path, migrations, durable=durable)
        self._inode = path.stat().st_ino

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """A transaction whose deletions are overwritten in the file, and do not linger in its write-ahead log."""
        self.connection.execute("PRAGMA secure_delete = ON")
        try:
            with self.connection:
                self.connection.execute("BEGIN IMMEDIATE")
                yield
        finally:
            self.connection.execute("PRAGMA secure_delete = FAST")
        self.empty_log()

    def empty_log(self) -> bool:
        """Of writes. False if a reader kept it from being emptied."""
        is_busy, *_ = self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not is_busy

    def check_in_place(self) -> None:
        """Raise if the file has been deleted, or replaced by a repair. Writes to it would then be lost."""
        if not self.path.exists() or self.path.stat().st_ino != self._inode:
            raise CannotOpen(f"{self.path}: was replaced while it was open")


def open_database(path: Path, migrations: Migrations, *, durable: bool = True) -> sqlite3.Connection:
    """A file that is not `durable` never waits for the disk, and may be damaged by a power cut."""
    try:
        if not path.exists():
            _create(path, migrations, durable=durable)
        if path.stat().st_size == 0:
            # SQLite would take it for a new database, and nobody would learn of the loss.
            raise CannotOpen(f"{path}: is empty, so what it held has been lost")
        database = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level="IMMEDIATE")
        try:
            check_format(path, database, migrations)
            database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
            database.execute("PRAGMA journal_mode = WAL")
            # Deleted rows are overwritten only where that costs no further write.
            database.execute("PRAGMA secure_delete = FAST")
            migrate(database, migrations)
        except BaseException:
            database.close()
            raise
    except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
        raise CannotOpen(f"{path}: cannot be opened: {error}") from error
    return database


def open_read_only(path: Path) -> sqlite3.Connection:
    """For a file that may be damaged. It is not migrated or changed, and reading it never waits for a write."""
    if path.stat().st_size == 0:
        raise CannotOpen(f"{path}: is empty")  # SQLite would delete its write-ahead log
    database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=1)
    database.text_factory = lambda raw: raw.decode(errors="replace")
    return database


def format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def check_format(path: Path, database: sqlite3.Connection, migrations: Migrations) -> None:
    version = format_of(database)
    if version > len(migrations):
        raise NewerFormat(f"{path}: is in format {version}, from a newer MIBES. Upgrade this machine.")


def migrate(database: sqlite3.Connection, migrations: Migrations) -> None:
    if format_of(database) == len(migrations):
        return
    with database:
        database.execute("BEGIN IMMEDIATE")  # another process may be migrating it too
        for script in migrations[format_of(database) :]:
            run_script(database, script)
        database.execute(f"PRAGMA user_version = {len(migrations)}")


def run_script(database: sqlite3.Connection, script: str) -> None:
    """As `executescript`, which would first commit the caller's transaction."""
    for statement in script.split(";"):
        database.execute(statement)


@contextmanager
def replacement_for(path: Path, migrations: Migrations, *, durable: bool) -> Iterator[sqlite3.Connection]:
    """Yields a new database to fill, and then puts it at `path`. What was there is set aside.

    The caller holds the folder's lock. A crash leaves the old file or the whole new one.
    """
    draft = path.with_name(f".{path.name}.new")
    for suffix in ("", *SQLITE_COMPANIONS):
        Path(f"{draft}{suffix}").unlink(missing_ok=True)
    draft.touch(mode=0o600)
    with closing(sqlite3.connect(draft, isolation_level="IMMEDIATE")) as database:
        database.execute("PRAGMA synchronous = OFF")
        migrate(database, migrations)
        with database:
            yield database
        database.execute("PRAGMA journal_mode = WAL")
    if durable:
        with draft.open("rb") as file:
            os.fsync(file.fileno())
    set_aside(path)  # also a write-ahead log whose database has gone, which would damage the new one
    draft.rename(path)


def _create(path: Path, migrations: Migrations, *, durable: bool) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with folder_lock(path.parent, CREATION_WAIT_S) as locked:
        if not locked:
            raise CannotOpen(f"{path}: another process has been repairing this folder for too long")
        if not path.exists():
            with replacement_for(path, migrations, durable=durable):
                pass

"""Find damage in a SQLite file, and rebuild the file from the rows that can still be read."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from mibes.core.database import (
    CREATION_WAIT_S,
    STORAGE_ERRORS,
    Migrations,
    check_format,
    format_of,
    migrate,
    open_read_only,
    replacement_for,
)
from mibes.core.files import folder_lock

log = logging.getLogger(__name__)

Row = dict[str, Any]
RowCheck = Callable[[str, Row], bool]  # given a table's name and a row of it, whether the row is intact

# These say that the disk or another process is in the way. They say nothing about the file's contents.
NOT_DAMAGE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


def suggests_damage(error: BaseException) -> bool:
    cause = error.__cause__ or error
    if isinstance(cause, OSError):
        return False
    primary_code = getattr(cause, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    return primary_code not in NOT_DAMAGE


def repair_if_damaged(
    path: Path, migrations: Migrations, is_intact: RowCheck | None = None, *, durable: bool = True
) -> bool:
    """Returns whether it was damaged. The damaged file is kept beside the new one."""
    if not _is_damaged(path, migrations, is_intact):
        return False
    with folder_lock(path.parent, CREATION_WAIT_S) as locked:
        # Another thread or process may have repaired it while this one waited.
        if not locked or not _is_damaged(path, migrations, is_intact):
            return False
        # The new file starts in the damaged one's format. Opening it then brings it up to date.
        with replacement_for(path, migrations[: _likely_format(path, migrations)], durable=durable) as fresh:
            _add_other_tables(path, fresh, migrations)
            saved = sum(_copy_table(path, fresh, table, is_intact) for table in _columns_by_table(fresh))
    log.error("%s was damaged. It is kept aside, and %d of its rows are in a new file.", path, saved)
    return True


def readable_rows(path: Path, table: str, condition: str = "true", *parameters: object) -> Iterator[Row]:
    """A table's rows in the order of its key, without those that damage has put out of reach.

    A scan stops at the first damaged page, so the rest of the table is then read from its far end.
    """
    with suppress(*STORAGE_ERRORS), closing(open_read_only(path)) as database:
        # With this, SQLite reads a truncated file as far as it goes.
        database.execute("PRAGMA writable_schema = ON")
        key_query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
        key = [name for (name,) in database.execute(key_query, (table,))] or ["rowid"]
        query = f"SELECT * FROM {table} WHERE {condition} ORDER BY "
        try:
            yield from rows_of(database, query + ", ".join(key), *parameters)
        except sqlite3.Error:
            backwards = ", ".join(f"{name} DESC" for name in key)
            far_end: list[Row] = []
            with suppress(sqlite3.Error):
                far_end.extend(rows_of(database, query + backwards, *parameters))
            yield from reversed(far_end)


def rows_of(database: sqlite3.Connection, query: str, *parameters: object) -> Iterator[Row]:
    cursor = database.execute(query, parameters)
    names = [column[0] for column in cursor.description]
    for values in cursor:
        yield dict(zip(names, values, strict=True))


def _is_damaged(path: Path, migrations: Migrations, is_intact: RowCheck | None) -> bool:
    if not path.is_file():
        return False
    try:
        with closing(open_read_only(path)) as database:
            check_format(path, database, migrations)
            return not _is_sound(database, migrations, is_intact)
    except STORAGE_ERRORS as error:
        return suggests_damage(error)


def _is_sound(database: sqlite3.Connection, migrations: Migrations, is_intact: RowCheck | None) -> bool:
    version = format_of(database)
    if version < 1 or database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        return False
    expected = _schema_of(migrations[:version])
    found = _columns_by_table(database)
    if any(found.get(table) != columns for table, columns in expected.items()):
        return False
    if is_intact is None:
        return True
    return all(
        is_intact(table, row) for table in expected for row in rows_of(database, f"SELECT * FROM {table}")
    )


def _likely_format(damaged: Path, migrations: Migrations) -> int:
    """Judged by its tables, as its own version number may be what was damaged."""
    found: dict[str, list[str]] = {}
    with suppress(*STORAGE_ERRORS), closing(open_read_only(damaged)) as database:
        database.execute("PRAGMA writable_schema = ON")
        found = _columns_by_table(database)

    def tables_in_common(version: int) -> int:
        return sum(found.get(table) == columns for table, columns in _schema_of(migrations[:version]).items())

    return max(range(len(migrations), 0, -1), key=tables_in_common) if found else len(migrations)


def _add_other_tables(damaged: Path, fresh: sqlite3.Connection, migrations: Migrations) -> None:
    """Those that no migration describes, such as a task's own, are made as the damaged file describes them."""
    described = {table for count in range(len(migrations)) for table in _schema_of(migrations[: count + 1])}
    for row in readable_rows(damaged, "sqlite_schema"):
        if row["tbl_name"] not in described and str(row["sql"]).startswith("CREATE"):
            with suppress(sqlite3.Error):
                fresh.execute(row["sql"])


def _schema_of(migrations: Migrations) -> dict[str, list[str]]:
    with closing(sqlite3.connect(":memory:")) as model:
        migrate(model, migrations)
        return _columns_by_table(model)


def _columns_by_table(database: sqlite3.Connection) -> dict[str, list[str]]:
    query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
    tables = [name for (name,) in database.execute(query)]
    query = "SELECT name FROM pragma_table_info(?)"
    return {table: [name for (name,) in database.execute(query, (table,))] for table in tables}


def _copy_table(damaged: Path, fresh: sqlite3.Connection, table: str, is_intact: RowCheck | None) -> int:
    columns = _columns_by_table(fresh)[table]
    copied = 0
    for row in readable_rows(damaged, table):
        if is_intact and not is_intact(table, row):
            continue
        # Damage may have changed a column's name.
        names = [name for name in columns if name in row]
        statement = f"REPLACE INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
        with suppress(sqlite3.IntegrityError):
            fresh.execute(statement, [row[name] for name in names])
            copied += 1
    return copied

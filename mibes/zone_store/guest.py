"""Read a store with code that came from the server, and may be newer than the node's own.

Such code must not migrate the store, as the node could then no longer open it.
"""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from mibes.core.database import format_of, open_read_only
from mibes.zone_store.store import MIGRATIONS, ZoneStore, installed_tables


@contextmanager
def as_guest(path: Path) -> Iterator[ZoneStore]:
    """The store itself if it is up to date, and otherwise a migrated copy that is deleted afterwards."""
    with ExitStack() as stack:
        if not path.exists() or _is_behind(path):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".copy-", dir=path.parent))
            path = _copied(path, Path(folder) / path.name)
        yield stack.enter_context(ZoneStore(path))


def _is_behind(path: Path) -> bool:
    with closing(open_read_only(path)) as database:
        if format_of(database) < len(MIGRATIONS):
            return True
        formats = dict(database.execute("SELECT task, version FROM task_formats"))
    return any(formats.get(kind.task, 0) < len(kind.migrations) for kind in installed_tables())


def _copied(path: Path, copy: Path) -> Path:
    if path.exists():
        with closing(open_read_only(path)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
    return copy

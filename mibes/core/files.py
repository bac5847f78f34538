"""Careful handling of files: whole writes, locks between processes, and keeping what is damaged."""

import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

DAMAGED_MARK = ".damaged-"
SQLITE_COMPANIONS = ("-wal", "-shm", "-journal")
LOCK_POLL_S = 0.02


def write_atomically(path: Path, contents: bytes, *, mode: int = 0o644, durable: bool = True) -> None:
    """A reader, or a power cut, sees the old contents or the new, and never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".part")
    try:
        with open(descriptor, "wb") as file:
            file.write(contents)
            file.flush()
            if durable:
                os.fsync(descriptor)
        os.chmod(name, mode)
        os.replace(name, path)
    finally:
        Path(name).unlink(missing_ok=True)


def stamp_of(path: Path) -> tuple[int, int, int] | None:
    """It changes whenever the file does."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


@contextmanager
def folder_lock(folder: Path, wait_s: float) -> Iterator[bool]:
    """Yields whether the lock was won. A lock on a folder needs no writable disk, and ends with its process."""
    import fcntl  # Windows lacks it, and the commands that run there take no locks

    descriptor = os.open(folder, os.O_RDONLY)
    deadline_s = time.monotonic() + wait_s
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                won = True
            except BlockingIOError:
                won = False
            if won or time.monotonic() >= deadline_s:
                break
            time.sleep(LOCK_POLL_S)
        yield won
    finally:
        os.close(descriptor)


def damaged_name(path: Path) -> Path:
    """A new name beside `path`. The bridge raises a fault for each file that it finds under such a name."""
    moment = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    return path.with_name(f"{path.name}{DAMAGED_MARK}{moment}-{secrets.token_hex(2)}")


def set_aside(path: Path) -> Path:
    """Rename a damaged file, with any that SQLite keeps beside it. Returns the new name."""
    kept = damaged_name(path)
    for suffix in (*SQLITE_COMPANIONS, ""):
        with suppress(FileNotFoundError):
            os.rename(f"{path}{suffix}", f"{kept}{suffix}")
    return kept


def files_set_aside(folder: Path) -> list[Path]:
    found = folder.glob(f"*{DAMAGED_MARK}*")
    return sorted(path for path in found if not path.name.endswith(SQLITE_COMPANIONS))

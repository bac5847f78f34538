"""A consistent copy of a site, which may be running, and the way back."""

import gzip
import io
import json
import os
import shutil
import sqlite3
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from gateway_bridge.alarms.journal import journal_paths
from mibes.core.database import STORAGE_ERRORS, open_read_only
from mibes.core.errors import MibesError, NewerFormat
from mibes.core.files import SQLITE_COMPANIONS
from mibes.core.salvage import suggests_damage
from mibes.site import Site

VERSION = 1
MANIFEST = "backup.json"
NICENESS = 15
# Whatever is made again by itself, or only passes between running processes
LEFT_OUT = ("kits", "logs", "state/flower", "state/flower-nodes", "state/post.db", "state/people/exports")
PASSING_ENDINGS = (*SQLITE_COMPANIONS, ".part", ".lock", ".log", ".tar.gz", ".tgz")


def back_up(site: Site, out: Path) -> list[str]:
    """Returns warnings. The file appears whole, or not at all."""
    if out.is_dir():
        raise MibesError(f"{out}: is a folder. Name a file, such as {out / 'ward.tar.gz'}.")
    if out.exists() and not _is_backup(out):
        raise MibesError(f"{out}: exists, and is not an earlier backup, so it was left alone.")
    os.nice(NICENESS)
    out.parent.mkdir(parents=True, exist_ok=True)
    warnings: list[str] = []
    paths = list(_files(site, out.resolve()))
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".backup-") as folder:
        draft = Path(folder) / "draft"
        draft.touch(mode=0o600)
        with tarfile.open(draft, "w:gz", compresslevel=1, dereference=True) as archive:
            _add_bytes(
                archive,
                MANIFEST,
                json.dumps({"version": VERSION, "made_ms": round(time.time() * 1000)}).encode(),
            )
            _add_alarm_log(archive, site, Path(folder), warnings)
            for path in paths:
                with suppress(FileNotFoundError):  # it has been replaced or tidied away since it was listed
                    _add_file(archive, site, path, Path(folder), warnings)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(out)
    return warnings


def restore(backup: Path, root: Path) -> None:
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise MibesError(f"{root}: already holds something. Restore into a new folder.")
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent, prefix=".restore-") as folder:
        draft = Path(folder) / "site"
        draft.mkdir(mode=0o700)
        try:
            with gzip.open(backup) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
                for place, member in enumerate(archive):
                    if place == 0:
                        _check_manifest(backup, archive, member)
                    else:
                        _extract(archive, member, draft)
                while stream.read(2**20):  # the checksum comes last
                    pass
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, KeyError):
            raise MibesError(
                f"{backup}: is damaged, or is not a MIBES backup. Nothing was restored."
            ) from None
        root.mkdir(mode=0o700, exist_ok=True)
        for path in draft.iterdir():
            shutil.move(path, root)


def _files(site: Site, out: Path) -> Iterator[Path]:
    """The spool comes before the zones' stores, so a delivery that moves meanwhile is in one of them or in both."""
    for path in sorted(site.root.rglob("*"), key=lambda path: (len(path.parts), path)):
        inner = path.relative_to(site.root)
        is_left_out = any(inner.is_relative_to(name) for name in LEFT_OUT) or path.name.endswith(
            PASSING_ENDINGS
        )
        if path.is_file() and not is_left_out and path not in (out, *journal_paths(site)):
            yield path


def _add_alarm_log(archive: tarfile.TarFile, site: Site, scratch: Path, warnings: list[str]) -> None:
    """One sound copy stands for both files, as two that were taken at different moments would look like a loss."""
    paths = journal_paths(site)
    for path in paths:
        if path.exists() and _snapshot(path, scratch / "copy.db"):
            for name in paths:
                archive.add(scratch / "copy.db", name.relative_to(site.root))
            return
    for path in filter(Path.exists, paths):
        _add_file(archive, site, path, scratch, warnings)


def _add_file(archive: tarfile.TarFile, site: Site, path: Path, scratch: Path, warnings: list[str]) -> None:
    name = path.relative_to(site.root).as_posix()
    if path.suffix == ".db":
        if _snapshot(path, scratch / "copy.db"):
            archive.add(scratch / "copy.db", name)
            return
        warnings.append(f"{path} is damaged, and was copied as it is.")
    _add_bytes(archive, name, path.read_bytes(), path.stat().st_mode & 0o777)


def _snapshot(path: Path, copy: Path) -> bool:
    """Through SQLite, which includes what is still in the write-ahead log. Returns whether the copy is sound."""
    copy.unlink(missing_ok=True)
    copy.touch(mode=0o600)
    try:
        with closing(open_read_only(path)) as source, closing(sqlite3.connect(copy)) as target:
            target.execute("PRAGMA synchronous = OFF")
            source.backup(target)
            return bool(target.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
    except STORAGE_ERRORS as error:
        if not suggests_damage(error):
            raise MibesError(f"{path}: cannot be copied: {error}") from None
        return False


def _add_bytes(archive: tarfile.TarFile, name: str, contents: bytes, mode: int = 0o600) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(contents)
    member.mode = mode
    archive.addfile(member, io.BytesIO(contents))


def _check_manifest(backup: Path, archive: tarfile.TarFile, first: tarfile.TarInfo) -> None:
    file = archive.extractfile(first) if first.name == MANIFEST else None
    if file is None:
        raise ValueError("it has no manifest")
    if (version := json.load(file)["version"]) != VERSION:
        raise NewerFormat(f"{backup}: is in format {version}, from a newer MIBES.")


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    """A backup holds plain files only, and none may land outside the folder."""
    path = (folder / member.name).resolve()
    contents = archive.extractfile(member) if member.isfile() else None
    if contents is None or not path.is_relative_to(folder.resolve()):
        raise ValueError("it holds something other than a site's files")
    for parent in reversed(path.relative_to(folder.resolve()).parents):
        (folder / parent).mkdir(mode=0o700, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(contents, file)
    path.chmod(member.mode & 0o755)


def _is_backup(path: Path) -> bool:
    if not path.stat().st_size:
        return True
    try:
        with tarfile.open(path, "r|gz") as archive:
            first = archive.next()
    except (tarfile.TarError, EOFError, zlib.error):
        return False
    return first is not None and first.name == MANIFEST

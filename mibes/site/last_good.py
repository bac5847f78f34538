"""Copies of a site's settings and keys as they last were when they worked, so that a bad edit stops nothing."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.site.folder import Site, read_site, site_root

log = logging.getLogger(__name__)
T = TypeVar("T")


def copies_folder(root: Path) -> Path:
    return root / "state" / "last-good"


class LastGood:
    def __init__(self, root: Path) -> None:
        self.root = site_root(root)
        self.errors: dict[str, str] = {}  # by file name, for each file whose copy is being used in its place
        self._unsaved: dict[str, bytes] = {}

    def has_copy(self, path: Path) -> bool:
        return self._copy_of(path.name).exists()

    def read(self, path: Path, parse: Callable[[Path], T]) -> T:
        """What `parse` makes of the file or, if it refuses, of the copy. With no usable copy, the refusal stands."""
        try:
            value = _parsed(path, parse)
            self._unsaved[path.name] = path.read_bytes()
        except MibesError as error:
            try:
                value = _parsed(self._copy_of(path.name), parse)
            except MibesError:
                raise error from None
            self.errors[path.name] = str(error)
        else:
            self.errors.pop(path.name, None)
        return value

    def parse_site(self, path: Path) -> Site:
        """The copy must work even when a plug-in that it lists has since been removed."""
        return read_site(self.root, path, drop_missing_tasks=path.parent == copies_folder(self.root))

    def save(self) -> None:
        """Keep a copy of each file that has been read without trouble."""
        for name, contents in list(self._unsaved.items()):
            copy = self._copy_of(name)
            if not copy.exists() or copy.read_bytes() != contents:
                copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_atomically(copy, contents, mode=0o600)
            self._unsaved.pop(name, None)

    def forget(self, path: Path) -> None:
        """The file has been changed on purpose, so its earlier state must not come back."""
        self._unsaved.pop(path.name, None)
        self._copy_of(path.name).unlink(missing_ok=True)

    def _copy_of(self, name: str) -> Path:
        return copies_folder(self.root) / name


def working_site(root: Path) -> Site:
    """The site as the bridge would run it, for what must work whenever the bridge does."""
    files = LastGood(root)
    site = files.read(files.root / "site.toml", files.parse_site)
    for error in files.errors.values():
        log.warning("Using the last good settings, because of this: %s", error)
    return site


def _parsed(path: Path, parse: Callable[[Path], T]) -> T:
    try:
        return parse(path)
    except (OSError, ValueError) as error:
        raise MibesError(f"{path}: cannot be used: {error}") from None

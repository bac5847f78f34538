"""The register on disk. The bridge and the commands both change it, one at a time."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from gateway_bridge.people.register import Register
from mibes.core.errors import MibesError, explain
from mibes.core.files import folder_lock, set_aside, write_atomically
from mibes.site import Site
from mibes.site.schema import TagSection

LOCK_WAIT_S = 5.0

Change = Callable[[Register, int], Register]  # it is also given the time

_REGISTER_JSON = TypeAdapter(Register)


def people_folder(site: Site) -> Path:
    return site.state / "people"


class RegisterFile:
    """It is written twice, so that damage to either copy loses no resident."""

    def __init__(self, site: Site) -> None:
        self.entries: Mapping[int, TagSection] = site.file.tags
        self.trouble = ""  # as the last read found it
        self._folder = people_folder(site)
        self.paths = self._folder / "residents.json", self._folder / "residents-spare.json"

    def read(self) -> Register:
        """With any change to the site file. It never fails, as a bridge must start whatever has happened."""
        return self._stored().following(self.entries, _now_ms())

    def change(self, change: Change = lambda register, now_ms: register) -> Register:
        """With no change of its own, this stores what the site file has brought, and mends a damaged copy."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with folder_lock(self._folder, LOCK_WAIT_S) as is_won:
            if not is_won:
                raise MibesError("Someone else is changing the residents. Try again.")
            now_ms = _now_ms()
            register = change(self._stored().following(self.entries, now_ms), now_ms)
            contents = _REGISTER_JSON.dump_json(register, indent=1)
            for path in self.paths:
                if path.exists() and path.read_bytes() == contents:
                    continue
                if path.exists() and isinstance(_parsed(path), str):
                    set_aside(path)
                write_atomically(path, contents, mode=0o600)
        return register

    def _stored(self) -> Register:
        copies = [_parsed(path) for path in self.paths if path.exists()]
        sound = [copy for copy in copies if isinstance(copy, Register)]
        self.trouble = (
            f"{copies[0]} Restore it from a backup, or admit them again." if copies and not sound else ""
        )
        return sound[0] if sound else Register()


def _parsed(path: Path) -> Register | str:
    """Or what is wrong with it."""
    try:
        return _REGISTER_JSON.validate_json(path.read_bytes())
    except ValidationError as error:
        return f"The list of residents is damaged, or from a newer MIBES: {explain(error)[:100]}."
    except OSError as error:
        return f"The list of residents cannot be read: {error}."


def _now_ms() -> int:
    return round(time.time() * 1000)

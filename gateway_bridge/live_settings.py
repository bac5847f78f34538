"""Take up changes to the residents, the rota and the site file while the bridge runs. Never on the main loop."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateway_bridge.console.logins import Logins
from gateway_bridge.loop import Bridge
from gateway_bridge.now import Now
from gateway_bridge.outputs.notifications import Paging
from gateway_bridge.people.register import Register
from gateway_bridge.people.register_file import Change
from gateway_bridge.startup import Startup
from mibes.core.errors import MibesError
from mibes.core.files import stamp_of
from mibes.site.schema import SiteFile

# Any other change needs a restart.
TAKEN_UP: Any = {"tags": True, "alarms": True, "zones": {"__all__": {"floor"}}}
READ_AT_THE_START = {"heartbeat_url", "silent_after_s"}  # under [alarms]


class LiveSettings:
    def __init__(self, bridge: Bridge, startup: Startup, logins: Logins, paging: Paging) -> None:
        self.file = bridge.site.file  # as it was last read
        self._bridge = bridge
        self._startup = startup
        self._logins = logins
        self._paging = paging
        self._site_path = bridge.site.root / "site.toml"
        self._first_contents = _settled_parts(startup.file_as_read)
        self._stamps = {self._site_path: startup.site_stamp}
        self._site_trouble = ""
        self._restart_for: list[str] = []
        self._is_register_unsaved = bool(self.file.tags)
        self._lock = threading.RLock()
        self.reread_rota()  # a call may come before the first look

    def faults(self) -> Iterator[tuple[str, str]]:
        if self._site_trouble:
            yield (
                "self:edit",
                f"An edit to the site file cannot be used, so the earlier settings hold. {self._site_trouble}",
            )
        if trouble := self._bridge.register_file.trouble:
            yield "self:residents", trouble
        if self._restart_for:
            sections = ", ".join(self._restart_for)
            yield (
                "notice:restart",
                f"A restart of the bridge is due, to take up what has changed under: {sections}.",
            )

    def look(self) -> None:
        with self._lock:
            is_edited = self._has_changed(self._site_path)
            if is_edited:
                self._read_site()
            if self._has_changed(self._bridge.register_file.paths[0]) or is_edited:
                self.reread_residents()
        self.reread_rota()

    def save(self) -> None:
        """What the site file has brought into the register. This may wait for the disk."""
        if self._is_register_unsaved:
            self._is_register_unsaved = False
            try:
                self._bridge.register_file.change()
            except (OSError, MibesError):
                self._is_register_unsaved = True

    def change_residents(self, change: Change) -> Register:
        register = self._bridge.register_file.change(change)
        self.reread_residents()
        return register

    def reread_residents(self) -> None:
        with self._lock:
            register = self._bridge.register_file.read()
            self._bridge.call(lambda now: self._bridge.engine.use_register(register, now))

    def reread_rota(self) -> None:
        with self._lock:
            rota = self._paging.rota
            with suppress(MibesError):  # damaged logins have a fault of their own
                rota = self._logins.rota(time.time())
            self._paging.use(self.file.alarms, rota)

    def _read_site(self) -> None:
        try:
            file = self._startup.read_again()
        except MibesError as error:
            self._site_trouble = "" if "site.toml" in self._startup.files.errors else str(error)
            return
        self._site_trouble = ""
        contents = _settled_parts(file)
        self._restart_for = [name for name in contents if contents[name] != self._first_contents[name]]
        self._is_register_unsaved |= file.tags != self.file.tags
        self._bridge.register_file.entries = file.tags
        self.file = file

        def use(now: Now) -> None:
            engine = self._bridge.engine
            engine.alarms.settings = file.alarms
            engine.floors = engine.floors | {
                zone: floor for zone, floor in file.floors_by_zone.items() if zone in engine.floors
            }
            engine.alarms.needs_redraw = True

        self._bridge.call(use)

    def _has_changed(self, path: Path) -> bool:
        before = self._stamps.get(path)
        self._stamps[path] = stamp_of(path)
        return before != self._stamps[path]


def _settled_parts(file: SiteFile) -> dict[str, Any]:
    return file.model_dump(exclude=TAKEN_UP) | {"alarms": file.alarms.model_dump(include=READ_AT_THE_START)}

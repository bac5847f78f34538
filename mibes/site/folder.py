"""The site: a folder with `site.toml`, its secrets and its state."""

import re
import time
import tomllib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import ValidationError

from mibes.core.errors import MibesError, explain
from mibes.core.layout import Layout
from mibes.core.registry import load_part, task_entry, task_names
from mibes.privacy import FEWEST_NODES
from mibes.site.building import Building, read_building
from mibes.site.schema import LOOPBACK, VERSION, SiteFile
from mibes.site.topics import Topics


@dataclass(frozen=True)
class Site:
    root: Path
    file: SiteFile

    @cached_property
    def building(self) -> Building:
        return read_building(self.state, self.file, round(time.time() * 1000))

    @cached_property
    def layout(self) -> Layout:
        return self.building.layout(self.file)

    def remember_building(self) -> None:
        """So that the next change to the site file can be told from it."""
        self.building.save(self.state)

    @cached_property
    def watched(self) -> list[str]:
        """The tasks that nodes score live."""
        return [task for task in dict.fromkeys(self.file.tasks) if task_entry(task).live]

    @property
    def secrets(self) -> Path:
        return self.root / "secrets"

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def topics(self) -> Topics:
        return Topics(self.file.name)

    @property
    def console_url(self) -> str:
        console = self.file.console
        named = (not console.forwarded and self.file.bridge.host) or LOOPBACK
        host = named if console.host.is_unspecified else console.host
        return f"{'https' if console.tls else 'http'}://{host}:{console.port}"

    @property
    def fleet(self) -> tuple[str, int]:
        """Where this machine's nodes connect."""
        server = self.file.server
        if self.file.kit and server.host:
            return server.host, server.proxy_port
        return "127.0.0.1", server.port

    @property
    def always_masks(self) -> bool:
        """On one machine the server could read the stores anyway, so there a run may go on with too few nodes."""
        return bool(self.file.kit) and self.file.privacy.masks and len(self.layout.nodes) >= FEWEST_NODES

    @property
    def radio_key_path(self) -> Path:
        return self.secrets / "radio.key"

    def radio_key(self) -> bytes | None:
        """Every anchor's key is derived from this one."""
        return read_radio_key(self.radio_key_path) if self.radio_key_path.exists() else None

    @property
    def uuid_path(self) -> Path:
        return self.secrets / "radio.uuid"

    def tags_uuid(self) -> UUID | None:
        """What this site's own tags carry. If the site file names none, `mibes init` makes one."""
        try:
            return self.file.radio.uuid or UUID(self.uuid_path.read_text().strip())
        except (OSError, ValueError):
            return None

    def bluetooth_anchors(self, node: str) -> list[str]:
        """Those that are that node's own Bluetooth."""
        own = (anchor.name for anchor in self.layout.anchors if anchor.node == node)
        return [name for name in own if self.file.anchors[name].link == "bluetooth"]

    def store(self, node: str) -> Path:
        return self.state / "zones" / f"{node}.db"

    def new_run(self, task: str) -> Path:
        return self.state / "runs" / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{task}"

    def models(self, task: str) -> Path:
        return self.state / "models" / task


def read_radio_key(path: Path) -> bytes:
    digits = path.read_bytes().strip()
    if not re.fullmatch(b"[0-9a-fA-F]{64}", digits):
        raise MibesError(f"{path}: is damaged. Restore it, or delete it and configure every board again.")
    return bytes.fromhex(digits.decode())


def site_root(path: Path) -> Path:
    """A site may be named by its folder or by its file."""
    return (path.parent if path.name == "site.toml" else path).resolve()


def load_site(path: Path) -> Site:
    root = site_root(path)
    return read_site(root, root / "site.toml")


def read_site(root: Path, path: Path, *, drop_missing_tasks: bool = False) -> Site:
    """With `drop_missing_tasks`, a plug-in that is gone or broken is left out, so that the rest can run."""
    try:
        raw = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        version = raw.get("version", VERSION)
        if version != VERSION:
            raise MibesError(f"{path}: is in format {version!r}, and this MIBES reads format {VERSION}.")
        file = SiteFile.model_validate(_with_task_sections(raw))
    except FileNotFoundError:
        raise MibesError(f"{path}: not found. Make a site with `mibes init {root}`.") from None
    except ValidationError as error:
        raise MibesError(f"{path}: {explain(error)}") from None
    except (OSError, ValueError) as error:
        raise MibesError(f"{path}: {error}") from None

    for task in dict.fromkeys([*file.tasks, *file.task_sections, *(file.privacy.tasks or [])]):
        try:
            _check_task(task, file)
        except MibesError as error:
            if not drop_missing_tasks:
                raise MibesError(f"{path}: {error}") from None
            file = file.model_copy(update={"tasks": [other for other in file.tasks if other != task]})
    return Site(root, file)


def _with_task_sections(raw: dict[str, Any]) -> dict[str, Any]:
    """A table is a task's if it is named after one that is installed or listed."""
    listed = raw.get("tasks") if isinstance(raw.get("tasks"), list) else []
    names = [
        key
        for key in raw
        if key not in SiteFile.model_fields and (key in task_names() or key in (listed or []))
    ]
    others = {key: value for key, value in raw.items() if key not in names}
    return others | {"task_sections": {name: raw[name] for name in names}}


def _check_task(task: str, file: SiteFile) -> None:
    try:
        entry = task_entry(task)
    except MibesError as error:
        raise MibesError(f"tasks: {error}") from None
    section_type = load_part(task, entry.live).section_type if entry.live else None
    for node, section in file.task_sections.get(task, {}).items():
        if section_type is None:
            raise MibesError(f"{task}: there is no such setting")
        try:
            section_type.model_validate(section)
        except ValidationError as error:
            raise MibesError(f"{task}.{node}: {explain(error)}") from None

"""The site: a folder with `site.toml`, its secrets and its state."""

import re
import tomllib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from mibes.core.errors import MibesError, explain
from mibes.core.layout import Layout
from mibes.site.schema import LOOPBACK, VERSION, SiteFile
from mibes.site.topics import Topics


@dataclass(frozen=True)
class Site:
    root: Path
    file: SiteFile

    @cached_property
    def layout(self) -> Layout:
        return self.file.layout

    @property
    def watched(self) -> list[str]:
        """The tasks that nodes score live."""
        return [task for task in ("fall", "vitals") if task in self.file.tasks]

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
        return (
            (server.host, server.proxy_port) if self.file.kit and server.host else ("127.0.0.1", server.port)
        )

    def tag_name(self, tag: int) -> str:
        name = self.file.tags[tag].name if tag in self.file.tags else None
        return f"{name} (tag {tag})" if name else f"Tag {tag}"

    @property
    def radio_key_path(self) -> Path:
        return self.secrets / "radio.key"

    def radio_key(self) -> bytes | None:
        """Every anchor's key is derived from this one."""
        return read_radio_key(self.radio_key_path) if self.radio_key_path.exists() else None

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


def read_site(root: Path, path: Path) -> Site:
    from mibes.learning.lookup import TASKS

    try:
        raw = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        version = raw.get("version", VERSION)
        if version != VERSION:
            raise MibesError(f"{path}: is in format {version!r}, and this MIBES reads format {VERSION}.")
        file = SiteFile.model_validate(raw)
    except FileNotFoundError:
        raise MibesError(f"{path}: not found. Make a site with `mibes init {root}`.") from None
    except ValidationError as error:
        raise MibesError(f"{path}: {explain(error)}") from None
    except (OSError, ValueError) as error:
        raise MibesError(f"{path}: {error}") from None
    for task in file.tasks:
        if task not in TASKS:
            raise MibesError(f"{path}: tasks: there is no task {task!r}. Use any of: {', '.join(TASKS)}.")
    return Site(root, file)

"""The site: a folder with `site.toml`, its secrets and its state."""

import tomllib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from mibes.errors import MibesError, explain
from mibes.layout import Layout
from mibes.site_file import LOOPBACK, VERSION, SiteFile
from mibes.topics import Topics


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

    def radio_key(self) -> bytes | None:
        """Every anchor's key is derived from this one."""
        path = self.secrets / "radio.key"
        try:
            return bytes.fromhex(path.read_text()) if path.exists() else None
        except ValueError:
            raise MibesError(
                f"{path}: is damaged. Restore it, or delete it and configure every board again."
            ) from None

    def store(self, node: str) -> Path:
        return self.state / "zones" / f"{node}.db"

    def new_run(self, task: str) -> Path:
        return self.state / "runs" / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{task}"

    def models(self, task: str) -> Path:
        return self.state / "models" / task


def load_site(root: Path) -> Site:
    root = (root.parent if root.name == "site.toml" else root).resolve()
    path = root / "site.toml"
    try:
        raw = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if raw.get("version", VERSION) != VERSION:
            raise MibesError(
                f"{path}: is in format {raw['version']!r}, and this MIBES reads format {VERSION}."
            )
        return Site(root, SiteFile.model_validate(raw))
    except FileNotFoundError:
        raise MibesError(f"{path}: not found. Make a site with `mibes init {root}`.") from None
    except ValidationError as error:
        raise MibesError(f"{path}: {explain(error)}") from None
    except (OSError, ValueError) as error:
        raise MibesError(f"{path}: {error}") from None

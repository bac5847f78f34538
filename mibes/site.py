"""The site: a folder with `site.toml`, its secrets and its state."""

import tomllib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError, model_validator

from mibes import cells
from mibes.errors import MibesError, explain
from mibes.layout import MAX_ANCHORS, MAX_ROOMS, Anchor, Layout

VERSION = 1
LOOPBACK = IPv4Address("127.0.0.1")

Port = Annotated[int, Field(ge=1, le=65535)]
Name = Annotated[str, AfterValidator(lambda text: cells.name(text, "name"))]
# These end up in paths and MQTT topics.
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ZoneSection(Section):
    rooms: list[Name] = []


class AnchorSection(Section):
    zone: Word
    room: Name
    node: Word | None = None
    unsigned: bool = False
    address: IPv4Address | None = None


class BridgeSection(Section):
    serial: str | None = None
    baud: int = Field(115200, gt=0)
    udp_host: IPv4Address = LOOPBACK
    udp_port: Port = 4210
    gateways: list[IPv4Address] = []
    spool_mb: int = Field(2048, ge=1)


class BrokerSection(Section):
    host: str = Field("127.0.0.1", min_length=1)
    port: Port = 1883
    username: str | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None

    @model_validator(mode="after")
    def _needs_credentials_off_this_machine(self) -> Self:
        if self.host not in ("127.0.0.1", "localhost", "::1") and not (self.username and self.password):
            raise ValueError("a broker on another machine needs a username and a password")
        return self


class ServerSection(Section):
    port: Port = 18000


class SiteFile(Section):
    version: int = VERSION
    name: Word = "ward"
    simulated: bool = False
    bridge: BridgeSection = BridgeSection()
    broker: BrokerSection | None = None
    server: ServerSection = ServerSection()
    zones: dict[Word, ZoneSection] = Field(min_length=1)
    anchors: dict[Name, AnchorSection] = Field(min_length=1, max_length=MAX_ANCHORS)

    @property
    def rooms(self) -> list[str]:
        return [room for zone in self.zones.values() for room in zone.rooms]

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if len(self.rooms) > MAX_ROOMS:
            raise ValueError(f"a ward may have up to {MAX_ROOMS} rooms")
        for kind, names in (("zone", self.zones), ("anchor", self.anchors), ("room", self.rooms)):
            folded = [name.casefold() for name in names]
            if twice := [name for name in names if folded.count(name.casefold()) > 1]:
                raise ValueError(f"{kind} {twice[0]!r} is listed twice")
        for name, anchor in self.anchors.items():
            if anchor.zone not in self.zones:
                raise ValueError(
                    f"anchors.{name}: unknown zone {anchor.zone!r}; use one of {', '.join(self.zones)}"
                )
            if anchor.room not in self.rooms:
                raise ValueError(f"anchors.{name}: unknown room {anchor.room!r}; add it to a zone's rooms")
            if anchor.unsigned and anchor.address is None and not self.bridge.udp_host.is_loopback:
                raise ValueError(
                    f"anchors.{name}: an unsigned anchor needs its address once UDP leaves loopback"
                )
        if bare := set(self.zones) - {anchor.zone for anchor in self.anchors.values()}:
            raise ValueError(f"zone {min(bare)!r} has no anchor")
        return self


@dataclass(frozen=True)
class Site:
    root: Path
    file: SiteFile

    @cached_property
    def layout(self) -> Layout:
        anchors = (
            Anchor(
                name=name,
                node=f"{anchor.zone}.{anchor.node}" if anchor.node else anchor.zone,
                room=anchor.room,
            )
            for name, anchor in sorted(self.file.anchors.items())
        )
        return Layout(anchors=tuple(anchors), rooms=tuple(sorted(self.file.rooms)))

    @property
    def secrets(self) -> Path:
        return self.root / "secrets"

    @property
    def state(self) -> Path:
        return self.root / "state"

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

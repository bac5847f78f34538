"""What `site.toml` may say. docs/site.md explains each key."""

import re
from datetime import datetime
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from uuid import UUID

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

from mibes.core import cells
from mibes.core.layout import (
    MAX_ANCHORS,
    MAX_DOORS,
    MAX_NODES,
    MAX_OFFSET_DB,
    MAX_ROOMS,
    Anchor,
    Door,
    Layout,
)
from mibes.core.records import MAX_TAG
from mibes.privacy.accounting import Epsilon

VERSION = 1
LOOPBACK = IPv4Address("127.0.0.1")

Port = Annotated[int, Field(ge=1, le=65535)]
Name = Annotated[str, AfterValidator(lambda text: cells.name(text, "name"))]
# These end up in paths and MQTT topics.
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]
TaskName = Annotated[Word, AfterValidator(str.lower)]
Host = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9.-]{0,252}$")]


NO_RECEIVER = (
    'our own anchors cannot hear bought buttons, and no anchor has link = "esphome" or link = "bluetooth"'
)


def _digits(text: str, count: int, example: str) -> str:
    digits = re.sub(r"[\s:-]", "", text).lower()
    if not re.fullmatch(f"[0-9a-f]{{{count}}}", digits):
        raise ValueError(f"it must be {count} hexadecimal digits{example}")
    return digits


def _as_address(text: str) -> str:
    return bytes.fromhex(_digits(text, 12, ", such as B4:35:22:F5:3D:A4")).hex(":").upper()


def _as_key(text: str) -> str:
    return _digits(text, 32, "")


def _as_frame(text: str) -> str:
    found = re.fullmatch(r"([0-9a-fA-F-]{32,36})/(\d{1,5})/(\d{1,5})", text.strip())
    if not found:
        raise ValueError("it must be UUID/MAJOR/MINOR, as `mibes decode` gives it")
    return f"{UUID(found[1])}/{int(found[2])}/{int(found[3])}"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ZoneSection(Section):
    floor: Name = "Ward"
    rooms: list[Name] = []
    nodes: list[Word] = []  # that need no anchor, such as a hospital's ICUs


class AnchorSection(Section):
    zone: Word
    room: Name
    node: Word | None = None
    link: Literal["gateway", "bridge", "usb", "esphome", "bluetooth"] = "gateway"
    serial: str = Field("/dev/ttyUSB0", pattern=r"^/[A-Za-z0-9/_.:-]+$")  # on its node, where `link` is usb
    # Where `link` is esphome: the proxy, and its API's encryption key
    host: Host | None = None
    port: Port = 6053
    key: SecretStr | None = None
    adapter: str = Field("hci0", pattern=r"^hci[0-9]{1,2}$")  # on its node, where `link` is bluetooth
    unsigned: bool = False
    address: IPv4Address | None = None
    offset_db: float = Field(0, ge=-MAX_OFFSET_DB, le=MAX_OFFSET_DB)  # added to all that it hears
    formerly: list[Name] = []  # boards that it replaced, in the very same place
    since: datetime | None = None  # when it was moved to its place


class ButtonSection(Section):
    """A bought button. It speaks BTHome, unless it has a `pressed_frame`."""

    address: Annotated[str, AfterValidator(_as_address)]
    key: Annotated[str, AfterValidator(_as_key)] | None = Field(None, repr=False)
    pressed_frame: Annotated[str, AfterValidator(_as_frame)] | None = None  # the iBeacon that means a press
    silent_after_s: float | None = Field(None, ge=3, le=90 * 86400)  # instead of `tag_missing_after_s`

    @property
    def key_bytes(self) -> bytes | None:
        return bytes.fromhex(self.key) if self.key else None

    @property
    def kind(self) -> str:
        if self.pressed_frame:
            return "ibeacon"
        return "encrypted" if self.key else "bthome"


class TagSection(Section):
    name: Name | None = None
    at_risk: bool = False  # leaving by an exit raises an alarm


class DoorSection(Section):
    room: Name
    inside_anchor: Name
    outside_anchor: Name
    outside_room: Name | None = None
    exit: bool = False

    def named(self, name: str) -> Door:
        return Door(name=name, **self.model_dump(exclude={"exit"}))


class RadioSection(Section):
    """What `mibes device configure` writes to the boards."""

    uuid: UUID | None = None
    wifi_ssid: str | None = None
    wifi_password: SecretStr = SecretStr("")
    gateway_address: IPv4Address | None = None
    bridge_address: IPv4Address | None = None
    scan_window_ms: int = Field(50, ge=10, le=100)
    low_battery_mv: int = Field(0, ge=0, le=6000)


class AlarmsSection(Section):
    escalate_after_s: float = Field(60, gt=0, le=3600)
    escalate_faults_after_s: float = Field(300, gt=0, le=86400)
    repeat_every_s: float = Field(120, gt=0, le=3600)
    remind_after_s: float = Field(300, gt=0, le=86400)
    silent_after_s: float = Field(20, ge=3, le=3600)
    tag_missing_after_s: float = Field(80, ge=3, le=86400)
    notify: list[SecretStr] = Field([], max_length=16)
    names_in_pages: bool = False  # pages pass through outside services
    notify_when_down: list[SecretStr] | None = Field(None, max_length=16)  # the default is `notify`
    down_after_s: float = Field(30, ge=5, le=3600)
    heartbeat_url: SecretStr | None = None

    @field_validator("heartbeat_url")
    @classmethod
    def _is_a_web_address(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None:
            parts = urlsplit(url.get_secret_value())
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("it must be an address that starts with https:// or http://")
        return url


class ConsoleSection(Section):
    host: IPv4Address = LOOPBACK
    port: Port = 8080
    tls: bool = False
    names: list[Host] = Field([], max_length=16)  # further names or addresses by which phones reach it
    forwarded: bool = False  # inside a container, whose port is published only on its host's loopback

    @model_validator(mode="after")
    def _needs_tls_off_this_machine(self) -> Self:
        if not self.host.is_loopback and not self.tls and not self.forwarded:
            raise ValueError("a console on the network needs tls = true, or passwords would travel in clear")
        return self


class BridgeSection(Section):
    host: Host | None = None  # where the other machines find the bridge's broker and console
    broker_host: Host | None = None  # if the broker is not on the bridge's own machine
    broker_port: Port = 8883
    serial: str | None = None
    baud: int = Field(115200, gt=0)
    quiet_gateway: bool = False  # it sends no heartbeats, as in the paper, so a silent port is no fault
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
    port: Port = 18000  # the SuperLink itself, always on loopback
    host: Host | None = None  # where nodes on other machines find its proxy
    proxy_port: Port = 18443


class TrainingSection(Section):
    # By task: the groups that decide releases, instead of one in five
    validation: dict[Word, list[Name]] = {}


class PrivacySection(Section):
    masks: bool = True
    epsilon: Epsilon | None = None  # for each run
    budget: Epsilon | None = None  # for all runs of a task together. The default is one run's
    tasks: list[TaskName] | None = None  # that `epsilon` is for. The default is all that are about people
    group_column: str | None = (
        None  # for `table`: a node answers only if a run protects the people in this column
    )

    def epsilon_for(self, task: str) -> float | None:
        return self.epsilon if self.tasks is None or task in self.tasks else None

    @model_validator(mode="after")
    def _allows_a_run(self) -> Self:
        if self.budget and self.epsilon and self.budget < self.epsilon:
            raise ValueError("budget is for all runs together, so it cannot be less than one run's epsilon")
        return self


class SiteFile(Section):
    version: int = VERSION
    name: Word = "ward"
    simulated: bool = False
    kit: Literal["server", "bridge", "node"] | None = None  # set by `mibes provision` in each machine's copy
    # What the server's timer trains, and the nodes watch for
    tasks: list[TaskName] = ["room"]
    retention_days: float = Field(3, gt=0)
    radio: RadioSection = RadioSection()
    alarms: AlarmsSection = AlarmsSection()
    console: ConsoleSection = ConsoleSection()
    bridge: BridgeSection = BridgeSection()
    broker: BrokerSection | None = None
    server: ServerSection = ServerSection()
    training: TrainingSection = TrainingSection()
    privacy: PrivacySection = PrivacySection()
    zones: dict[Word, ZoneSection] = Field(min_length=1)
    anchors: dict[Name, AnchorSection] = Field({}, max_length=MAX_ANCHORS)
    # The tables `[TASK.NODE]`, by task and node. Each task checks its own.
    task_sections: dict[str, dict[str, dict[str, Any]]] = {}
    # A former name, and the present one. An empty one says that the room has gone.
    renamed_rooms: dict[Name, str] = {}
    doors: dict[Word, DoorSection] = Field({}, max_length=MAX_DOORS)
    tags: dict[Annotated[int, Field(ge=0, le=MAX_TAG)], TagSection] = Field({}, max_length=1000)
    buttons: dict[Annotated[int, Field(ge=0, le=MAX_TAG)], ButtonSection] = Field({}, max_length=1000)

    @property
    def receivers(self) -> dict[str, AnchorSection]:
        """The anchors that give raw adverts, and so can hear bought buttons."""
        return {
            name: anchor for name, anchor in self.anchors.items() if anchor.link in ("esphome", "bluetooth")
        }

    @property
    def rooms(self) -> list[str]:
        return [room for zone in self.zones.values() for room in zone.rooms]

    @property
    def floors_by_zone(self) -> dict[str, str]:
        """Floors whose names differ only in letter case are one."""
        spellings = cells.Spellings()
        return {name: spellings(zone.floor, "floor") for name, zone in self.zones.items()}

    @property
    def layout(self) -> Layout:
        anchors = (
            Anchor(
                name=name,
                node=f"{anchor.zone}.{anchor.node}" if anchor.node else anchor.zone,
                room=anchor.room,
                aliases=tuple(anchor.formerly),
            )
            for name, anchor in sorted(self.anchors.items())
        )
        doors = tuple(door.named(name) for name, door in sorted(self.doors.items()))
        bare = tuple(f"{name}.{node}" for name, zone in self.zones.items() for node in zone.nodes)
        return Layout(anchors=tuple(anchors), rooms=tuple(sorted(self.rooms)), doors=doors, bare_nodes=bare)

    @model_validator(mode="after")
    def _can_hear_everything(self) -> Self:
        if self.buttons and not self.receivers:
            raise ValueError(f"buttons.{min(self.buttons)} could never call: {NO_RECEIVER}")
        if len({button.address for button in self.buttons.values()}) < len(self.buttons):
            raise ValueError("two buttons have the same address")
        places = set()
        for name, anchor in self.receivers.items():
            is_proxy = anchor.link == "esphome"
            place = (anchor.host, anchor.port) if is_proxy else (anchor.zone, anchor.node, anchor.adapter)
            if is_proxy and not anchor.host:
                raise ValueError(f"anchors.{name}: a proxy needs its `host`")
            is_open = is_proxy and not (
                anchor.key or anchor.unsigned or anchor.host in ("127.0.0.1", "localhost")
            )
            if is_open and self.kit in (None, "bridge"):
                raise ValueError(f"anchors.{name}: give the `key` from the proxy's `api: encryption:`")
            if place in places:
                raise ValueError(f"anchors.{name}: another anchor is the very same receiver")
            places.add(place)
        return self

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if len(self.rooms) > MAX_ROOMS:
            raise ValueError(f"a ward may have up to {MAX_ROOMS} rooms")
        for kind, names in (
            ("zone", self.zones),
            ("anchor", [name for key, anchor in self.anchors.items() for name in (key, *anchor.formerly)]),
            ("room", self.rooms),
            ("door", self.doors),
        ):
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
            takes_plain_lines = anchor.unsigned and name not in self.receivers
            if takes_plain_lines and anchor.address is None and not self.bridge.udp_host.is_loopback:
                raise ValueError(
                    f"anchors.{name}: an unsigned anchor needs its address once UDP leaves loopback"
                )
        for old, new in self.renamed_rooms.items():
            if new and new not in self.rooms and new not in self.renamed_rooms:
                raise ValueError(f"renamed_rooms: {old!r} has become {new!r}, which no zone lists")
        for name, door in self.doors.items():
            if flaw := door.named(name).flaw(self.anchors, self.rooms):
                raise ValueError(f"doors.{name}: {flaw}")
        nodes = self.layout.nodes
        if len(nodes) > MAX_NODES or len({node.casefold() for node in nodes}) < len(nodes):
            raise ValueError(
                f"a site may have up to {MAX_NODES} nodes, whose names differ by more than letter case"
            )
        if bare := set(self.zones) - set(self.layout.zones):
            raise ValueError(f"zone {min(bare)!r} has no anchor, and no `nodes`")
        for task, sections in self.task_sections.items():
            if strangers := sections.keys() - nodes:
                raise ValueError(f"{task}: unknown node {min(strangers)!r}; use one of {', '.join(nodes)}")
        return self

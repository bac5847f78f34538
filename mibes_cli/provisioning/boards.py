"""`mibes device configure`: write a board's settings from the site file over serial, and read them back."""

import hmac
import re
import time
from collections import Counter
from contextlib import suppress
from ipaddress import IPv4Address
from typing import NamedTuple
from urllib.parse import quote, unquote

import serial

from gateway_bridge.intake.signed_reports import NAME
from mibes.core.errors import MibesError, Rejected
from mibes.site import Site
from mibes.wire import signatures as seals
from mibes.wire.framing import LineFramer

BAUD = 115200
PATIENCE_S = 10.0  # opening the port resets most boards


class Answer(NamedTuple):
    role: str
    digest: str
    settings: dict[str, str]


def settings_for(site: Site, role: str, *, tag: int | None, anchor: str | None) -> str:
    radio, site_key = site.file.radio, site.radio_key()
    given = "tag" if tag is not None else "anchor" if anchor else "gateway"
    if given != role or (tag is not None and anchor):
        needs = {"tag": "Give --tag ID", "anchor": "Give --anchor NAME"}.get(
            role, "Give neither --tag nor --anchor"
        )
        raise MibesError(f"This board runs the {role} image. {needs}.")
    uuid = site.tags_uuid()
    if site_key is None or uuid is None:
        raise MibesError(f"The site lacks its radio keys. Run `mibes init {site.root}`, which makes them.")
    settings: dict[str, object]
    if role == "tag":
        settings = {"uuid": uuid.hex, "tag": tag, "battery": radio.low_battery_mv}
    elif role == "gateway":
        settings = {"key": site_key.hex(), **_wifi(site)}
    else:
        settings = {"uuid": uuid.hex, **_anchor(site, site_key, anchor or "")}
    return "|".join(f"{key}={value}" for key, value in {"version": 1, **settings}.items())


def _anchor(site: Site, site_key: bytes, wanted: str) -> dict[str, object]:
    if (column := site.layout.column(wanted)) is None:
        raise MibesError(f"There is no anchor {wanted!r}. The site has: {', '.join(site.file.anchors)}.")
    name, radio = site.layout.anchors[column].name, site.file.radio
    anchor = site.file.anchors[name]
    if name in site.file.receivers:
        raise MibesError(f"{name} is not one of our boards, as its link is {anchor.link}.")
    for word in (name, anchor.zone):
        if not re.fullmatch(NAME, word):
            raise MibesError(f"{word!r} cannot go on a board. Use up to 24 letters, digits, - and _.")
    window_ms = (
        100 if anchor.link == "usb" else radio.scan_window_ms
    )  # with no Wi-Fi, BLE has the radio to itself
    key = seals.anchor_key(site_key, name).hex()
    settings: dict[str, object] = {"name": name, "zone": anchor.zone, "key": key, "window": window_ms}
    if anchor.link == "usb":
        return settings
    host: IPv4Address | None = getattr(radio, f"{anchor.link}_address")
    if host is None:
        raise MibesError(f"{name} reports to the {anchor.link}, so set {anchor.link}_address under [radio].")
    if anchor.link == "bridge" and site.file.bridge.udp_host.is_loopback and not host.is_loopback:
        raise MibesError(f'{name} could not reach the bridge. Set udp_host = "0.0.0.0" under [bridge].')
    return settings | _wifi(site) | {"host": host.packed.hex()}


def _wifi(site: Site) -> dict[str, object]:
    ssid, password = site.file.radio.wifi_ssid or "", site.file.radio.wifi_password.get_secret_value()
    if not 0 < len(ssid.encode()) <= 32 or len(password.encode()) > 64:
        raise MibesError("Set wifi_ssid (up to 32 bytes) and wifi_password (up to 64) under [radio].")
    return {"ssid": _encoded(ssid), "password": _encoded(password), "port": site.file.bridge.udp_port}


def _encoded(text: str) -> str:
    return re.sub("%..", lambda escape: escape[0].lower(), quote(text, safe=""))


def digest_of(text: str) -> str:
    return hmac.digest(bytes(32), text.encode(), "sha256")[:4].hex()


def read_answer(line: str) -> Answer:
    word, role, digest, pairs = [*seals.checked(line).split(",", 3), "", "", ""][:4]
    if word != "#MS1":
        raise Rejected("not_settings")
    return Answer(
        role,
        digest,
        {key: unquote(value) for key, _, value in (p.partition("=") for p in pairs.split("|") if p)},
    )


def configure(site: Site, path: str, *, tag: int | None, anchor: str | None) -> Answer:
    with serial.Serial(path, BAUD, timeout=0.1, write_timeout=PATIENCE_S, exclusive=True) as port:
        text = settings_for(site, _ask(port).role, tag=tag, anchor=anchor)
        port.write(b"\n" + seals.with_checksum(f"#MSET,{text}"))
        return _ask(port, digest_of(text))  # the board restarts, so this is read from its flash


def show(path: str) -> Answer:
    with serial.Serial(path, BAUD, timeout=0.1, write_timeout=PATIENCE_S, exclusive=True) as port:
        return _ask(port)


def _ask(port: serial.Serial, digest: str | None = None) -> Answer:
    framer, deadline_s, ask_s = LineFramer(Counter()), time.monotonic() + PATIENCE_S, 0.0
    while (now_s := time.monotonic()) < deadline_s:
        if now_s >= ask_s:
            port.write(b"\n" + seals.with_checksum("#MGET"))
            ask_s = now_s + 0.5
        for line in framer.feed(port.read(port.in_waiting or 1)):
            with suppress(Rejected):
                if digest in (None, (answer := read_answer(line)).digest):
                    return answer
    if digest:
        raise MibesError(
            f"{port.port}: the board did not keep its settings. Erase its flash, and upload again."
        )
    raise MibesError(
        f"{port.port}: no MIBES board answered. Has its image been uploaded? See docs/firmware.md."
    )

"""`mibes doctor`: check what this machine's roles need, and say how to mend it."""

import os
import shutil
import sqlite3
import ssl
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

import httpx
from cryptography import x509

from gateway_bridge.alarms.recall import has_run_before
from gateway_bridge.cli_channel import ask_bridge, bridge_trouble
from gateway_bridge.console.logins import Logins
from gateway_bridge.delivery.spool import Spool
from gateway_bridge.startup import Startup
from mibes.core.errors import MibesError
from mibes.learning.release.released_model import FILE_NAME, Model
from mibes.learning.splits import is_validation_group
from mibes.messaging.mqtt_link import BrokerLink
from mibes.privacy.keyring import load_keyring
from mibes.site import Site, load_site
from mibes.zone_store.store import ZoneStore
from mibes_cli.processes import is_listening
from mibes_cli.provisioning.certificates import ca_file, node_key
from server_app.masking import at_site

SKEW_S = 3.0  # Flower refuses a node that is 5 s ahead
RENEW_DAYS = 60
LEAST_FREE_GB = 1.0
HEARTBEAT_WAIT_S = 5.0


class Finding(NamedTuple):
    level: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


Findings = Iterator[Finding]


def examine(site: Site) -> Findings:
    for check in (
        settings,
        versions,
        disk,
        certificates,
        privacy,
        serial_ports,
        broker,
        bridge,
        server,
        labels,
        models,
    ):
        try:
            yield from check(site)
        except (MibesError, OSError, ValueError, sqlite3.Error) as error:
            yield Finding("FAIL", check.__name__.replace("_", " "), str(error))


def settings(site: Site) -> Findings:
    load_site(site.root)  # `site` itself may have come from the last good copy
    if site.file.kit not in (None, "bridge"):
        return
    logins = Logins(site)
    logins.look_for_trouble()
    troubles = [*Startup(site.root).faults().values(), logins.trouble]
    for trouble in filter(None, troubles):
        yield Finding("FAIL", "settings", trouble)
    alarms = site.file.alarms
    if not (alarms.notify or alarms.notify_when_down or alarms.heartbeat_url):
        advice = "Nobody would be told of a dead bridge. Set `notify` or `heartbeat_url` under [alarms]."
        yield Finding("note", "settings", advice)


def bridge(site: Site) -> Findings:
    """A bridge that has never run here is only noted, as the doctor is also for before a first start."""
    answer = ask_bridge(site)
    if answer is None and site.file.broker and _hears_heartbeat(site):
        yield Finding("ok", "bridge", "its heartbeat is on the broker")
    elif site.file.kit in ("node", "server"):
        yield Finding(
            "FAIL", "bridge", "Its heartbeat cannot be heard. If it is down, no call reaches anyone."
        )
    elif trouble := bridge_trouble(site, answer):
        yield Finding("FAIL" if answer or has_run_before(site) else "note", "bridge", trouble)
    else:
        yield Finding("ok", "bridge", "running")


def _hears_heartbeat(site: Site) -> bool:
    with BrokerLink(site, [site.topics.bridge_heartbeat]) as link:
        return link.receive(HEARTBEAT_WAIT_S) is not None


def versions(site: Site) -> Findings:
    wanted = dict(
        pin.split("==") for pin in metadata.requires("mibes") or [] if "==" in pin and ";" not in pin
    )
    for wheel in site.root.glob("mibes-*.whl"):
        wanted["mibes"] = wheel.name.split("-")[1]
    for name, version in wanted.items():
        if (found := metadata.version(name).partition("+")[0]) == version:
            yield Finding("ok", "versions", f"{name} {found}")
        else:
            yield Finding(
                "FAIL", "versions", f"{name} is {found}, not {version}. Install MIBES or its kit again."
            )


def disk(site: Site) -> Findings:
    free_gb = shutil.disk_usage(site.root).free / 1e9
    if not os.access(site.state if site.state.exists() else site.root, os.W_OK):
        yield Finding(
            "FAIL", "disk", f"{site.state} cannot be written. Run as its owner, or remount the disk."
        )
    elif free_gb < LEAST_FREE_GB:
        yield Finding("FAIL", "disk", f"Only {free_gb:.1f} GB is free. Make room, or lower retention_days.")
    else:
        yield Finding("ok", "disk", f"{free_gb:.0f} GB free")


def certificates(site: Site) -> Findings:
    if not ca_file(site).exists():
        yield Finding("FAIL", "certificates", "There are none. Run `mibes init` on this site.")
    now = datetime.now(UTC)
    for path in sorted(site.secrets.glob("*.crt")):
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
        days = (certificate.not_valid_after_utc - now).days
        if now < certificate.not_valid_before_utc:
            yield Finding("FAIL", "certificates", f"{path.name} is not valid yet. Set this machine's clock.")
        elif days < RENEW_DAYS:
            advice = f"{path.name} has {max(days, 0)} days left. Run `mibes provision SITE --renew`."
            yield Finding("FAIL" if days < 0 else "note", "certificates", advice)
        else:
            yield Finding("ok", "certificates", f"{path.name} has {days} days left")
    if site.secrets.exists() and site.secrets.stat().st_mode & 0o077:
        yield Finding(
            "FAIL", "certificates", f"Other users can see the keys. Run `chmod 700 {site.secrets}`."
        )


def privacy(site: Site) -> Findings:
    if site.file.kit == "bridge":
        return
    nodes = site.layout.nodes
    if unmasked_because := at_site(site, connected=len(nodes)):
        yield Finding("note", "privacy", f"The server sees each node's sums, as {unmasked_because}.")
    elif all(load_keyring(site.secrets, node, nodes) for node in nodes if node_key(site, node).exists()):
        yield Finding("ok", "privacy", "sums are masked")
    else:
        yield Finding(
            "FAIL", "privacy", "Mask keys are missing. Run `mibes init` on the site, or install its new kit."
        )


def serial_ports(site: Site) -> Findings:
    here = [
        a.name for a in site.layout.anchors if site.file.kit == "node" and node_key(site, a.node).exists()
    ]
    ports = [site.file.anchors[name].serial for name in here if site.file.anchors[name].link == "usb"]
    # Never opened, as that would reset a board that is in use.
    for port in filter(None, [site.file.bridge.serial, *ports]):
        if not Path(port).is_char_device():
            yield Finding(
                "FAIL", "serial port", f"{port} is not there. Check the cable, and look in /dev/serial/by-id."
            )
        elif not os.access(port, os.R_OK | os.W_OK):
            yield Finding(
                "FAIL", "serial port", f"{port} may not be used. Add this user to the group dialout."
            )
        else:
            yield Finding("ok", "serial port", port)
    if site.file.kit in (None, "bridge") and site.file.anchors and not site.file.bridge.serial:
        yield Finding(
            "note", "serial port", "None is set. A gateway needs `serial` under [bridge], or --serial."
        )


def broker(site: Site) -> Findings:
    if site.file.broker is None:
        yield Finding("ok", "broker", "none, so every role must run on this machine")
        return
    with BrokerLink(site, []) as link:
        deadline_s = time.monotonic() + 8
        while not link.connected and not link.complaint and time.monotonic() < deadline_s:
            time.sleep(0.05)
        if link.connected:
            yield Finding("ok", "broker", f"{site.file.broker.host} accepts this login")
        else:
            advice = "Check that it runs, and that this machine and the bridge have their latest kits."
            yield Finding("FAIL", "broker", f"{link.complaint or 'It does not answer'}. {advice}")


def server(site: Site) -> Findings:
    if site.file.kit == "bridge":
        return
    (host, port), trust = site.fleet, ssl.create_default_context(cafile=ca_file(site))
    try:
        headers = {"Content-Type": "application/protobuf"}
        answer = httpx.post(
            f"https://{host}:{port}/v1/control/list-nodes", headers=headers, verify=trust, trust_env=False
        )
    except httpx.HTTPError as error:
        advice = f"{host}:{port} does not answer as this site's server ({error}). Start it, and check its certificate."
        yield Finding("FAIL" if site.file.kit else "note", "server", advice)
        return
    yield clock(time.time() - parsedate_to_datetime(answer.headers["date"]).timestamp() - 0.5)
    local = host in ("127.0.0.1", "localhost")
    if (site.file.kit and answer.status_code != 403) or (
        not local and is_listening(site.file.server.port, host)
    ):
        advice = "Use the kit's nginx.conf, and start the SuperLink only with `mibes server`."
        yield Finding(
            "FAIL", "control API", f"It is open, so anyone there can start runs and register nodes. {advice}"
        )
    else:
        yield Finding("ok", "control API", "closed by the proxy" if site.file.kit else "on loopback only")


def clock(ahead_s: float) -> Finding:
    if abs(ahead_s) < SKEW_S:
        return Finding("ok", "clock", "agrees with the server's")
    side = "ahead of" if ahead_s > 0 else "behind"
    advice = "A node that is 5 s ahead is locked out. Run `timedatectl set-ntp true` on both."
    return Finding("FAIL", "clock", f"It is {abs(ahead_s):.0f} s {side} the server's. {advice}")


def labels(site: Site) -> Findings:
    if site.file.kit == "server" or not site.file.rooms:
        return
    if site.file.kit == "node":
        for node in (node for node in site.layout.nodes if node_key(site, node).exists()):
            with ZoneStore(site.store(node)) as store:
                windows, count = store.counts()
            advice = "" if count else ". Walk its rooms with the console's Survey page."
            yield Finding(
                "ok" if count else "note",
                "labels",
                f"{node} has {windows} windows and {count} labels{advice}",
            )
        return
    with Spool(site) as spool:
        coverage, walks = spool.coverage(), spool.walks()
    for name, zone in site.file.zones.items():
        if missing := [room for room in zone.rooms if room not in coverage]:
            yield Finding(
                "note", "labels", f"{name} has none for {', '.join(missing)}. Use the console's Survey page."
            )
        else:
            yield Finding(
                "ok", "labels", f"{name} has {sum(coverage[room][0] for room in zone.rooms) // 60} minutes"
            )
    listed = site.file.training.validation.get("room")
    if walks and not any(walk in listed if listed else is_validation_group(walk) for walk in walks):
        yield Finding(
            "note", "labels", "No walk is set aside for scoring, so no model can be released. Add more."
        )


def models(site: Site) -> Findings:
    for task in site.file.tasks:
        if not (site.models(task) / FILE_NAME).exists():
            continue
        model = Model(site.models(task))
        if misfit := model.adapt(task, site.layout):
            yield Finding("FAIL", "models", f"The {task} model cannot be used, as {misfit}. Train again.")
        elif model.notices:
            yield Finding("note", "models", f"The {task} model is out of date. {' '.join(model.notices)}")
        else:
            yield Finding("ok", "models", f"the {task} model suits the site")

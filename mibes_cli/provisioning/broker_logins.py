"""The broker's logins. Each is denied every topic but its own."""

import base64
import hashlib
import secrets
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.core.registry import working_entries
from mibes.learning.live import get_live_task
from mibes.site import Site

ITERATIONS = 101  # Mosquitto's own number. These passwords are random, so guessing gains nothing from speed


class Rights(NamedTuple):
    reads: Sequence[str]
    writes: Sequence[str]


def rights(site: Site) -> dict[str, Rights]:
    def topics(*patterns: str) -> list[str]:
        return [site.topics.of(pattern) for pattern in patterns]

    sensors = f"homeassistant/+/mibes_{site.file.name}/#"
    outputs = [*topics("alarms/#", "tags/#", "doors/#", "bridge/#"), sensors]
    tasks = [get_live_task(name) for name, entry in working_entries().items() if entry.live]
    worn = topics(*(f"{live.subject}/+" for live in tasks if live.is_worn))
    simulator = topics("simulator/#") + worn if site.file.simulated else []
    bridge_inputs = topics("nodes/#", "models/+", "runs/+", "alarms/open", "bridge/#", "server/status")
    logins = {
        "server": Rights(
            topics("bridge/heartbeat", "server/requests"), topics("models/+", "runs/+", "server/status")
        ),
        "bridge": Rights(
            [*bridge_inputs, sensors, *worn, *simulator],
            topics("zones/#", "server/requests") + outputs + simulator,
        ),
        "viewer": Rights(outputs, []),
    }
    for node in site.layout.nodes:
        reads = topics(f"zones/{node}/#", "models/+", "bridge/heartbeat")
        logins[f"node-{node}"] = Rights(reads, topics(f"nodes/{node}/#"))

    # Several tasks may share a sender.
    senders: defaultdict[str, list[str]] = defaultdict(list)
    for live in tasks:
        if live.is_worn:
            senders[live.sender] += topics(f"{live.subject}/+")
        else:
            for node in site.layout.nodes:
                senders[f"{live.sender}-{node}"] += topics(f"zones/{node}/{live.subject}")
    if taken := senders.keys() & logins.keys():
        raise MibesError(
            f"A task names its sender {min(taken)!r}, which is the login of one of the site's roles."
        )
    return logins | {login: Rights([], writes) for login, writes in senders.items()}


def password_path(site: Site, login: str) -> Path:
    return site.secrets / "broker" / login


def password(site: Site, login: str) -> str:
    path = password_path(site, login)
    if not path.exists():
        write_atomically(path, secrets.token_urlsafe(24).encode(), mode=0o600)
    return path.read_text().strip()


def password_file(site: Site) -> str:
    lines = []
    for login in rights(site):
        secret = password(site, login).encode()
        salt = hashlib.sha256(b"salt:" + secret).digest()[:12]  # not random, so that a kit stays the same
        digest = hashlib.pbkdf2_hmac("sha512", secret, salt, ITERATIONS)
        lines.append(
            f"{login}:$7${ITERATIONS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}\n"
        )
    return "".join(lines)


def access_file(site: Site) -> str:
    lines = []
    for login, (reads, writes) in rights(site).items():
        lines.append(f"user {login}")
        lines += [f"topic read {topic}" for topic in reads]
        lines += [f"topic write {topic}" for topic in writes]
        lines.append("")
    return "\n".join(lines)

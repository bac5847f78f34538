"""The broker's logins. Each is denied every topic but its own."""

import base64
import hashlib
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mibes.core.files import write_atomically
from mibes.site import Site

ITERATIONS = 101  # Mosquitto's own number. These passwords are random, so guessing gains nothing from speed


class Rights(NamedTuple):
    reads: Sequence[str]
    writes: Sequence[str]


def rights(site: Site) -> dict[str, Rights]:
    def topics(*patterns: str) -> list[str]:
        return [site.topics.of(pattern) for pattern in patterns]

    outputs = [
        *topics("alarms/#", "tags/#", "doors/#", "bridge/#"),
        f"homeassistant/+/mibes_{site.file.name}/#",
    ]
    simulator = topics("simulator/#", "motion/+") if site.file.simulated else []
    logins = {
        "server": Rights(topics("bridge/heartbeat"), topics("models/+", "runs/+")),
        "bridge": Rights(
            topics("nodes/#", "models/+", "runs/+", "motion/+", "alarms/open", "bridge/#") + simulator,
            topics("zones/#") + outputs + simulator,
        ),
        "viewer": Rights(outputs, []),
        "wearables": Rights([], topics("motion/+")),
    }
    for node in site.layout.nodes:
        reads = topics(f"zones/{node}/#", "models/+", "bridge/heartbeat")
        logins[f"node-{node}"] = Rights(reads, topics(f"nodes/{node}/#"))
        logins[f"monitor-{node}"] = Rights([], topics(f"zones/{node}/vitals"))
    return logins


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
        salt = hashlib.sha256(f"salt:{password(site, login)}".encode()).digest()[
            :12
        ]  # so that a kit stays the same
        digest = hashlib.pbkdf2_hmac("sha512", password(site, login).encode(), salt, ITERATIONS)
        lines.append(
            f"{login}:$7${ITERATIONS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}\n"
        )
    return "".join(lines)


def access_file(site: Site) -> str:
    return "\n".join(
        "".join(
            [
                f"user {login}\n",
                *(f"topic read {t}\n" for t in reads),
                *(f"topic write {t}\n" for t in writes),
            ]
        )
        for login, (reads, writes) in rights(site).items()
    )

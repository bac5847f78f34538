"""A kit is a site folder for one machine, with only that machine's secrets, and the means to run it."""

import shlex
import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w
from jinja2 import Environment, PackageLoader, StrictUndefined

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.learning.own_code import FOLDER as CODE
from mibes.messaging.notify import check_addresses
from mibes.privacy.keyring import private_name, public_name
from mibes.site import Site, load_site
from mibes.site.schema import AlarmsSection
from mibes_cli.flower.bundle import KIT_APP, bundle
from mibes_cli.provisioning import broker_logins as access
from mibes_cli.provisioning.certificates import make_missing_keys, node_key
from mibes_cli.provisioning.wheel import TORCH, TORCH_INDEX, fingerprint, requirements, software
from mibes_cli.provisioning.wheelhouse import copy_wheels

PREFIX = "/opt/mibes"
LOOPBACK = "127.0.0.1"

_templates = Environment(
    loader=PackageLoader("mibes_cli.provisioning", "templates/kit"),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


class Kit(NamedTuple):
    role: str
    secrets: Sequence[str]
    services: dict[str, str]  # each unit's name and command
    packages: Sequence[str] = ()  # Debian's
    own_service: str = ""  # that one of those starts by itself
    groups: Sequence[str] = ()  # that its user needs


def kits_of(site: Site, mibes: str) -> dict[str, Kit]:
    """By folder name, which is also the kit's login at the broker. `mibes` is the command's path."""
    nodes = site.layout.nodes
    kits = {
        "server": Kit(
            "server",
            ["superlink.crt", "superlink.key", *(f"nodes/{node}.pub" for node in nodes)],
            {"server": f"{mibes} server", "proxy": "/usr/sbin/nginx -p . -e stderr -c nginx.conf"},
            packages=["nginx-light"],
            own_service="nginx",
        ),
        "bridge": Kit(
            "bridge",
            ["broker.crt", "broker.key", "console.crt", "console.key", "radio.key", "metrics.token"],
            {"broker": "/usr/sbin/mosquitto -c mosquitto.conf", "bridge": f"{mibes} bridge"},
            packages=["mosquitto"],
            own_service="mosquitto",
        ),
    }
    for node in nodes:
        names = [anchor.name for anchor in site.layout.anchors if anchor.node == node]
        ports = [site.file.anchors[name].serial for name in names if site.file.anchors[name].link == "usb"]
        if len(ports) > 1:
            raise MibesError(f"{node} has {len(ports)} anchors on USB, and a node can relay one.")
        command = f"{mibes} node" + "".join(f" --anchor-serial {port}" for port in ports)
        secrets = [f"nodes/{node}.key", private_name(node), *map(public_name, nodes)]
        kits[f"node-{node}"] = Kit("node", secrets, {f"node-{node}": command})
        if site.bluetooth_anchors(node):
            kits[f"node-{node}"] = kits[f"node-{node}"]._replace(packages=["bluez"], groups=["bluetooth"])
    return kits


def provision(site: Site, out: Path, *, renew: bool = False, wheels: Path | None = None) -> list[Path]:
    """Keys that exist are kept, and so is whatever a kit has stored by running where it is."""
    if site.file.kit:
        raise MibesError(f"{site.root}: is a kit. Provision the site that it came from.")
    check_addresses(site.file.alarms)
    make_missing_keys(site, renew=renew)
    site.remember_building()
    if wheels and not any(wheels.glob("torch-*.whl")):
        raise MibesError(f"{wheels}: has no wheel of torch. Fill it with `mibes wheels {wheels}`.")
    shared = software(site)
    folder = f"{PREFIX}/software/{fingerprint(site, shared)}"
    kits = kits_of(site, f"{folder}/bin/mibes")
    app = bundle()
    for name, kit in kits.items():
        texts = _configuration(site, name, kit, folder, requirements(site, shared))
        contents = shared | {path: text.encode() for path, text in texts.items()}
        contents |= {
            f"secrets/{path}": (site.secrets / path).read_bytes() for path in ("ca.crt", *kit.secrets)
        }
        if kit.role != "bridge":
            contents[KIT_APP] = app
            contents |= {f"{CODE}/{path.name}": path.read_bytes() for path in (site.root / CODE).glob("*.py")}
        logins = site.secrets / "logins.json"
        if kit.role == "bridge" and logins.exists() and not (out / name / "secrets/logins.json").exists():
            contents["secrets/logins.json"] = logins.read_bytes()
        _write(out / name, contents)
        if wheels:
            copy_wheels(wheels, out / name)
    return [out / name for name in kits]


def _configuration(site: Site, name: str, kit: Kit, folder: str, wanted: list[str]) -> dict[str, str]:
    """`folder` is where the software goes, and `wanted` is what pip puts there."""

    def filled(template: str, **values: object) -> str:
        return _templates.get_template(template).render(
            site=site.file, name=name, kit=kit, prefix=PREFIX, **values
        )

    units = [f"mibes-{unit}.service" for unit in kit.services]
    script = filled(
        "install.sh",
        software=folder,
        units=[*units, "mibes-train.timer"] if kit.role == "server" else units,
        packages=["python3-venv", *kit.packages],
        requirements=map(shlex.quote, wanted),
        torch=TORCH,
        torch_index=TORCH_INDEX,
    )
    texts = {"site.toml": _site_file(site, name, kit.role), "install.sh": script}
    for unit, command in kit.services.items():
        texts[f"systemd/mibes-{unit}.service"] = filled("service", unit=unit, commands=[command], once=False)
    if kit.role == "server":
        texts["nginx.conf"] = filled("nginx.conf", listen="" if site.file.server.host else f"{LOOPBACK}:")
        commands = [f"{folder}/bin/mibes train {task} --site ." for task in site.file.tasks]
        texts["systemd/mibes-train.service"] = filled("service", unit="train", commands=commands, once=True)
        texts["systemd/mibes-train.timer"] = filled("timer")
    if kit.role == "bridge":
        texts["mosquitto.conf"] = filled(
            "mosquitto.conf", listen="" if site.file.bridge.host else f" {LOOPBACK}"
        )
        texts |= {
            "secrets/broker.passwords": access.password_file(site),
            "broker.acl": access.access_file(site),
        }
    return texts


def _site_file(site: Site, name: str, role: str) -> str:
    """Only the bridge's copy has residents' names, and none has the Wi-Fi password."""
    shared = {
        "version",
        "name",
        "simulated",
        "retention_days",
        "tasks",
        "server",
        "zones",
        "anchors",
        "doors",
        "training",
        "privacy",
    }
    keep = shared | ({"bridge", "console", "tags", "buttons"} if role == "bridge" else set())
    file: dict[str, Any] = site.file.model_dump(mode="json", include=keep, exclude_none=True) | {"kit": role}
    if role == "node":
        file |= site.file.task_sections
    _add_history(file, site)
    _add_radio(file, site, role)
    file["server"].setdefault("host", LOOPBACK)
    file["broker"] = {
        "host": site.file.bridge.broker_host or (role != "bridge" and site.file.bridge.host) or LOOPBACK,
        "port": site.file.bridge.broker_port,
        "username": name,
        "password": access.password(site, name),
        "ca_file": "secrets/ca.crt",
    }
    file["alarms"] = _alarms_section(site.file.alarms, role)
    if role == "bridge" and not site.file.console.forwarded:
        file["console"] |= {"tls": True} | ({"host": "0.0.0.0"} if site.file.bridge.host else {})
    return (
        "# Written by `mibes provision`. Change the site that it came from, not this copy.\n"
        + tomli_w.dumps(file)
    )


def _add_history(file: dict[str, Any], site: Site) -> None:
    """A machine that is given its kit late, or for the first time, still learns what has changed and when."""
    file["renamed_rooms"] = site.building.renamed
    for name, since_ms in site.building.since_ms.items():
        file["anchors"][name]["since"] = datetime.fromtimestamp(since_ms / 1000, UTC)


def _add_radio(file: dict[str, Any], site: Site, role: str) -> None:
    """Only the bridge connects to the proxies, and picks the site's own tags out of what they hear."""
    for name, anchor in site.file.anchors.items():
        file["anchors"][name].pop("key", None)
        if role == "bridge" and anchor.key:
            file["anchors"][name]["key"] = anchor.key.get_secret_value()
    if role == "bridge":
        file["radio"] = {"uuid": str(site.tags_uuid())}


def _alarms_section(alarms: AlarmsSection, role: str) -> dict[str, Any]:
    if role == "bridge":
        section = alarms.model_dump(exclude={"notify_when_down"}, exclude_none=True)
        section["notify"] = [url.get_secret_value() for url in alarms.notify]
        if alarms.heartbeat_url:
            section["heartbeat_url"] = alarms.heartbeat_url.get_secret_value()
        return section
    when_down = alarms.notify_when_down
    if when_down is None:
        # Whoever holds a `notify` address may be able to read its pages, and the server may be outside the ward.
        when_down = alarms.notify if role == "node" else []
    return {
        "down_after_s": alarms.down_after_s,
        "notify_when_down": [url.get_secret_value() for url in when_down],
    }


def _write(folder: Path, contents: dict[str, bytes]) -> None:
    for inner in (folder, folder / "secrets", folder / "state"):
        inner.mkdir(parents=True, exist_ok=True)
        inner.chmod(0o700)
    for stale in ("systemd", "wheels", CODE, "secrets/nodes", "secrets/masks"):
        shutil.rmtree(folder / stale, ignore_errors=True)
    for wheel in folder.glob("*.whl"):
        wheel.unlink()
    for path, data in contents.items():
        write_atomically(folder / path, data, mode=0o700 if path.endswith(".sh") else 0o600)


def revoke(site: Site, name: str) -> None:
    """Forget a node's keys and its password, so that provisioning makes new ones."""
    node = next((node for node in site.layout.nodes if node.casefold() == name.casefold()), None)
    if node is None:
        raise MibesError(f"There is no node {name!r}. The site has: {', '.join(site.layout.nodes)}.")
    for path in (
        node_key(site, node),
        node_key(site, node).with_suffix(".pub"),
        site.secrets / public_name(node),
        access.password_path(site, f"node-{node}"),
    ):
        path.unlink(missing_ok=True)


def add_zone(site: Site, zone: str, rooms: Sequence[str], anchor: str | None) -> Site:
    """Appended as text, so that the file keeps its comments."""
    if not rooms:
        raise MibesError("A new zone needs at least one --room. Its anchor goes in the first.")
    path, name = site.root / "site.toml", anchor or f"ANCHOR_{zone.removeprefix('Zone_')}"
    before = path.read_bytes()
    addition = tomli_w.dumps(
        {"zones": {zone: {"rooms": list(rooms)}}, "anchors": {name: {"zone": zone, "room": rooms[0]}}}
    )
    write_atomically(path, before + f"\n{addition}".encode(), mode=0o600)
    try:
        return load_site(site.root)
    except MibesError:
        write_atomically(path, before, mode=0o600)
        raise

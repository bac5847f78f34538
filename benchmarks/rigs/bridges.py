"""A real bridge for a home of 12 anchors in 4 zones: from this checkout, or from the last release in its history."""

import os
import socket
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import tomli_w

from mibes.site import Site, load_site
from mibes_cli.processes import Children, free_port, is_listening
from mibes_cli.provisioning.new_site import init_site
from mibes_lab.replay.ports import PseudoPort
from rigs.common import mibes_command, released_code

ANCHORS = {f"ANCHOR_{number:02}": f"Zone_{'ABCD'[number // 3]}" for number in range(12)}  # with their zones


class RunningBridge(NamedTuple):
    site: Site
    port: PseudoPort
    pid: int
    password: str  # of the login `staff`


@contextmanager
def running_bridge(
    *, released: bool, settings: Mapping[str, object] = {}, env: Mapping[str, str] = {}
) -> Iterator[RunningBridge]:
    with tempfile.TemporaryDirectory() as name, PseudoPort() as port:
        folder = Path(name)
        site = init_site(folder / "site", tomli_w.dumps({**_home(), **settings}))
        command = mibes_command(released_code(folder / "code") if released else None)
        # Each version makes its own login, as a release cannot read those of a later one.
        (site.secrets / "logins.json").unlink(missing_ok=True)
        said = subprocess.check_output([*command, "logins", "set", "staff", "--site", site.root], text=True)
        with (folder / "log").open("wb") as log:
            options = ["--site", site.root, "--serial", port.path]
            bridge = subprocess.Popen([*command, "bridge", *options], stderr=log, env=os.environ | dict(env))
        try:
            Children().wait_until(lambda: is_listening(site.file.console.port), "the bridge to start")
            port.wait_for_reader()
            yield RunningBridge(site, port, bridge.pid, said.split()[-1])
        finally:
            bridge.kill()
            bridge.wait()


def free_ports() -> dict[str, dict[str, int]]:
    return {"bridge": {"udp_port": free_port(socket.SOCK_DGRAM)}, "console": {"port": free_port()}}


def bench_site(root: Path, **changes: object) -> Site:
    """The site that `mibes init` writes, on ports that no real bridge is using."""
    path = init_site(root).root / "site.toml"
    settings = tomllib.loads(path.read_text()) | changes
    for section, ports in free_ports().items():
        settings[section] |= ports
    path.write_text(tomli_w.dumps(settings))
    return load_site(root)


def _home() -> dict[str, object]:
    rooms = {anchor: f"Room {number}" for number, anchor in enumerate(ANCHORS, start=1)}
    return {
        **free_ports(),
        "zones": {
            zone: {"rooms": [rooms[anchor] for anchor in ANCHORS if ANCHORS[anchor] == zone]}
            for zone in ANCHORS.values()
        },
        "anchors": {anchor: {"zone": zone, "room": rooms[anchor]} for anchor, zone in ANCHORS.items()},
    }

"""A whole ward's real processes on this machine, fed a recording through a pseudo-terminal."""

import shutil
import socket
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from gateway_bridge.cli_channel import bridge_status
from mibes.core.errors import MibesError
from mibes.core.walks import Recording
from mibes.site import Site
from mibes.tasks.radio.simulation.floor import Floor
from mibes_cli.demo.example_home import zone_floors
from mibes_cli.demo.preload import feed_history
from mibes_cli.processes import Child, Children, free_port, is_listening, stop
from mibes_cli.provisioning.new_site import init_site
from mibes_lab.replay.ports import PseudoPort

MARK = "# Written by `mibes demo`, which replaces this site each time it runs.\n"


class LocalWard(NamedTuple):
    site: Site
    port: PseudoPort
    children: Children


@contextmanager
def local_ward(
    recording: Recording, out: Path, more: Mapping[str, Any] = {}, building: Floor | None = None
) -> Iterator[LocalWard]:
    """By the time this yields, the zones hold the recording and its labels, and the SuperLink listens.

    `more` is added to the site file. A simulated `building` gives the zones their floors and rooms.
    """
    site = _new_site(out / "site", recording, more, building)
    with PseudoPort() as port, Children() as children:
        for role, *options in (("bridge", "--serial", port.path), ("server",), ("node",)):
            log = site.root / "logs" / f"{role}.log"
            children.append(Child("mibes", role, "--site", site.root, *options, log=log))
        children.wait_until(
            lambda: bridge_status(site).get("ports", {}).get(port.path), "the bridge to open its port"
        )
        feed_history(site, recording, port.send, children)
        children.wait_until(lambda: is_listening(site.file.server.port), "the SuperLink to start")
        try:
            yield LocalWard(site, port, children)
        finally:
            # The nodes go first and sign off, or the SuperLink would refuse them for a minute at the next start.
            stop(children[-1])


def _new_site(root: Path, recording: Recording, more: Mapping[str, Any], building: Floor | None) -> Site:
    if root.exists():
        if not (root / "site.toml").is_file() or not (root / "site.toml").read_text().startswith(MARK):
            raise MibesError(
                f"{root}: is not an earlier demo's site, so it was left alone. Use another --out."
            )
        shutil.rmtree(root)
    layout = recording.layout
    zones = (
        {name: room.zone for name, room in building.rooms.items()} if building else _zones_of_rooms(recording)
    )
    floors = zone_floors(building) if building else {}
    file = {
        "version": 1,
        "name": "demo",
        "simulated": recording.simulated,
        "bridge": {"udp_port": free_port(socket.SOCK_DGRAM)},
        "server": {"port": free_port()},
        "console": {"port": free_port()},
        "training": {"validation": {"room": [recording.walks[-1].name]}},
        "zones": {
            zone: {
                "floor": floors.get(zone, "Ward"),
                "rooms": [room for room in zones if zones[room] == zone],
            }
            for zone in layout.zones
        },
        "anchors": {anchor.name: {"zone": anchor.node, "room": anchor.room} for anchor in layout.anchors},
    }
    return init_site(root, MARK + tomli_w.dumps({**file, **more}))


def _zones_of_rooms(recording: Recording) -> dict[str, str]:
    """A room with no anchor goes to the zone that most often hears it best."""
    heard = Counter(
        (label.room, window.zone)
        for walk in recording.walks
        for label in walk.labels
        for window in walk.windows
        if label.start_ms < window.time_ms <= label.end_ms
    )
    zones = dict.fromkeys(recording.layout.rooms, recording.layout.zones[0])
    zones.update(pair for pair, _ in reversed(heard.most_common()))
    return zones | {anchor.room: anchor.node for anchor in recording.layout.anchors if anchor.room}

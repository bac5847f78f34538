"""`mibes demo`: a whole ward and a real Flower federation on this machine."""

import json
import shutil
import socket
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from gateway_bridge.bridge import status_path
from gateway_bridge.labels import import_labels
from mibes import tracks
from mibes.errors import MibesError
from mibes.plan import Plan
from mibes.recording import Recording, read_recording
from mibes.runs import Run
from mibes.site import Site
from mibes.tasks import make_settings
from mibes_cli.display import RoundPrinter, say, show_result
from mibes_cli.live import train_live
from mibes_cli.new_site import init_site
from mibes_cli.processes import Child, Children, free_port, is_listening
from mibes_lab.replay import PseudoPort, play
from mibes_lab.simulate import as_recording, simulate_walks
from mibes_lab.train import baselines, score_release

MARK = "# Written by `mibes demo`, which replaces this site each time it runs.\n"


def run_demo(folder: Path | None, out: Path, changes: Mapping[str, Any], *, stay: bool) -> None:
    settings = make_settings("room", changes)
    recording = read_recording([folder]) if folder else as_recording(simulate_walks(settings.seed))
    dataset = tracks.as_dataset(recording)
    if len(dataset.groups) < 2:
        raise MibesError(
            f"{folder}: has one labelled walk. The demo needs another, to hold back for testing."
        )
    plan = Plan("room", recording.layout, settings, hold_out=(dataset.groups[-1],))
    site = _new_site(out / "site", recording)
    kind = "simulated" if recording.simulated else "recorded"
    say(f"{len(recording.walks)} {kind} walks, with the zones {', '.join(site.layout.zones)}.")

    with PseudoPort() as port, Children() as children:
        for role, *options in (("bridge", "--serial", port.path), ("server",), ("node",)):
            children.append(
                Child("mibes", role, "--site", site.root, *options, log=out / "logs" / f"{role}.log")
            )
        _feed(site, recording, port, children)
        say(f"Starting a Flower run, with {dataset.groups[-1]} held back. The logs are in {out / 'logs'}.")
        printer = RoundPrinter()

        def on_poll(run: Run | None) -> None:
            children.check()
            printer("", run)

        with baselines(dataset, plan) as finish:
            children.wait_until(lambda: is_listening(site.file.server.port), "the SuperLink to start")
            run = train_live(site, "room", out, changes, plan.hold_out or (), on_poll)
            result = score_release(dataset, out, run, finish())
        result.write(out)
        show_result(result, out)
        if stay:
            say(f"The ward is still running, for `mibes train room --site {site.root}`. Ctrl-C stops it.")
            children.wait_for_ctrl_c()


def _new_site(root: Path, recording: Recording) -> Site:
    if root.exists():
        if not (root / "site.toml").is_file() or not (root / "site.toml").read_text().startswith(MARK):
            raise MibesError(
                f"{root}: is not an earlier demo's site, so it was left alone. Use another --out."
            )
        shutil.rmtree(root)
    layout, zones = recording.layout, _zones_of_rooms(recording)
    file = {
        "version": 1,
        "name": "demo",
        "simulated": recording.simulated,
        "bridge": {"udp_port": free_port(socket.SOCK_DGRAM)},
        "server": {"port": free_port()},
        "zones": {
            zone: {"rooms": [room for room in layout.rooms if zones[room] == zone]} for zone in layout.zones
        },
        "anchors": {anchor.name: {"zone": anchor.node, "room": anchor.room} for anchor in layout.anchors},
    }
    return init_site(root, MARK + tomli_w.dumps(file))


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


def _feed(site: Site, recording: Recording, port: PseudoPort, children: Children) -> None:
    """Replay the walks as if they had just ended, and wait until the zones have stored them."""
    walks = recording.timeline(round(time.time() * 1000) - recording.timeline(0)[-1].windows[-1].time_ms)
    windows = [window for walk in walks for window in walk.windows]
    say(f"Replaying {len(windows):,} rows through {port.path} into the bridge.")
    children.wait_until(lambda: _status(site).get("ports", {}).get(port.path), "the bridge to open its port")
    play(windows, port.send, speed=0)

    def stored() -> bool:
        status = _status(site)
        return bool(
            status["windows"] >= len(windows) and not status["pending"] and not status.get("spooled", True)
        )

    children.wait_until(stored, "the zones to store the rows")
    import_labels(site, [label for walk in walks for label in walk.labels])


def _status(site: Site) -> dict[str, Any]:
    return json.loads(status_path(site).read_bytes()) if status_path(site).exists() else {}

"""`mibes node`: a zone's intake and its SuperNode."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import tomli_w

from client_app.node.advert_relay import run_advert_relay
from client_app.node.anchor_relay import run_relay
from client_app.node.deliveries import NodeIntake
from client_app.node.live_scoring import run_watch
from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.site import Site
from mibes_cli.bridge_watch import watch_bridge
from mibes_cli.flower.children import ENVIRONMENT, NICENESS, PORT_FILE, announced_port, wait_while_running
from mibes_cli.processes import Child, Children, free_port, is_listening, run_together
from mibes_cli.provisioning.certificates import ca_file, node_key

log = logging.getLogger(__name__)

# One thread trains, so thread pools and their heaps would only take a Pi's memory.
LEAN = {"MALLOC_ARENA_MAX": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
RETRY_S = 3.0
FULL_DISK_RETRY_S = 30.0
PI_NICENESS = 15  # there, relaying alarms comes well before training


def nodes_here(site: Site, names: Sequence[str]) -> list[str]:
    """The nodes named, or else every node whose key is on this machine."""
    known = {node.casefold(): node for node in site.layout.nodes}
    for name in names:
        if name.casefold() not in known:
            raise MibesError(f"There is no node {name!r}. The site has: {', '.join(known.values())}.")
    chosen = [known[name.casefold()] for name in names]
    keyless = [node for node in chosen or known.values() if not node_key(site, node).exists()]
    if keyless and (chosen or len(keyless) == len(known)):
        raise MibesError(f"{node_key(site, keyless[0])}: not found. Run `mibes init {site.root}` to make it.")
    return chosen or [node for node in known.values() if node not in keyless]


def run_nodes(site: Site, nodes: Sequence[str], anchor_serial: str | None, stopping: threading.Event) -> None:
    for node in nodes:
        with suppress(OSError):
            (_home(site, node) / PORT_FILE).unlink()  # left by a power cut
    jobs = [
        partial(watch_bridge, site, f"Node {nodes[0]}", stopping),
        partial(run_executor, site, nodes, stopping),
    ]
    for node in nodes:
        intake = NodeIntake(site, node)
        jobs.append(partial(intake.store_deliveries, stopping))
        jobs.append(partial(intake.send_heartbeats, stopping))
        jobs.append(partial(run_supernode, site, node, stopping))
    if site.watched:
        jobs += [partial(run_watch, site, node, stopping) for node in nodes]
    for node in nodes:
        jobs += [
            partial(run_advert_relay, site, node, stopping, anchor=name)
            for name in site.bluetooth_anchors(node)
        ]
    if anchor_serial:
        jobs.append(partial(run_relay, site, nodes[0], stopping, path=anchor_serial))
    run_together(jobs, stopping)


def run_executor(site: Site, nodes: Sequence[str], stopping: threading.Event) -> None:
    homes = [_home(site, node) for node in nodes]
    while not stopping.is_set():
        _run_child(site, stopping, "mibes_cli.flower.node_executor:main", site.root, *homes, env={})
        if not stopping.wait(RETRY_S):
            log.warning("The process that runs the ClientApp ended. Starting it again.")


def run_supernode(site: Site, node: str, stopping: threading.Event) -> None:
    """Start it again whenever it ends: after a hard kill it is refused until its old heartbeat expires."""
    host, port = site.fleet
    log.info("%s is looking for the server at %s:%d.", node, host, port)
    while not stopping.is_set():
        if not is_listening(port, host):
            stopping.wait(0.5)
            continue
        try:
            _run_supernode_once(site, node, stopping)
        except OSError as error:  # the node's other jobs must go on, and say that its disk is full
            log.warning("%s cannot train: %s.", node, error)
            stopping.wait(FULL_DISK_RETRY_S)
        if not stopping.wait(RETRY_S):
            log.warning("The SuperNode of %s ended. Starting it again.", node)


def _run_supernode_once(site: Site, node: str, stopping: threading.Event) -> None:
    home = _home(site, node)
    host, port = site.fleet
    own_port = free_port()
    write_atomically(home / "node.toml", tomli_w.dumps({"store": str(site.store(node))}).encode())
    arguments = (
        *("--superlink", f"{host}:{port}", "--root-certificates", ca_file(site)),
        *("--auth-supernode-private-key", node_key(site, node)),
        *("--node-config", home / "node.toml"),
        *("--host", "127.0.0.1", "--port", own_port, "--isolation", "process"),
    )
    with announced_port(home, own_port):
        _run_child(
            site, stopping, "mibes_cli.flower.eager_supernode:main", *arguments, env={"FLWR_HOME": str(home)}
        )


def _run_child(
    site: Site, stopping: threading.Event, script: str, *arguments: object, env: dict[str, str]
) -> None:
    with Children([Child(script, *arguments, env=LEAN | ENVIRONMENT | env)]) as children:
        children[0].give_way(PI_NICENESS if site.file.kit else NICENESS)
        wait_while_running(children, stopping)


def _home(site: Site, node: str) -> Path:
    return site.state / "flower-nodes" / node

"""`mibes server`: the SuperLink, with the site's nodes registered."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from mibes.core.errors import MibesError
from mibes.learning.release.model_sync import publish_models
from mibes.site import Site
from mibes_cli.bridge_watch import watch_bridge
from mibes_cli.flower.children import ENVIRONMENT, NICENESS, announced_port, wait_while_running
from mibes_cli.flower.console_requests import ConsoleRequests
from mibes_cli.flower.control_api import Control
from mibes_cli.processes import Child, Children, is_listening, run_together
from mibes_cli.provisioning.certificates import ca_file, make_missing_keys
from mibes_cli.provisioning.new_site import flower_home

log = logging.getLogger(__name__)


def run_server(site: Site, stopping: threading.Event) -> None:
    jobs: list[Callable[[], None]] = [
        partial(run_superlink, site, stopping),
        partial(watch_bridge, site, "The server", stopping),
        ConsoleRequests(site, stopping).serve,
    ]
    if site.file.broker:
        jobs.append(partial(publish_models, site, stopping))
    run_together(jobs, stopping)


def run_superlink(site: Site, stopping: threading.Event) -> None:
    """The SuperLink stays on loopback: whoever reaches its port can run code on every node."""
    port = site.file.server.port
    if is_listening(port):
        raise MibesError(
            f"Port {port} is in use. Stop the other server, or change [server] port in site.toml."
        )
    if not site.file.kit:
        make_missing_keys(site)
    site.remember_building()
    while not stopping.is_set():
        with Children() as children, announced_port(flower_home(site), port):
            children += [_superlink(site), _executor(site)]
            children.wait_until(lambda: stopping.is_set() or is_listening(port), "the SuperLink to start")
            for child in children:
                child.give_way(NICENESS)
            if not stopping.is_set():
                with Control(site) as control:
                    control.register_nodes()
                log.info(
                    "The SuperLink is on 127.0.0.1:%d, and admits %s.", port, ", ".join(site.layout.nodes)
                )
            wait_while_running(children, stopping)
        if not stopping.wait(2):
            log.warning("The SuperLink ended. Starting it again.")


def _superlink(site: Site) -> Child:
    home = flower_home(site)
    return Child(
        "flower-superlink",
        *("--host", "127.0.0.1", "--port", site.file.server.port, "--database", home / "superlink.db"),
        *("--ssl-ca-certfile", ca_file(site), "--ssl-certfile", site.secrets / "superlink.crt"),
        *("--ssl-keyfile", site.secrets / "superlink.key"),
        *("--enable-supernode-auth", "--disable-runtime-dependency-installation"),
        *("--isolation", "process"),
        env={"FLWR_HOME": str(home)},
    )


def _executor(site: Site) -> Child:
    return Child("mibes_cli.flower.server_executor:main", flower_home(site), ca_file(site), env=ENVIRONMENT)

"""What Flower's processes have in common when MIBES starts them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mibes.core.files import write_atomically
from mibes_cli.processes import Children

BUNDLED = ("client_app", "mibes", "server_app", "strategies")  # the packages of the Flower app
NICENESS = 5  # the bridge and a browser may be on the same machine
PORT_FILE = "runtime-port"
# Flower's traffic stays inside the site, whatever proxy the machine uses for the web.
NO_PROXY = {"no_proxy": "*", "NO_PROXY": "*"}
# A process that gives itself Flower's name would otherwise write over its environment, as `ps` shows that.
ENVIRONMENT = NO_PROXY | {"SPT_NOENV": "1"}


@contextmanager
def announced_port(home: Path, port: int) -> Iterator[None]:
    """Tell the executor where to ask for tasks. Afterwards, any program might take that port."""
    write_atomically(home / PORT_FILE, str(port).encode())
    try:
        yield
    finally:
        (home / PORT_FILE).unlink(missing_ok=True)


def wait_while_running(children: Children, stopping: threading.Event) -> None:
    while all(child.running for child in children) and not stopping.wait(0.2):
        pass

"""Stand in for Flower's SuperExec, and fork each task from a process that has imported torch already.

Flower's own starts a new interpreter for every message, which then spends seconds on imports. One of these serves
a SuperLink, or all the SuperNodes of a machine. Each of those has a folder, in which a file gives its port.
"""

import gc
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import httpx
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.constant import TASK_TYPE_TO_APPIO_API_ADDRESS_ARG, TASK_TYPE_TO_COMMAND, TaskType
from flwr.supercore.runtime import RuntimeHttpClient
from setproctitle import setproctitle

from mibes.core.pacing import Patience
from mibes_cli.flower.children import BUNDLED, PORT_FILE

LONGEST_POLL_S = 1.0
LIBRARIES = ("numpy", "pydantic", "safetensors.numpy", "torch", "torch._dynamo")


class Role(NamedTuple):
    task_type: TaskType
    command: str  # `module:function`
    libraries: tuple[str, ...]


NODE = Role(TaskType.CLIENT_APP, "flwr.supernode.cli:flwr_clientapp", LIBRARIES)
SERVER = Role(
    TaskType.SERVER_APP, "flwr.superlink.cli:flwr_serverapp", (*LIBRARIES, "onnxscript", "scipy.linalg")
)


class Runtime:
    """The Runtime API of one SuperLink or SuperNode."""

    def __init__(self, role: Role, home: Path, ca_file: Path | None) -> None:
        self._role = role
        self._home = home
        self._ca_file = ca_file
        self._address = ""
        self._client: RuntimeHttpClient | None = None

    def next_token(self) -> str | None:
        """Of a task that waits to be run."""
        with suppress(OSError, httpx.HTTPError):
            answer = self._connected().AcquireTask(
                AcquireTaskRequest(supported_task_types=[self._role.task_type])
            )
            return answer.token or None
        return None

    def run_task(self, token: str, command: Callable[[], None]) -> None:
        """In the forked process."""
        task_type = self._role.task_type
        trust = ["--root-certificates", str(self._ca_file)] if self._ca_file else ["--insecure"]
        sys.argv = [
            TASK_TYPE_TO_COMMAND[task_type],
            *(TASK_TYPE_TO_APPIO_API_ADDRESS_ARG[task_type], self._address),
            *("--token", token, "--parent-pid", str(os.getppid()), *trust),
        ]
        setproctitle(f"{sys.argv[0]} {self._home}")
        os.environ["FLWR_HOME"] = str(self._home)
        # The bundle's own copy of MIBES must be the one that runs.
        for name in [name for name in sys.modules if name.partition(".")[0] in BUNDLED]:
            del sys.modules[name]
        command()

    def _connected(self) -> RuntimeHttpClient:
        address = f"127.0.0.1:{(self._home / PORT_FILE).read_text()}"
        if self._client is None or address != self._address:
            if self._client:
                self._client.close()
            trusted = self._ca_file.read_bytes() if self._ca_file else None
            self._client = RuntimeHttpClient.from_server_address(address, trusted is None, trusted, [])
            self._address = address
        return self._client


def serve(role: Role, runtimes: list[Runtime]) -> None:
    gc.disable()
    command = resolve_name(role.command)
    for library in role.libraries:
        import_module(library)
    gc.freeze()  # a sweep would touch every object, and so give each task its own copy of them
    gc.enable()

    forking = multiprocessing.get_context("fork")
    patience = Patience(LONGEST_POLL_S)
    while True:
        for runtime in runtimes:
            if token := runtime.next_token():
                forking.Process(target=runtime.run_task, args=(token, command)).start()
        if multiprocessing.active_children() and role is NODE:  # the next message follows soon after
            patience.reset()
        time.sleep(patience.pause_s)


def serve_nodes() -> None:
    """The arguments are the SuperNodes' folders."""
    serve(NODE, [Runtime(NODE, Path(home), None) for home in sys.argv[1:]])


def serve_kit() -> None:
    """As `serve_nodes`, but for approved apps only. The kit's folder comes first."""
    from mibes_cli.flower.app_gate import admit_only
    from mibes_cli.flower.approvals import Approvals

    admit_only(Approvals(Path(sys.argv.pop(1))))
    serve_nodes()


def serve_server() -> None:
    """The arguments are the SuperLink's folder, and the certificate of the site's authority."""
    serve(SERVER, [Runtime(SERVER, Path(sys.argv[1]), Path(sys.argv[2]))])

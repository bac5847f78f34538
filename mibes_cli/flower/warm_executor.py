"""Stand in for Flower's SuperExec, and fork each task from a process that has imported torch already.

Flower's own starts a new interpreter for every message, which then spends seconds on imports. One of these serves
a SuperLink, or all the SuperNodes of a machine. Each of those has a folder, in which a file gives its port.
"""

import gc
import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import httpx
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.constant import TASK_TYPE_TO_COMMAND, TaskType
from flwr.supercore.runtime import RuntimeHttpClient
from setproctitle import setproctitle

from mibes.core.pacing import Patience
from mibes_cli.flower.children import PORT_FILE
from mibes_cli.flower.eager_pulls import wait_less_for_contents

LONGEST_POLL_S = 1.0

RunTask = Callable[[str, str], None]  # takes the Runtime API's address, and the task's token


class Runtime:
    """The Runtime API of one SuperLink or SuperNode."""

    def __init__(self, task_type: TaskType, home: Path, ca_file: Path | None = None) -> None:
        self.task_type = task_type
        self._home = home
        self._ca_file = ca_file
        self._address = ""
        self._client: RuntimeHttpClient | None = None

    def next_token(self) -> str | None:
        """Of a task that waits to be run."""
        with suppress(OSError, httpx.HTTPError):
            answer = self._connected().AcquireTask(AcquireTaskRequest(supported_task_types=[self.task_type]))
            return answer.token or None
        return None

    def run(self, run_task: RunTask, token: str) -> None:
        """In the forked process."""
        setproctitle(f"{TASK_TYPE_TO_COMMAND[self.task_type]} {self._home}")
        os.environ["FLWR_HOME"] = str(self._home)
        run_task(self._address, token)

    def _connected(self) -> RuntimeHttpClient:
        address = f"127.0.0.1:{(self._home / PORT_FILE).read_text()}"
        if self._client is None or address != self._address:
            if self._client:
                self._client.close()
            trusted = self._ca_file.read_bytes() if self._ca_file else None
            self._client = RuntimeHttpClient.from_server_address(address, trusted is None, trusted, [])
            self._address = address
        return self._client


def serve(runtimes: Sequence[Runtime], run_task: RunTask) -> NoReturn:
    """Whatever the tasks need should have been imported by now."""
    wait_less_for_contents()
    gc.freeze()  # a sweep would touch every object, and so give each task its own copy of them
    forking = multiprocessing.get_context("fork")
    patience = Patience(LONGEST_POLL_S)
    has_short_tasks = runtimes[0].task_type == TaskType.CLIENT_APP
    while True:
        for runtime in runtimes:
            if token := runtime.next_token():
                forking.Process(target=runtime.run, args=(run_task, token)).start()
        if multiprocessing.active_children() and has_short_tasks:  # the next message follows soon after
            patience.reset()
        time.sleep(patience.pause_s)

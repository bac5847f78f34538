"""Start other processes, and leave none behind."""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil

from mibes.core.errors import MibesError

GRACE_S = 10.0
SESSION_TRIES = 30


class Child:
    """A console script or a `module:function`, in a process group of its own, that ends if this process does."""

    def __init__(
        self, script: str, *arguments: object, log: Path | None = None, env: Mapping[str, str] = {}
    ) -> None:
        self.name, self._log = " ".join(map(str, (script, *arguments[:1]))), log
        # Flower starts its helpers by name, whether or not the environment has been activated.
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
        with ExitStack() as stack:
            if log is not None:
                log.parent.mkdir(parents=True, exist_ok=True)
            output = stack.enter_context(log.open("ab")) if log else None
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "mibes.core.tether",
                    str(os.getpid()),
                    script,
                    *map(str, arguments),
                ],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", **env},
                start_new_session=True,
            )
        self.pid = self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def returncode(self) -> int | None:
        return self._process.poll()

    def give_way(self, niceness: int) -> None:
        """Let other programs have the cores first."""
        with suppress(OSError):
            os.setpriority(os.PRIO_PGRP, self.pid, niceness)
        # Outside a service, Linux shares the cores between sessions, whatever the niceness of their processes.
        for _ in range(SESSION_TRIES):
            try:
                Path(f"/proc/{self.pid}/autogroup").write_text(str(niceness))
                return
            except BlockingIOError:  # it takes one such change in a tenth of a second
                time.sleep(0.1)
            except OSError:
                return

    def check(self) -> None:
        if not self.running:
            raise MibesError(
                f"`{self.name}` ended with status {self._process.returncode}. {self._last_words()}"
            )

    def _last_words(self) -> str:
        if self._log is None:
            return "Its output is above."
        return "\n".join(
            [f"The end of {self._log}:", *self._log.read_text(errors="replace").splitlines()[-5:]]
        )


def stop(*children: Child) -> None:
    """Ask each to end, and kill whatever is left of its descendants once the grace is over."""
    family = []
    for child in children:
        with suppress(psutil.Error):
            if child.running:
                family += [psutil.Process(child.pid), *psutil.Process(child.pid).children(recursive=True)]
        _signal_group(child, signal.SIGTERM)
    deadline_s = time.monotonic() + GRACE_S
    while any(child.running for child in children) and time.monotonic() < deadline_s:
        time.sleep(0.05)
    for child in children:
        _signal_group(child, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    while any(map(_alive, family)) and time.monotonic() < deadline_s + GRACE_S:
        time.sleep(0.02)


def _signal_group(child: Child, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class Children(list[Child]):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        stop(*self)

    def check(self) -> None:
        for child in self:
            child.check()

    def wait_for_ctrl_c(self) -> None:
        with suppress(KeyboardInterrupt):
            while True:
                self.check()
                time.sleep(0.5)

    def wait_until(self, ready: Callable[[], object], what: str, timeout_s: float = 120) -> None:
        deadline_s = time.monotonic() + timeout_s
        while not ready():
            self.check()
            if time.monotonic() > deadline_s:
                raise MibesError(f"Gave up after {timeout_s:g} s of waiting for {what}.")
            time.sleep(0.2)


def stop_on_signals() -> threading.Event:
    """For the long-running roles, which finish what they are doing first."""
    stopping = threading.Event()

    def on_signal(*_: object) -> None:
        threading.Thread(target=stopping.set).start()  # `set` is not re-entrant

    signal.signal(signal.SIGINT, on_signal)
    signal.signal(signal.SIGTERM, on_signal)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, on_signal)
    return stopping


def run_together(jobs: Sequence[Callable[[], None]], stopping: threading.Event) -> None:
    """Each on a thread. When one ends, `stopping` tells the others, and its error is raised here."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(job) for job in jobs]
        for job in running:
            job.add_done_callback(lambda _: stopping.set())
        for job in running:
            job.result()


@contextmanager
def in_background(job: Callable[..., None], *arguments: object) -> Iterator[None]:
    """`job` also gets an event, which is set when the block ends."""
    stopping = threading.Event()
    thread = threading.Thread(target=job, args=(*arguments, stopping), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(2)


def free_port(kind: int = socket.SOCK_STREAM) -> int:
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int, host: str = "127.0.0.1") -> bool:
    try:
        socket.create_connection((host, port), timeout=2).close()
    except OSError:
        return False
    return True

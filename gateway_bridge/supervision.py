"""Run each of the bridge's background jobs on a thread that is started again if it fails, and is seen if it hangs."""

import logging
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

RESTART_S = 1.0
REPORT_FAILURE_S = 60.0  # how long a failure stays a fault after the job is running again


class Worker:
    """The job is given its worker. It runs until `stopping` is set, and calls `wait` or `beat` as it goes."""

    def __init__(
        self,
        purpose: str,
        job: Callable[["Worker"], None],
        *,
        stuck_after_s: float | None,
        stopping: threading.Event | None = None,
    ) -> None:
        """`purpose` completes "The part of the bridge that ...". A job with no `stuck_after_s` need not beat."""
        self.purpose = purpose
        self.stopping = stopping or threading.Event()
        self._job = job
        self._stuck_after_s = stuck_after_s
        self._beat_s = time.monotonic()
        self._failed_s: float | None = None
        self._failure = ""
        self._thread = threading.Thread(target=self._run, name=purpose, daemon=True)

    def start(self) -> None:
        self.beat()
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def beat(self) -> None:
        self._beat_s = time.monotonic()

    def wait(self, seconds: float) -> bool:
        """Beat, and pause. Returns whether the job should go on."""
        self.beat()
        return not self.stopping.wait(seconds)

    def finish(self, deadline_s: float) -> None:
        """Wait for the job to end, but not past the deadline: a hung disk must not prevent a restart."""
        self.stopping.set()
        self._thread.join(max(deadline_s - time.monotonic(), 0))
        if self.is_running:
            log.warning("The part that %s did not finish in time.", self.purpose)

    def trouble(self, now_s: float) -> str | None:
        subject = f"The part of the bridge that {self.purpose}"
        if self._failed_s is not None and now_s - self._failed_s < REPORT_FAILURE_S:
            return f"{subject} failed with {self._failure}, and was started again. See the bridge's log."
        if self._stuck_after_s is not None and now_s - self._beat_s > self._stuck_after_s:
            return f"{subject} is stuck. Check the disk, and restart the bridge if this does not clear."
        return None

    def _run(self) -> None:
        while True:
            try:
                self._job(self)
                if not self.stopping.is_set():
                    raise RuntimeError("the job ended before it was told to")
            except BaseException as error:  # noqa: BLE001 (whatever it was, the ward needs this job)
                self._note_failure(error)
            if not self.wait(RESTART_S):
                return

    def _note_failure(self, error: BaseException) -> None:
        now_s = time.monotonic()
        is_repeat = self._failed_s is not None and now_s - self._failed_s < 5 * RESTART_S
        if not is_repeat or type(error).__name__ != self._failure:
            log.error("The part that %s failed.", self.purpose, exc_info=error)
        self._failure = type(error).__name__
        self._failed_s = now_s

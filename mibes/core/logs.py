"""Logging for the long-running roles, which a paused terminal or a full pipe must never hold up."""

import logging
import os
import queue
import sys
import threading
import time
from contextlib import suppress

MAX_WAITING = 2000
LAST_WORDS_S = 1.0


class BackgroundLog(logging.Handler):
    """Writes to standard error on a thread of its own. Lines that find the queue full are counted."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self.dropped = 0
        self._waiting: queue.Queue[logging.LogRecord] = queue.Queue(MAX_WAITING)
        self._writing_since_s: float | None = None
        threading.Thread(target=self._write_for_ever, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        # Even formatting is left to the thread, because a traceback reads source files from the disk.
        try:
            self._waiting.put_nowait(record)
        except queue.Full:
            self.dropped += 1

    def flush(self) -> None:
        """Python calls this at exit."""
        deadline_s = time.monotonic() + LAST_WORDS_S
        while self._waiting.unfinished_tasks and time.monotonic() < deadline_s:
            time.sleep(0.01)

    def blocked_for_s(self, now_s: float) -> float:
        since_s = self._writing_since_s
        return 0.0 if since_s is None else now_s - since_s

    def _write_for_ever(self) -> None:
        reported = 0
        while True:
            record = self._waiting.get()
            self._writing_since_s = time.monotonic()
            try:
                self._write(self.format(record))
            except Exception:  # noqa: BLE001 (a line that cannot be formatted or written has nowhere to go)
                self.dropped += 1
            if self.dropped > reported and self._waiting.empty():
                with suppress(OSError):
                    self._write(f"{self.dropped - reported} lines of this log were lost.")
                reported = self.dropped
            self._writing_since_s = None
            self._waiting.task_done()

    def _write(self, line: str) -> None:
        # A blocked write through `sys.stderr` would hold its lock, which Python needs in order to exit.
        unwritten = f"{line}\n".encode(errors="replace")
        while unwritten:
            unwritten = unwritten[os.write(sys.stderr.fileno(), unwritten) :]


def log_in_background() -> BackgroundLog:
    """From now on every logger and warning of this process, also those of libraries, goes through the queue."""
    handler = BackgroundLog()
    logging.getLogger().handlers = [handler]
    logging.captureWarnings(True)
    return handler

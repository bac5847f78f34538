"""Worker processes that do not outlive the command that started them."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from mibes.core.tether import tether

NICENESS = 10  # a ward may be running on the same machine


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def worker_pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    """Whatever has not finished by the end of the block is stopped."""
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start, (os.getpid(),))
    try:
        yield pool
    finally:
        # A worker that ended by itself would spend a second on tidying up torch.
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        pool.shutdown(cancel_futures=True)


def _start(parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends the workers
    logging.disable(logging.WARNING)  # the parent has read the same files, and said what is wrong with them
    threadpool_limits(1)  # numpy may have been imported before MIBES could ask for one thread
    if hasattr(os, "nice"):  # Windows lacks it
        os.nice(NICENESS)
    tether(parent_pid)

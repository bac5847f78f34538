"""Worker processes that do not outlive the command that started them."""

import logging
import os
import signal
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

import cloudpickle
from loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from mibes.core.garbage import sweep_seldom
from mibes.core.tether import tether
from mibes.learning import own_code

NICENESS = 10  # a ward may be running on the same machine
# loky would take the data that a worker keeps for a leak, and start the worker again.
KEEP_WORKERS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def worker_pool(workers: int) -> Iterator[Executor]:
    """Whatever has not finished by the end of the block is stopped.

    Unlike the standard library's workers, loky's do not run the caller's script again, and can be sent its classes.
    """
    pool = ProcessPoolExecutor(
        workers,
        initializer=_start,
        initargs=(os.getpid(), cloudpickle.dumps(own_code.objects)),
        env=KEEP_WORKERS,
    )
    try:
        yield pool
    finally:
        # A worker that ended by itself would spend a second on tidying up torch.
        pool.shutdown(kill_workers=True)


def _start(parent_pid: int, own_objects: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends the workers
    logging.disable(logging.WARNING)  # the parent has read the same files, and said what is wrong with them
    threadpool_limits(1)  # numpy may have been imported before MIBES could ask for one thread
    if hasattr(os, "nice"):  # Windows lacks it
        os.nice(NICENESS)
    sweep_seldom()
    tether(parent_pid)
    own_code.objects.update(cloudpickle.loads(own_objects))

"""The one loop that plays anything at its own pace."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def paced(items: Iterable[T], due_s: Callable[[T], float], speed: float) -> Iterator[T]:
    """Each item when it is due, counting from now. `speed` 1 is real time, and 0 never waits."""
    started_s = time.monotonic()
    for item in items:
        if speed:
            time.sleep(max(started_s + due_s(item) / speed - time.monotonic(), 0))
        yield item

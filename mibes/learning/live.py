"""The optional part of a task that nodes score live, and that raises alarms of its own.

Data comes by one of two ways. What is worn goes to `mibes/SITE/SUBJECT/TAG`, and the bridge passes it to the node
of the zone that the tag is in. Anything else goes straight to `mibes/SITE/zones/NODE/SUBJECT`. On the node, a
`Watcher` scores it and sends the bridge an `Advisory`, which the bridge makes an alarm in the task's own words.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel

from mibes.core.errors import MibesError
from mibes.core.registry import load_part, task_entry
from mibes.learning.release.released_model import Model
from mibes.messaging.payloads import Advisory
from mibes.site import Site
from mibes.site.topics import OWN_WORDS
from mibes.zone_store.store import ZoneStore


class Node(NamedTuple):
    """What a watcher has to work with."""

    site: Site
    store: ZoneStore
    advise: Callable[[Advisory], None]  # it is repeated until the bridge has stored it
    tell: Callable[[str, bytes], None]  # publishes once, under nodes/NODE/SUBJECT


class Watcher(ABC):
    """Scores one task on one node. Whatever it raises becomes a fault on the console, and stops nothing else."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.model: Model | None = None

    def use(self, model: Model | None) -> None:
        self.model = model

    @abstractmethod
    def take(self, tag: int | None, payload: bytes, now_s: float) -> None:
        """One message. It has a tag if the task is worn. `now_s` is on the monotonic clock."""

    def tick(self, now_s: float) -> None:  # noqa: B027 (most watchers have nothing to do between messages)
        """Called ten times a second."""


class Event(NamedTuple):
    """A moment in a wearer's data that staff may later say was a missed emergency."""

    time_ms: int
    strength: float  # of several near the time that staff give, the strongest is taken


class Passing(NamedTuple):
    node: str
    payloads: Sequence[bytes]
    event: Event | None = None
    flaw: str | None = None  # why its data cannot be judged. It completes "The wearable of Ada ..."
    notice: str | None = None  # a whole sentence on a shortcoming that is no fault. It is given once


class Router:
    """Decides, on the bridge, which node gets each message of a worn task. It does no I/O."""

    def route(self, tag: int, payload: bytes, node: str, since: Mapping[str, str], now_s: float) -> Passing:
        """`node` is where the tag is. A node's entry in `since` changes when it may have missed messages.

        Raise `Rejected` to refuse a message.
        """
        return Passing(node, [payload])


class Bed(NamedTuple):
    """Where a patient is, and when they were last observed."""

    patient: str
    bed: str | None
    observed_ms: int
    is_silent: bool


IsGone = Callable[
    [str, Bed], bool
]  # for a node's silent bed: its patient has moved, or staff say that they have left


class Board(ABC):
    """A list that each node tells the bridge, and that the console gets from `/api/SUBJECT`."""

    subject: ClassVar[str]
    message_type: ClassVar[type[BaseModel]]

    @abstractmethod
    def view(self, lists: Mapping[str, tuple[Any, float]], now_s: float, is_gone: IsGone) -> dict[str, Any]:
        """From each node's latest message, with its age in seconds. `now_s` is Unix time."""

    def beds(self, listed: Any) -> list[Bed]:
        """From one node's message. The bridge keeps alarms with their patients, and makes a silent bed a fault."""
        return []


class LiveTask(ABC):
    """The bridge loads this too, so its module must not import torch or pandas."""

    title: ClassVar[str]  # heads the alarm's card
    subject: ClassVar[str]  # the word for its data in topics
    watcher: ClassVar[str]  # a subclass of `Watcher`, as `module:name`
    sender: ClassVar[str]  # the broker's login for its data. Unless that is worn, each node has one
    is_worn: ClassVar[bool] = False
    same_event_s: ClassVar[float] = 10.0  # advisories this close together are one event
    # For an advisory that is quiet, or that has a reason: the words that follow who it is about
    note_words: ClassVar[str] = "should be checked"
    reasons: ClassVar[Mapping[str, str]] = {}
    board: ClassVar[Board | None] = None
    section_type: ClassVar[type[BaseModel] | None] = None  # of `[TASK.NODE]` in the site file

    # For a worn task
    router: ClassVar[type[Router]] = Router
    device: ClassVar[str] = "sensor"  # what the worn thing is called in faults
    silence: ClassVar[str] = "has a sensor that sends nothing"  # completes "Ada ..."

    @abstractmethod
    def alarm_text(self, who: str) -> str:
        """`who` is a resident's name with their tag, or "Patient" with an id."""

    def event_words(self, strength: float) -> str:
        return "a reading"


@cache
def get_live_task(name: str) -> LiveTask:
    path = task_entry(name).live
    if path is None:
        raise MibesError(f"The task {name} is not scored on nodes.")
    live: LiveTask = load_part(name, path)()
    for word in (live.subject, *([live.board.subject] if live.board else [])):
        if word in OWN_WORDS or not word.isidentifier():
            raise MibesError(f"The task {name} cannot use {word!r} in topics. Choose another word.")
    return live


def live_tasks(site: Site) -> dict[str, LiveTask]:
    return {name: get_live_task(name) for name in site.watched}

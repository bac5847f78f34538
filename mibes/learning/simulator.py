"""The optional part of a task that makes up data, and plays files as its devices would send them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from mibes.core.errors import MibesError
from mibes.core.registry import load_part, task_entry
from mibes.site import Site

T = TypeVar("T")


@dataclass(frozen=True)
class SimulationOptions:
    """Those of `mibes simulate`. A task uses the ones that mean something for it."""

    seed: int = 42
    people: int | None = None
    walks: int | None = None
    minutes: float = 15
    loss: float = 0.2
    paper_rows: int | None = None
    home: bool = False


class ReplayOptions(NamedTuple):
    """Those of `mibes replay`."""

    start_ms: int
    tag: int = 1
    only: Sequence[str] = ()


class TimedMessage(NamedTuple):
    due_s: float  # from the start of the replay
    topic: str
    payload: bytes


class SimulatedWearable(ABC):
    @abstractmethod
    def second(self, start_s: float, *, walking: bool) -> bytes:
        """The message for the second that begins at this Unix time."""

    @abstractmethod
    def begin_emergency(self) -> int:
        """Returns how many seconds the wearer then stays where they are."""


class Simulator(ABC):
    @abstractmethod
    def write(self, out: Path, options: SimulationOptions) -> None:
        """Data that the task can read, marked as simulated."""

    def recognises(self, folder: Path) -> bool:
        """Whether `messages` can play what is in this folder."""
        return False

    def messages(self, site: Site, folder: Path, options: ReplayOptions) -> list[TimedMessage]:
        """In the order in which they are due."""
        return []

    def wearable(self, tag: int) -> SimulatedWearable | None:
        """What a resident of the simulated ward wears for this task."""
        return None


@cache
def get_simulator(name: str) -> Simulator | None:
    path = task_entry(name).simulator
    simulator: Simulator | None = load_part(name, path)() if path else None
    return simulator


def chosen(known: Mapping[str, T], only: Sequence[str], word: str) -> list[T]:
    """What `--only` names, in any letter case, or else everything."""
    folded = {name.casefold(): value for name, value in known.items()}
    if unknown := [name for name in only if name.casefold() not in folded]:
        raise MibesError(
            f"There is no {word} {unknown[0]!r}. The first few are: {', '.join(list(known)[:5])}."
        )
    return [folded[name.casefold()] for name in only] or list(known.values())

"""What a node keeps from one message to the next, as each message is answered by a new process."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.numpy

from mibes.core.errors import MibesError
from mibes.core.files import folder_lock, write_atomically
from mibes.learning.task import Sums

VERSION = 1
LOCK_WAIT_S = 30.0


class Memory(ABC):
    @abstractmethod
    def read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def write(self, name: str, contents: bytes) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Against the process that answers another message."""
        yield

    def keep(self, name: str, arrays: Sums) -> None:
        self.write(f"{name}.safetensors", safetensors.numpy.save(arrays, {"version": str(VERSION)}))

    def recall(self, name: str) -> Sums:
        """Empty if nothing is kept under that name."""
        contents = self.read(f"{name}.safetensors")
        return safetensors.numpy.load(contents) if contents else {}

    def take(self, name: str) -> Sums:
        """As `recall`, but only once."""
        with self.locked():
            arrays = self.recall(name)
            self.delete(f"{name}.safetensors")
        return arrays


class MemoryInProcess(Memory):
    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}

    def read(self, name: str) -> bytes | None:
        return self._contents.get(name)

    def write(self, name: str, contents: bytes) -> None:
        self._contents[name] = contents

    def delete(self, name: str) -> None:
        self._contents.pop(name, None)


class MemoryOnDisk(Memory):
    """Beside the store. Flower's own state would be lost when a SuperNode restarts, or a run is resumed."""

    def __init__(self, store: Path) -> None:
        self.folder = store.with_suffix(".training")

    def read(self, name: str) -> bytes | None:
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, name: str, contents: bytes) -> None:
        write_atomically(self.folder / name, contents, mode=0o600)

    def delete(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with folder_lock(self.folder, LOCK_WAIT_S) as is_won:
            if not is_won:
                raise MibesError(f"{self.folder}: is held by another process.")
            yield

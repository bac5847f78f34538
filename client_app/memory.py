"""What a node keeps from one message to the next, as each message is answered by a new process."""

from abc import ABC, abstractmethod
from pathlib import Path

import safetensors.numpy
from flwr.app import Array, ArrayRecord, Context

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.learning.task import Sums

VERSION = 1


def store_path(context: Context) -> Path:
    if "store" not in context.node_config:
        raise MibesError("""Start the SuperNode with --node-config 'store="SITE/state/zones/NODE.db"'.""")
    return Path(str(context.node_config["store"]))


class Memory(ABC):
    def __init__(self, context: Context) -> None:
        self._context = context

    @abstractmethod
    def recall(self, name: str) -> Sums:
        """Empty if nothing is kept under that name."""

    @abstractmethod
    def keep(self, name: str, arrays: Sums) -> None: ...


class MemoryInContext(Memory):
    """For a federation in one process."""

    def recall(self, name: str) -> Sums:
        return {key: array.numpy() for key, array in self._context.state.array_records.get(name, {}).items()}

    def keep(self, name: str, arrays: Sums) -> None:
        self._context.state[name] = ArrayRecord({key: Array(array) for key, array in arrays.items()})


class MemoryOnDisk(Memory):
    """Beside the store. Flower's own state would be lost when a SuperNode restarts, or a run is resumed."""

    def recall(self, name: str) -> Sums:
        path = self._path(name)
        return safetensors.numpy.load_file(path) if path.exists() else {}

    def keep(self, name: str, arrays: Sums) -> None:
        write_atomically(self._path(name), safetensors.numpy.save(arrays, {"version": str(VERSION)}))

    def _path(self, name: str) -> Path:
        return store_path(self._context).with_suffix(f".{name}.safetensors")

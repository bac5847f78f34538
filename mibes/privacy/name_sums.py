"""A set of names as an array that can be added up, so that a total shows which names there are and not who has them.

It is an invertible Bloom table (Goodrich and Mitzenmacher, 2011). Each name is added to one cell in each of four
rows. A cell that holds only one name gives that away, and taking it out of its other cells lays more of them bare.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

ROWS = 4
MOST_BYTES = 222
CHUNK_BYTES = 3  # its number is kept divided by 256, so that the sums stay exact in fixed point
CHECK_BYTES = 6
WIDTH = 1 + (MOST_BYTES + CHECK_BYTES) // CHUNK_BYTES  # a count, and then the name's chunks


def shape(cells: int) -> tuple[int, int, int]:
    """It can hold nearly three times as many names as a row has cells."""
    return ROWS, cells, WIDTH


def encode(names: Iterable[str], cells: int) -> NDArray[np.float64]:
    table = np.zeros(shape(cells))
    for name in names:
        table[np.arange(ROWS), _cells_of(name, cells)] += _row_of(name)
    return table


def decode(total: NDArray[np.float64]) -> set[str] | None:
    """None if there are too many names to tell apart."""
    table = total.copy()
    cells = table.shape[1]
    names = set()
    waiting = list(zip(*np.nonzero(table[:, :, 0]), strict=True))
    while waiting:
        cell = table[waiting.pop()].copy()
        if cell[0] > 0 and (name := _only_name(cell)) is not None and name not in names:
            names.add(name)
            places = np.arange(ROWS), _cells_of(name, cells)
            table[places] -= cell
            waiting += zip(*places, strict=True)
    return None if table.any() else names


def _digest(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()


def _cells_of(name: str, cells: int) -> NDArray[np.int64]:
    return np.frombuffer(_digest(name)[-4 * ROWS :], ">u4").astype(np.int64) % cells


def _row_of(name: str) -> NDArray[np.float64]:
    padded = name.encode().ljust(MOST_BYTES, b"\0") + _digest(name)[:CHECK_BYTES]
    chunks = np.frombuffer(padded, np.uint8).reshape(-1, CHUNK_BYTES) @ np.array([256, 1, 1 / 256])
    return np.concatenate([[1.0], chunks])


def _only_name(cell: NDArray[np.float64]) -> str | None:
    """Several nodes may have added the same name, which the count undoes."""
    chunks = cell[1:] * 256 / cell[0]
    if (chunks % 1).any() or not 0 <= chunks.min() <= chunks.max() < 256**CHUNK_BYTES:
        return None
    padded = b"".join(int(chunk).to_bytes(CHUNK_BYTES) for chunk in chunks)
    name = padded[:MOST_BYTES].rstrip(b"\0").decode(errors="replace")
    return name if _digest(name)[:CHECK_BYTES] == padded[MOST_BYTES:] else None

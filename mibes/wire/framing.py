"""Cut a byte stream into lines, in bounded memory."""

from collections import Counter

from mibes.readers.tables import MAX_LINE


class LineFramer:
    """A line cut in two by a pause is still one line. An endless one is dropped up to its end."""

    def __init__(self, rejected: Counter[str]) -> None:
        self._rejected = rejected
        self._partial = b""
        self._overflowed = False

    def feed(self, chunk: bytes) -> list[str]:
        *complete, self._partial = (self._partial + chunk).replace(b"\r", b"\n").split(b"\n")
        lines = []
        for line in complete:
            if self._overflowed or len(line) > MAX_LINE:
                self._rejected["too_long"] += 1
                self._overflowed = False
            elif line.strip():
                lines.append(line.decode("utf-8-sig", errors="replace"))
        if len(self._partial) > MAX_LINE:
            self._partial, self._overflowed = b"", True
        return lines

    def reset(self) -> None:
        """The port was lost, so the rest of a half-read line will never come."""
        if self._partial or self._overflowed:
            self._rejected["cut_off"] += 1
        self._partial, self._overflowed = b"", False

"""Cut a byte stream into lines in bounded memory, and a line into its cells."""

import csv
from collections import Counter

MAX_LINE = 8192


def split(line: str, delimiter: str = ",") -> list[str]:
    """One line's cells. Lines are split singly, so that a stray quote in noise cannot swallow later rows."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    plain = line.replace("\r", " ").replace("\n", " ")
    return [cell.strip() for cell in next(csv.reader([plain], delimiter=delimiter, skipinitialspace=True))]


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

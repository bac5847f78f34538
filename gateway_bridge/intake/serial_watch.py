"""Whether an open serial port is giving anything usable. Connected is not the same as working."""

HINT = (
    "Check that the cable is in the gateway's socket marked UART, and that `baud` is {baud}. "
    "For a gateway that sends no heartbeats, set quiet_gateway = true under [bridge]."
)


class SerialWatch:
    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._opened_s: float | None = None
        self._has_worked = False  # since it was opened
        self._garbage_since_s: float | None = None
        self._garbage_until_s = 0.0

    def heard(self, *, valid: bool, now_s: float) -> None:
        if valid:
            self._has_worked = True
            self._garbage_since_s = None
        elif self._garbage_since_s is None or now_s - self._garbage_until_s > self._patience_s:
            self._garbage_since_s = now_s
        self._garbage_until_s = now_s

    def trouble(self, *, is_open: bool, may_be_quiet: bool, now_s: float) -> str | None:
        """Once a gateway has worked, its silence is judged by its heartbeats, and not here."""
        if not is_open:
            self._opened_s = None
            self._has_worked = False
            self._garbage_since_s = None
            return None
        self._opened_s = self._opened_s or now_s
        if self._garbage_since_s and self._garbage_until_s - self._garbage_since_s >= self._patience_s:
            return "gives only lines that cannot be read"
        if not self._has_worked and not may_be_quiet and now_s - self._opened_s >= self._patience_s:
            return "is open, but has given no valid line"
        return None

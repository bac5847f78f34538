"""Who is signed in, and who has guessed too often."""

import hashlib
import secrets
import threading
import time
from collections import deque
from contextlib import suppress

from pydantic import BaseModel, TypeAdapter, ValidationError

from gateway_bridge.console.logins import Login, Logins
from mibes.core.files import set_aside, write_atomically
from mibes.site import Site

IDLE_S = 7 * 86400  # an open page is never idle, so a station's screen stays signed in
MAX_SESSIONS = 500
GUESSES_A_NAME, GUESSES_AN_ADDRESS, GUESSING_S = 5, 20, 300.0


class _Session(BaseModel):
    name: str
    salt: str  # changes with the password
    used_s: float


_STORED = TypeAdapter(dict[str, _Session])


def derived(purpose: str, token: str) -> str:
    return hashlib.sha256(f"{purpose}:{token}".encode(errors="replace")).hexdigest()


class Sessions:
    """They outlast a restart of the bridge, or the station would be signed out just when it matters."""

    def __init__(self, site: Site, logins: Logins) -> None:
        self.logins = logins
        self._path = site.state / "sessions.json"
        self._lock = threading.Lock()  # never held while the disk is used
        self._has_changed = False
        self._open: dict[str, _Session] = {}
        self._used_monotonic_s: dict[str, float] = {}  # since the bridge started
        with suppress(OSError):
            try:
                self._open = _STORED.validate_json(self._path.read_bytes())
            except ValidationError:
                set_aside(self._path)

    def start(self, login: Login) -> str:
        token = secrets.token_urlsafe(32)
        with self._lock:
            self._open[derived("session", token)] = _Session(
                name=login.name, salt=login.salt, used_s=time.time()
            )
            if len(self._open) > MAX_SESSIONS:
                self._forget(min(self._open, key=lambda key: self._open[key].used_s))
            self._has_changed = True
        return token

    def find(self, token: str) -> Login | None:
        key = derived("session", token)
        session = self._open.get(key)
        if session is None or self._idle_s(key, session) > IDLE_S:
            return None
        login = self.logins.read().get(session.name.casefold())
        if login is None or login.salt != session.salt:
            return None
        self._used_monotonic_s[key] = time.monotonic()
        if abs(time.time() - session.used_s) > 3600:
            session.used_s = time.time()
            self._has_changed = True
        return login

    def end(self, token: str) -> None:
        with self._lock:
            self._forget(derived("session", token))
            self._has_changed = True

    def save_if_changed(self) -> None:
        """A thread of the bridge calls this, so that staff can sign in while the disk is slow or full."""
        if not self._has_changed:
            return
        with self._lock:
            contents = _STORED.dump_json(self._open)
            self._has_changed = False
        try:
            write_atomically(self._path, contents, mode=0o600)
        except OSError:
            self._has_changed = True
            raise

    def _idle_s(self, key: str, session: _Session) -> float:
        """A jump of the wall clock must not sign out a screen that is in use."""
        if key in self._used_monotonic_s:
            return time.monotonic() - self._used_monotonic_s[key]
        return time.time() - session.used_s

    def _forget(self, key: str) -> None:
        self._open.pop(key, None)
        self._used_monotonic_s.pop(key, None)


class LoginThrottle:
    """Counted by address, so that nobody elsewhere can lock a nurse out."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, str, str]] = deque(maxlen=10_000)
        self._lock = threading.Lock()

    def allow(self, address: str, name: str, now_s: float) -> bool:
        with self._lock:
            names = [n for at_s, a, n in self._recent if a == address and now_s - at_s < GUESSING_S]
            allowed = len(names) < GUESSES_AN_ADDRESS and names.count(name) < GUESSES_A_NAME
            if allowed:
                self._recent.append((now_s, address, name))
            return allowed

    def forgive(self, address: str, name: str) -> None:
        with self._lock:
            self._recent = deque(
                (guess for guess in self._recent if guess[1:] != (address, name)), self._recent.maxlen
            )

"""Who is signed in, and who has guessed too often."""

import hashlib
import secrets
import threading
import time
from collections import deque
from contextlib import suppress

from pydantic import BaseModel, TypeAdapter, ValidationError

from gateway_bridge.console.logins import Login, Logins
from mibes.files import write_atomically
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

    def __init__(self, site: Site) -> None:
        self.logins, self._path, self._lock = Logins(site), site.state / "sessions.json", threading.Lock()
        self._open: dict[str, _Session] = {}
        with suppress(OSError, ValidationError):
            self._open = _STORED.validate_json(self._path.read_bytes())

    def start(self, login: Login) -> str:
        token = secrets.token_urlsafe(32)
        with self._lock:
            self._open[derived("session", token)] = _Session(
                name=login.name, salt=login.salt, used_s=time.time()
            )
            if len(self._open) > MAX_SESSIONS:
                del self._open[min(self._open, key=lambda key: self._open[key].used_s)]
        self._save()
        return token

    def find(self, token: str) -> Login | None:
        session = self._open.get(derived("session", token))
        login = self.logins.read().get(session.name.casefold()) if session else None
        if not session or not login or login.salt != session.salt or time.time() - session.used_s > IDLE_S:
            return None
        if time.time() - session.used_s > 3600:
            session.used_s = time.time()
            self._save()
        return login

    def end(self, token: str) -> None:
        with self._lock:
            self._open.pop(derived("session", token), None)
        self._save()

    def _save(self) -> None:
        with self._lock, suppress(OSError):  # staff can sign in on a full disk too
            write_atomically(self._path, _STORED.dump_json(self._open), mode=0o600)


class Guesses:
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

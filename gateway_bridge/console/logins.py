"""Who may use the console. The file is read on each use, so a change needs no restart."""

import hashlib
import hmac
import secrets
import threading
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, ValidationError

from gateway_bridge.rota import Duty, Rota
from mibes.core import cells
from mibes.core.errors import MibesError, Rejected, explain
from mibes.core.files import set_aside, write_atomically
from mibes.site import Site
from mibes.site.last_good import LastGood

Role = Literal["staff", "admin"]
SHORTEST_PASSWORD = 10
WAY_BACK_IN = "On the bridge's machine, run `mibes logins set NAME --role admin`."
LEGIBLE = "abcdefghjkmnpqrstuvwxyz23456789"


class Login(BaseModel):
    name: str
    role: Role
    salt: str
    scrypt: str
    address: str | None = None  # for pages, as apprise takes it
    floors: list[str] = []
    on_duty_until_s: float = 0.0

    def duty(self, now_s: float) -> Duty:
        return Duty(self.name, frozenset(self.floors if now_s < self.on_duty_until_s else ()), self.address)


class _File(BaseModel):
    version: Literal[1, 2] = 2
    logins: list[Login]


def _hashed(password: str, salt: str) -> str:
    return hashlib.scrypt(password.encode(errors="replace"), salt=salt.encode(), n=2**14, r=8, p=5).hex()


def _read_file(path: Path) -> dict[str, Login]:
    try:
        stored = _File.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise MibesError(f"{path}: is damaged: {explain(error)[:200]}.") from None
    return {login.name.casefold(): login for login in stored.logins}


def _found(logins: dict[str, Login], name: str) -> Login:
    if name.casefold() not in logins:
        raise MibesError(f"There is no login {name!r}.")
    return logins[name.casefold()]


class Logins:
    def __init__(self, site: Site) -> None:
        self.files = LastGood(site.root)
        self.trouble = ""  # as `look_for_trouble` last found it
        self._path = site.secrets / "logins.json"
        self._changing = threading.Lock()

    def read(self) -> dict[str, Login]:
        """By name in lower case. If the file is damaged, its last good copy keeps staff signed in."""
        if not self._path.exists() and not self.files.has_copy(self._path):
            return {}
        try:
            return self.files.read(self._path, _read_file)
        except MibesError as error:
            raise MibesError(f"Nobody can sign in. {error} {WAY_BACK_IN}") from None

    def look_for_trouble(self) -> None:
        try:
            logins = self.read()
        except MibesError as error:
            self.trouble = str(error)
            return
        if damage := self.files.errors.get(self._path.name):
            self.trouble = f"The console is using its last good logins. {damage} {WAY_BACK_IN}"
        elif self._path.exists() and not logins:
            self.trouble = f"Nobody can sign in, because there are no logins. {WAY_BACK_IN}"
        else:
            self.trouble = ""

    def check(self, name: str, password: str) -> Login | None:
        login = self.read().get(name.strip().casefold())
        attempt = _hashed(
            password, login.salt if login else "nobody"
        )  # as slow for a name that does not exist
        return login if login and hmac.compare_digest(attempt, login.scrypt) else None

    def set(self, name: str, role: str | None = None, password: str | None = None) -> str:
        """Returns the password, which is made up if none is given."""
        try:
            name = cells.name(name, "the login")
        except Rejected as error:
            raise MibesError(str(error)) from None
        if role not in (None, *get_args(Role)):
            raise MibesError("The role must be staff or admin.")
        if password is None:
            password = "-".join("".join(secrets.choice(LEGIBLE) for _ in range(4)) for _ in range(4))
        if not SHORTEST_PASSWORD <= len(password) <= 200:
            raise MibesError(f"A password needs {SHORTEST_PASSWORD} to 200 characters.")
        salt = secrets.token_hex(16)
        fields = {"name": name, "salt": salt, "scrypt": _hashed(password, salt)} | (
            {"role": role} if role else {}
        )
        with self._changing:
            logins = self._read_for_change()
            before = logins.get(name.casefold())
            logins[name.casefold()] = Login.model_validate(
                (dict(before) if before else {"role": "staff"}) | fields
            )
            self._write(logins)
        return password

    def change(self, name: str, **fields: Any) -> None:
        """Anything but the password, so nobody is signed out."""
        with self._changing:
            logins = self.read()
            logins[name.casefold()] = _found(logins, name).model_copy(update=fields)
            self._write(logins)

    def remove(self, name: str) -> None:
        with self._changing:
            logins = self._read_for_change()
            del logins[_found(logins, name).name.casefold()]
            self._write(logins)

    def rota(self, now_s: float) -> Rota:
        return Rota(tuple(login.duty(now_s) for login in self.read().values()))

    def _read_for_change(self) -> dict[str, Login]:
        try:
            return self.read()
        except MibesError:
            return {}

    def _write(self, logins: dict[str, Login]) -> None:
        try:
            _read_file(self._path)
        except MibesError:
            set_aside(self._path)
        except FileNotFoundError:
            pass
        contents = _File(logins=list(logins.values())).model_dump_json(indent=1)
        write_atomically(self._path, contents.encode(), mode=0o600)
        self.files.forget(self._path)

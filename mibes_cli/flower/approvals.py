"""The apps that a node from a kit will run: the kit's own, and any that its operator has approved by hash."""

import hashlib
import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes_cli.flower.bundle import KIT_APP


class Approved(BaseModel):
    version: Literal[1] = 1
    hashes: list[str] = []


def hash_of(app: bytes) -> str:
    return hashlib.sha256(app).hexdigest()


class Approvals:
    def __init__(self, kit: Path) -> None:
        self.kit = kit
        self.last_refused = kit / "state" / "refused.fab"  # kept so that it can be read before it is approved
        self._path = kit / "state" / "approved.json"

    def of_the_kit(self) -> str:
        return hash_of((self.kit / KIT_APP).read_bytes())

    def of_the_operator(self) -> list[str]:
        if not self._path.exists():
            return []
        try:
            return Approved.model_validate_json(self._path.read_bytes()).hashes
        except ValidationError:
            raise MibesError(f"{self._path}: is damaged. Delete it, and approve each app again.") from None

    def allow(self, app: bytes) -> bool:
        return hash_of(app) == self.of_the_kit() or hash_of(app) in self.of_the_operator()

    def approve(self, text: str) -> None:
        self._save({*self.of_the_operator(), _as_hash(text)})

    def withdraw(self, text: str) -> None:
        if _as_hash(text) not in self.of_the_operator():
            raise MibesError("No app with that hash has been approved here. `mibes approve` lists them.")
        self._save(set(self.of_the_operator()) - {_as_hash(text)})

    def _save(self, hashes: set[str]) -> None:
        write_atomically(self._path, Approved(hashes=sorted(hashes)).model_dump_json(indent=1).encode())


def _as_hash(text: str) -> str:
    digits = text.strip().lower()
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise MibesError(f"{text!r} is not an app's hash. Give all 64 digits of its SHA-256.")
    return digits

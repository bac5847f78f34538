"""A site's numbered models: which one is in use, and which have been rolled back."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.learning.privacy.private_scoring import nodes_scoring
from mibes.learning.release.model_sync import VERSIONS
from mibes.learning.release.released_model import FILE_NAME, Model
from mibes.messaging.payloads import Version
from mibes.site import Site

MOST_LISTED = 10


class RolledBack(BaseModel):
    version: Literal[1] = 1
    numbers: list[int] = []


class Releases:
    def __init__(self, site: Site, task: str) -> None:
        self.task = task
        self.folder = site.models(task) / VERSIONS
        self.in_use_path = site.models(task) / FILE_NAME
        self._rolled_back_path = self.folder / "rolled-back.json"

    def versions(self) -> dict[int, Path]:
        numbered = [(int(path.stem), path) for path in self.folder.glob("*.onnx") if path.stem.isdecimal()]
        return dict(sorted(numbered))

    def in_use(self) -> int | None:
        if not self.in_use_path.exists():
            return None
        contents = self.in_use_path.read_bytes()
        newest_first = reversed(self.versions().items())
        return next((number for number, path in newest_first if path.read_bytes() == contents), None)

    def rolled_back(self) -> list[int]:
        if not self._rolled_back_path.exists():
            return []
        return RolledBack.model_validate_json(self._rolled_back_path.read_bytes()).numbers

    def listing(self) -> list[Version]:
        """The latest versions, the newest first. One that is damaged is left out."""
        in_use = self.in_use()
        rolled_back = self.rolled_back()
        listed = []
        for place, (number, path) in enumerate(reversed(self.versions().items())):
            if place < MOST_LISTED or number == in_use:
                with suppress(MibesError):
                    state = "in use" if number == in_use else "rolled back" if number in rolled_back else ""
                    listed.append(
                        _described(path, path.stat().st_mtime_ns).model_copy(update={"state": state})
                    )
        return listed

    def add(self, contents: bytes) -> int:
        number = max(self.versions(), default=0) + 1
        write_atomically(self.folder / f"{number:04}.onnx", contents)
        self._use(number)
        return number

    def roll_back(self, to: int | None = None) -> int | None:
        """To the version given, or else to the last earlier one that was not rolled back, or else to the rule."""
        present = self.in_use()
        rolled_back = set(self.rolled_back())
        if to is None:
            if present is None:
                raise MibesError("No released model is in use, so there is nothing to roll back.")
            to = max(
                (number for number in self.versions().keys() - rolled_back if number < present), default=None
            )
        elif to not in self.versions():
            raise MibesError(f"There is no version {to}. See `mibes models`.")
        self._use(to)

        if present is not None and (to or 0) < present:
            rolled_back.add(present)
        record = RolledBack(numbers=sorted(rolled_back - {to}))
        write_atomically(self._rolled_back_path, record.model_dump_json().encode())
        return to

    def _use(self, number: int | None) -> None:
        if number is None:
            self.in_use_path.unlink(missing_ok=True)
        else:
            write_atomically(self.in_use_path, Model(self.versions()[number]).contents)


@lru_cache(256)
def _described(path: Path, changed_ns: int) -> Version:
    model = Model(path)
    about = model.about
    metric = nodes_scoring(model.plan).headline
    return Version(
        number=int(path.stem),
        trained_ms=about["trained_ms"],
        metric=metric,
        score=about["metrics"].get(metric),
        rule=about["rule"].get(metric),
        simulated=about["simulated"],
        epsilon=model.plan.settings.epsilon,
        state="",
    )

"""The buttons that were paired on the console. They are among the secrets, as some have keys."""

import threading
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, ValidationError

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.site import Site
from mibes.site.schema import ButtonSection


class _File(BaseModel):
    version: Literal[1] = 1
    buttons: dict[int, ButtonSection] = {}


class PairedButtons:
    """The file is written twice, as a button that was forgotten could no longer call."""

    def __init__(self, site: Site) -> None:
        self.trouble = ""
        self._listed = site.file.buttons
        self._paths = site.secrets / "buttons.json", site.state / "buttons-spare.json"
        self._changing = threading.Lock()

    def read(self) -> dict[int, ButtonSection]:
        """By tag, with those of the site file, which hold where the two differ."""
        addresses = {button.address for button in self._listed.values()}
        paired = {tag: button for tag, button in self._paired().items() if button.address not in addresses}
        return paired | self._listed

    def change(self, tag: int, button: ButtonSection | None) -> dict[int, ButtonSection]:
        """None forgets that tag's button."""
        if tag in self._listed:
            raise MibesError(f"The button of tag {tag} is in the site file, so change it there.")
        with self._changing:
            buttons = {other: known for other, known in self._paired().items() if other != tag}
            contents = _File(buttons=buttons | ({tag: button} if button else {})).model_dump_json(indent=1)
            for path in self._paths:
                write_atomically(path, contents.encode(), mode=0o600)
        return self.read()

    def _paired(self) -> dict[int, ButtonSection]:
        self.trouble = ""
        for path in self._paths:
            with suppress(OSError, ValidationError):
                return _File.model_validate_json(path.read_bytes()).buttons
        if any(path.exists() for path in self._paths):
            self.trouble = (
                "The list of paired buttons is damaged, so they cannot call. Pair each of them again."
            )
        return {}

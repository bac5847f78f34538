"""A picture of each floor, and where its rooms lie on it."""

import hashlib
import io
import threading
import warnings
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.site import Site

MOST_PIXELS = 25_000_000
LONGEST_SIDE = 2400

Share = Annotated[float, Field(ge=0, le=1)]  # of the picture's width or height


class Plan(BaseModel):
    picture: str = Field(pattern="^[0-9a-f]{32}$")
    width: int
    height: int
    rooms: dict[str, tuple[Share, Share]] = {}


class _File(BaseModel):
    version: Literal[1] = 1
    floors: dict[str, Plan] = {}


class FloorPlans:
    def __init__(self, site: Site) -> None:
        self.folder = site.state / "plans"
        self._layout = site.layout
        self._path = self.folder / "plans.json"
        self._changing = threading.Lock()

    def read(self) -> dict[str, Plan]:
        """By floor. A room that has been renamed keeps its place."""
        with suppress(OSError, ValidationError):
            floors = _File.model_validate_json(self._path.read_bytes()).floors
            for plan in floors.values():
                renamed = ((self._layout.present_name(room), place) for room, place in plan.rooms.items())
                plan.rooms = {room: place for room, place in renamed if room}
            return floors
        return {}

    def set_picture(self, floor: str, upload: bytes) -> None:
        with self._changing:
            contents, width, height = _redrawn(upload)
            name = hashlib.sha256(contents).hexdigest()[:32]
            write_atomically(self.folder / f"{name}.webp", contents)
            floors = self.read()
            rooms = floors[floor].rooms if floor in floors else {}
            self._save(floors | {floor: Plan(picture=name, width=width, height=height, rooms=rooms)})

    def place(self, floor: str, places: dict[str, tuple[float, float]]) -> None:
        with self._changing:
            floors = self.read()
            if floor not in floors:
                raise MibesError("Upload a picture of that floor first.")
            floors[floor].rooms |= places
            self._save(floors)

    def remove(self, floor: str) -> None:
        with self._changing:
            self._save({name: plan for name, plan in self.read().items() if name != floor})

    def _save(self, floors: dict[str, Plan]) -> None:
        write_atomically(self._path, _File(floors=floors).model_dump_json(indent=1).encode())
        for path in self.folder.glob("*.webp"):
            if path.stem not in (plan.picture for plan in floors.values()):
                path.unlink()


def _redrawn(upload: bytes) -> tuple[bytes, int, int]:
    """Only its pixels are kept, so it can carry no script and no camera's notes."""
    from PIL import Image, ImageOps

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(upload), formats=("PNG", "JPEG", "WEBP")) as image,
        ):
            if image.width * image.height > MOST_PIXELS:
                raise MibesError(f"A picture may have up to {MOST_PIXELS // 10**6} million pixels.")
            image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            upright = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise MibesError("That is not a PNG, JPEG or WebP picture that can be read.") from None
    plain = Image.new("RGB", upright.size, "white")
    plain.paste(upright, mask=upright)
    contents = io.BytesIO()
    plain.save(contents, "WEBP", quality=90)
    return contents.getvalue(), plain.width, plain.height

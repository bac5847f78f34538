"""Where the bridge believes that a tag is."""

from typing import Literal, NamedTuple

LocatedBy = Literal["model", "rule"]


class Place(NamedTuple):
    zone: str | None = None
    room: str | None = None
    runner_up: str | None = None  # a second room, when the call is close
    located_by: LocatedBy | None = None

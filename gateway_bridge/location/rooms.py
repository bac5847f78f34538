"""Which room each tag is in: by the released model where it can answer, and otherwise by the rule."""

import logging
from dataclasses import dataclass, field

from gateway_bridge.alarms.lifecycle import Place
from gateway_bridge.location.strongest_signal import Nearest
from mibes.model import Model
from mibes.records import Window
from mibes.site import Site
from mibes.tasks.room.live import RoomFollower

log = logging.getLogger(__name__)

MAX_TAGS = 2000
STALE_S = 5.0
SETTLING_S = 2.0


@dataclass
class Followed:
    place: Place
    time_ms: int  # source time
    heard_s: float
    settling_until_s: float = 0.0
    nearest: Nearest = field(default_factory=Nearest)


class Locator:
    def __init__(self, site: Site) -> None:
        self.tags: dict[int, Followed] = {}  # the longest silent first
        self.trouble = ""
        self._site = site
        self._anchors = {name.casefold(): anchor for name, anchor in site.file.anchors.items()}
        self._zones = {room: name for name, zone in site.file.zones.items() for room in zone.rooms}
        self._follower: RoomFollower | None = None

    @property
    def model(self) -> Model | None:
        return self._follower.model if self._follower else None

    def use(self, model: Model | None, trouble: str = "") -> None:
        if model and (model.plan.task != "room" or not self._suits(model)):
            model, trouble = None, "it was made for other anchors or rooms"
        self._follower, self.trouble = RoomFollower(model) if model else None, trouble

    def _suits(self, model: Model) -> bool:
        layout = model.plan.layout
        same_anchors = {anchor.name.casefold() for anchor in layout.anchors} == self._anchors.keys()
        return same_anchors and self._zones.keys() >= set(layout.rooms)

    def place_of(self, tag: int) -> Place:
        followed = self.tags.get(tag)
        return followed.place if followed else Place()

    def knows(self, anchor: str) -> bool:
        return anchor.casefold() in self._anchors

    def at_press(self, window: Window, now_s: float, *, trust_row: bool) -> Place:
        """A first answer, without waiting for a window. The next few may correct it freely."""
        followed = self.tags.get(window.tag)
        stale = (
            followed is None
            or now_s - followed.heard_s > STALE_S
            or window.time_ms - followed.time_ms > 1000 * STALE_S
        )
        if followed is None or (window.anchor and (stale or trust_row)):
            followed = self._follow(window, now_s)
            followed.place = self._by_rule(window.anchor, None, window.zone)
            followed.nearest.restart()
        followed.settling_until_s = now_s + SETTLING_S
        return followed.place

    def add(self, window: Window, now_s: float) -> bool:
        """True if the rule has answered. The model's answers come from `update`."""
        heard = {reading.anchor.casefold(): reading.rssi_dbm for reading in window.readings}
        if not heard and window.anchor and window.rssi_dbm is not None:
            heard = {window.anchor.casefold(): window.rssi_dbm}
        if not heard:
            return False
        known = {anchor: rssi_dbm for anchor, rssi_dbm in heard.items() if anchor in self._anchors}
        followed = self._follow(window, now_s)
        if self._follower and known and window.readings:
            self._follower.add(window)
            return False
        followed.nearest.step(window, known or heard, settling=now_s < followed.settling_until_s)
        followed.place = self._by_rule(followed.nearest.anchor or "", followed.nearest.runner_up, window.zone)
        return True

    def update(self) -> list[int]:
        """Score every window added since the last call, in one batch. Returns their tags."""
        try:
            answers = self._follower.answers() if self._follower else {}
        except Exception as error:  # whatever a model does, the rule must take over
            log.exception("The room model failed")
            self.use(None, f"it failed with {type(error).__name__}")
            return []
        for tag in answers.keys() & self.tags.keys():
            self.tags[tag].place = Place(self._zones[answers[tag][0]], *answers[tag], "model")
        return [tag for tag in answers if tag in self.tags]

    def _follow(self, window: Window, now_s: float) -> Followed:
        followed = self.tags.pop(window.tag, None)
        if followed is None:
            followed = Followed(self._by_rule(window.anchor, None, window.zone), window.time_ms, now_s)
        followed.time_ms, followed.heard_s = window.time_ms, now_s
        self.tags[window.tag] = followed
        if len(self.tags) > MAX_TAGS:
            del self.tags[oldest := next(iter(self.tags))]
            if self._follower:
                self._follower.forget(oldest)
        return followed

    def _by_rule(self, anchor: str, runner_up: str | None, claimed_zone: str) -> Place:
        first, second = (self._anchors.get((name or "").casefold()) for name in (anchor, runner_up))
        if first is None:
            return Place(claimed_zone or None, located_by="rule")
        return Place(
            first.zone, first.room, second.room if second and second.room != first.room else None, "rule"
        )

"""Which room each tag is in: by the released model while it answers in time, and otherwise by the rule."""

from dataclasses import dataclass, field

from gateway_bridge.location.place import Place
from gateway_bridge.location.scoring import RoomAnswers
from mibes.core.records import MAX_FOLLOWED_TAGS, Window
from mibes.learning.release.released_model import Model
from mibes.site import Site
from mibes.tasks.room.decoding import known_rooms
from mibes.tasks.room.rule import StrongestSignal

STALE_S = 5.0
SETTLING_S = 2.0
MODEL_PATIENCE_S = 2.0  # the rule takes over for a window that the model has not answered by then


@dataclass
class Followed:
    place: Place
    time_ms: int  # source time
    heard_s: float
    settling_until_s: float = 0.0
    asked_model_s: float | None = None  # when the oldest window arrived that the model has yet to answer
    rule: StrongestSignal = field(default_factory=StrongestSignal)


class Locator:
    def __init__(self, site: Site) -> None:
        self.tags: dict[int, Followed] = {}  # the longest silent first
        self.model: Model | None = None
        self.trouble = ""
        self._learned_rooms: set[str] = set()
        self._anchors = {name.casefold(): anchor for name, anchor in site.file.anchors.items()}
        self._zones = {room: name for name, zone in site.file.zones.items() for room in zone.rooms}

    def place_of(self, tag: int) -> Place:
        followed = self.tags.get(tag)
        return followed.place if followed else Place()

    def knows(self, anchor: str) -> bool:
        return anchor.casefold() in self._anchors

    def at_press(self, window: Window, now_s: float, *, trust_row: bool) -> Place:
        """A first answer, without waiting for a window. The next few may correct it freely."""
        followed = self.tags.get(window.tag)
        is_stale = (
            followed is None
            or now_s - followed.heard_s > STALE_S
            or window.time_ms - followed.time_ms > 1000 * STALE_S
        )
        if followed is None or (window.anchor and (is_stale or trust_row)):
            followed = self._follow(window, now_s)
            followed.place = self._by_rule(window.anchor, None, window.zone)
            followed.rule.restart()
        followed.settling_until_s = now_s + SETTLING_S
        return followed.place

    def add(self, window: Window, now_s: float) -> bool:
        """True if the rule has answered. The model's answers come later, through `take_answers`."""
        heard = {reading.anchor.casefold(): reading.rssi_dbm for reading in window.readings}
        if not heard and window.anchor and window.rssi_dbm is not None:
            heard = {window.anchor.casefold(): window.rssi_dbm}
        if not heard:
            return False
        known = {anchor: rssi_dbm for anchor, rssi_dbm in heard.items() if anchor in self._anchors}
        followed = self._follow(window, now_s)
        # The rule always keeps up, so that it can take over at any moment.
        rule = followed.rule
        settling = now_s < followed.settling_until_s
        rule.step(window.time_ms, known or heard, only_winner=not window.readings, settling=settling)
        if self.model and known and window.readings:
            followed.asked_model_s = followed.asked_model_s or now_s
            if now_s - followed.asked_model_s < MODEL_PATIENCE_S:
                return False
        followed.place = self._by_rule(rule.anchor or "", rule.runner_up, window.zone)
        return True

    def take_answers(self, answers: RoomAnswers, now_s: float) -> list[int]:
        """Returns the tags that they have placed."""
        if answers.model is not self.model:
            self._learned_rooms = set(known_rooms(answers.model.plan)) if answers.model else set()
        self.model = answers.model
        self.trouble = answers.trouble
        if now_s - answers.asked_s > MODEL_PATIENCE_S:
            return []
        placed = [tag for tag in answers.rooms if tag in self.tags]
        for tag in placed:
            followed = self.tags[tag]
            followed.place = self._by_model(*answers.rooms[tag], followed.rule.anchor)
            followed.asked_model_s = None
        return placed

    def _by_model(self, room: str, runner_up: str | None, strongest: str | None) -> Place:
        """A model cannot name a room that it never learned. If that room's anchor is strongest, both are given."""
        anchor = self._anchors.get(strongest or "")
        if anchor and anchor.room not in self._learned_rooms and anchor.room != room:
            return Place(anchor.zone, anchor.room, room, "rule")
        return Place(self._zones[room], room, runner_up, "model")

    def _follow(self, window: Window, now_s: float) -> Followed:
        followed = self.tags.pop(window.tag, None)
        if followed is None:
            followed = Followed(self._by_rule(window.anchor, None, window.zone), window.time_ms, now_s)
        followed.time_ms = window.time_ms
        followed.heard_s = now_s
        self.tags[window.tag] = followed
        if len(self.tags) > MAX_FOLLOWED_TAGS:
            del self.tags[next(iter(self.tags))]
        return followed

    def _by_rule(self, anchor: str, runner_up: str | None, claimed_zone: str) -> Place:
        first = self._anchors.get(anchor.casefold())
        if first is None:
            return Place(claimed_zone or None, located_by="rule")
        second = self._anchors.get((runner_up or "").casefold())
        other_room = second.room if second and second.room != first.room else None
        return Place(first.zone, first.room, other_room, "rule")

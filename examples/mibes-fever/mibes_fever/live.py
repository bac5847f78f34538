"""How a node scores each reading, and what the alarm says."""

import numpy as np

from mibes.learning.live import LiveTask, Watcher
from mibes.messaging.payloads import Advisory
from mibes_fever.store import Reading, Readings


class LiveFever(LiveTask):
    title = "Possible fever"
    subject = "skin"
    watcher = "mibes_fever.live:FeverWatcher"
    sender = "patches"
    is_worn = True
    device = "patch"
    silence = "has a skin patch that sends nothing"
    same_event_s = 3600

    def alarm_text(self, who: str) -> str:
        return f"{who} may have a fever."


class FeverWatcher(Watcher):
    def take(self, tag: int | None, payload: bytes, now_s: float) -> None:
        reading = Reading.model_validate_json(payload)
        if tag is not None and reading.core_c is not None:
            self.node.store.tables(Readings).add(tag, reading)
        if self.model:
            inputs = self.model.plan.scaled(np.array([[reading.skin_c, reading.room_c, reading.pulse]]))
            if self.model.score(inputs)[0, 0] >= 0:
                self.node.advise(Advisory(kind="fever", tag=tag, time_ms=reading.time_ms))

"""How falls are watched for on a running site."""

from mibes.learning.live import LiveTask
from mibes.tasks.fall.impacts import SAME_FALL_S
from mibes.tasks.fall.routing import MotionRouter


class LiveFalls(LiveTask):
    title = "Possible fall"
    subject = "motion"
    watcher = "mibes.tasks.fall.watcher:FallWatcher"
    sender = "wearables"
    note_words = "had a hard knock, which may have been a fall"
    is_worn = True
    same_event_s = SAME_FALL_S
    router = MotionRouter
    device = "wearable"
    silence = "sends no motion, so a fall would go unseen"

    def alarm_text(self, who: str) -> str:
        return f"{who} may have fallen."

    def event_words(self, strength: float) -> str:
        return f"an impact of {strength:.1f} g"

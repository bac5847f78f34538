"""Remember when the bridge last ran, so that its next start can account for the time between."""

from collections.abc import Mapping
from typing import Any

from gateway_bridge.alarms.journal import Memories
from gateway_bridge.alarms.recall import Recalled
from gateway_bridge.alarms.records import BRIDGE, Change, duration_words, local_time
from gateway_bridge.now import Now

SUBJECT = "bridge"
ALIVE_EVERY_S = 30.0
ID_GAP = 1000


def sign_of_life(now: Now, *, stopping: bool = False) -> Memories:
    return {(SUBJECT, "alive"): {"time_ms": now.utc_ms, "stopped": stopping}}


def first_free_id(recalled: Recalled, now: Now) -> int:
    """Alarms are shown before they are stored, so a crash may have lost some whose ids people have seen.

    After a crash the ids therefore jump, by more than can have been lost. With no whole log to go by, they
    continue from Unix seconds, which counting cannot have reached.
    """
    next_id = max(recalled.alarms, default=0) + 1
    if not recalled.is_whole:
        return max(next_id + ID_GAP, int(now.utc_s))
    last_life = _last_life(recalled)
    if last_life is None or last_life["stopped"]:
        return next_id
    # A bridge whose disk took nothing at all may have run for any part of the time since.
    return next_id + ID_GAP + round(_seconds_since(last_life, now))


def outage(recalled: Recalled, now: Now) -> Change | None:
    last_life = _last_life(recalled)
    if last_life is None:
        return None
    began = "was stopped on" if last_life["stopped"] else "ended without warning, within 30 s after"
    length = duration_words(_seconds_since(last_life, now))
    detail = f"The bridge {began} {local_time(last_life['time_ms'])}, and started again {length} later."
    return Change(now.utc_ms, "outage", BRIDGE, detail, None)


def ended_without_warning(recalled: Recalled) -> bool:
    last_life = _last_life(recalled)
    return last_life is not None and not last_life["stopped"]


def _last_life(recalled: Recalled) -> Mapping[str, Any] | None:
    last_life: Mapping[str, Any] | None = recalled.memory[SUBJECT].get("alive")
    return last_life


def _seconds_since(last_life: Mapping[str, Any], now: Now) -> float:
    return max(now.utc_s - int(last_life["time_ms"]) / 1000, 0)

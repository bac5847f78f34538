"""Tell staff, once, of each damaged file that has been set aside. Only a person closes such a fault."""

from collections.abc import Iterable

from gateway_bridge.alarms.lifecycle import OpenAlarms
from gateway_bridge.now import Now
from mibes.core.files import DAMAGED_MARK

# By the file's name: what it is, and what its damage means.
LOG_ADVICE = "It has been rebuilt from what could be read. Check that no call is missing."
MEANINGS = {
    "alarms.db": f"The alarm log was damaged. {LOG_ADVICE}",
    "alarms-spare.db": f"The spare copy of the alarm log was damaged. {LOG_ADVICE}",
    "bridge.db": "The bridge's spool was damaged, and has been rebuilt. Some records or labels may be lost.",
    "delivery": "A batch of records in the bridge's spool was damaged, and has been left out.",
    "ward.db": "The record of where residents have been was damaged, and has been rebuilt. Some may be lost.",
    "residents.json": "The list of residents was damaged. Check on the Ward page that nobody is missing.",
    "residents-spare.json": "The spare list of residents was damaged, and has been written again.",
    "post.db": "The file of messages between this machine's roles was damaged, and has been replaced.",
    "sessions.json": "The list of who is signed in was damaged, so everyone must sign in again.",
}


class DamageNotices:
    def __init__(self, alarms: OpenAlarms, reported: Iterable[str]) -> None:
        self.changes: dict[str, bool] = {}  # for the bridge to take, and remember
        self._alarms = alarms
        self._reported = set(reported)

    def report(self, kept_names: Iterable[str], now: Now) -> None:
        for kept_name in kept_names:
            if kept_name in self._reported:
                continue
            self._reported.add(kept_name)
            self.changes[kept_name] = True
            self._alarms.fault(f"damaged:{kept_name}", _words_for(kept_name), now)


def _words_for(kept_name: str) -> str:
    name = kept_name.partition(DAMAGED_MARK)[0]
    node = name.removesuffix(".db")
    meaning = MEANINGS.get(
        name, f"The store of {node} was damaged, and has been rebuilt from what could be read."
    )
    return f"{meaning} The damaged file is kept as {kept_name}. If this recurs, replace the disk."

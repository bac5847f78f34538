"""The site's MQTT topics, and how large a message on each may be.

A node reads under zones/NODE and writes under nodes/NODE, which is all that its login allows.
"""

from typing import NamedTuple

KB = 1024
MB = 1024 * KB
# A task may not use these for its own data.
OWN_WORDS = frozenset(
    {"alarms", "bridge", "doors", "models", "nodes", "runs", "server", "simulator", "tags", "zones"}
    | {"adverts", "advisory", "anchor", "export", "health", "inbox", "received", "stored", "watching"}
)


class Topics(NamedTuple):
    site: str

    def of(self, *parts: object) -> str:
        return "/".join(map(str, ("mibes", self.site, *parts)))

    def to_node(self, node: str, subject: str) -> str:
        return self.of("zones", node, subject)

    def from_node(self, node: str, subject: str) -> str:
        return self.of("nodes", node, subject)

    @property
    def bridge_status(self) -> str:
        return self.of("bridge", "status")

    @property
    def bridge_heartbeat(self) -> str:
        return self.of("bridge", "heartbeat")

    @property
    def open_alarms(self) -> str:
        return self.of("alarms", "open")

    def parts(self, topic: str) -> list[str]:
        """What follows the site's name."""
        return topic.split("/")[2:]

    def most_bytes(self, topic: str) -> int:
        """A larger message is dropped and counted before anything parses it."""
        match self.parts(topic):
            case ["models", _] | ["zones", _, "inbox"] | ["nodes", _, "export"]:
                return 16 * MB
            case ["runs", _] | ["alarms", "open"] | ["server", "status"]:
                return 4 * MB
            case ["nodes", _, "adverts"]:
                return 256 * KB
            case ["nodes", _, subject] if subject not in OWN_WORDS:  # a task's board
                return 1 * MB
            case ["zones", _, subject, *_] | [subject, _] if subject not in OWN_WORDS:  # a task's data
                return 256 * KB
            case _:
                return 16 * KB

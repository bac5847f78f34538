"""Every MQTT topic. A node reads under zones/NODE and writes under nodes/NODE, which is all its login allows."""

from typing import NamedTuple


class Topics(NamedTuple):
    site: str

    def of(self, *parts: object) -> str:
        return "/".join(map(str, ("mibes", self.site, *parts)))

    def to_node(self, node: str, subject: str) -> str:
        return self.of("zones", node, subject)

    def from_node(self, node: str, subject: str) -> str:
        return self.of("nodes", node, subject)

    def parts(self, topic: str) -> list[str]:
        """What follows the site's name."""
        return topic.split("/")[2:]

"""Who wears each tag, as the engine's parts share it. The register is swapped when someone changes it."""

from dataclasses import dataclass
from typing import Any

from gateway_bridge.people.register import Register


@dataclass
class Wearers:
    register: Register

    def id_of(self, tag: int) -> int | None:
        wearer = self.register.by_tag.get(tag)
        return wearer.id if wearer else None

    def fields(self, tag: int) -> dict[str, Any]:
        """What an alarm about that tag records."""
        return {"tag": tag, "resident": self.id_of(tag)}

    def label(self, tag: int) -> str:
        return self.register.label(tag)

    def is_expected(self, tag: int) -> bool:
        """A tag that has been handed back, or whose wearer is away, may well be silent."""
        wearer = self.register.by_tag.get(tag)
        return wearer.away_ms is None if wearer else tag not in self.register.returned_tags

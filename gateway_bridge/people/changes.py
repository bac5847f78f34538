"""What the console and the commands can do to a resident. Each is a function from one register to the next."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from gateway_bridge.people.register import Register, Resident
from mibes.core import cells
from mibes.core.errors import MibesError, Rejected
from mibes.core.layout import Layout
from mibes.core.records import MAX_TAG


class Details(BaseModel):
    """Whatever is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    name: Annotated[str, AfterValidator(lambda text: cells.name(text, "the name"))] | None = None
    tag: int | None = Field(None, ge=0, le=MAX_TAG)
    bedroom: str | None = Field(None, max_length=64)  # an empty one removes it
    at_risk: bool | None = None
    away: bool | None = None

    def admit(self, layout: Layout, register: Register, now_ms: int) -> Register:
        if self.name is None or self.tag is None:
            raise MibesError("A new resident needs a name and a tag.")
        fields = self._fields(layout, now_ms)
        return register.admit(fields.pop("name"), fields.pop("tag"), now_ms, **fields)

    def change(self, layout: Layout, resident: Resident, register: Register, now_ms: int) -> Register:
        return register.change(resident, now_ms, **self._fields(layout, now_ms))

    @property
    def words(self) -> str:
        """For the record of who did what. They hold no name."""
        deeds = {
            "name": "changed their name",
            "tag": f"gave them tag {self.tag}",
            "bedroom": "set their bedroom",
            "at_risk": "marked them as at risk" if self.at_risk else "marked them as not at risk",
            "away": "marked them as away" if self.away else "marked them as back",
        }
        return ", ".join(deeds[field] for field in self.model_dump(exclude_none=True))

    def _fields(self, layout: Layout, now_ms: int) -> dict[str, Any]:
        fields = self.model_dump(exclude_none=True)
        if "away" in fields:
            fields["away_ms"] = now_ms if fields.pop("away") else None
        if "bedroom" in fields:
            try:
                fields["bedroom"] = (
                    layout.room_named(fields["bedroom"].strip()) if fields["bedroom"].strip() else None
                )
            except Rejected as error:
                raise MibesError(str(error)) from None
        return fields

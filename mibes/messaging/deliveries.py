"""What the bridge sends a node."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from mibes.core.records import Label, Verdict, Window

MAX_BATCH = 500


class Delivery(BaseModel):
    """Storing one twice changes nothing, so the bridge may repeat it until the node gives a receipt."""

    model_config = ConfigDict(allow_inf_nan=False)

    version: Literal[1] = 1
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{1,32}$")]
    windows: list[tuple[Window, bool]] = []  # with whether each is the node's own, or only context
    labels: list[Label] = []
    verdicts: list[Verdict] = []

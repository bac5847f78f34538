"""How a door model is trained, and how its answers are steadied."""

from typing import Literal

from pydantic import Field

from mibes.learning.plan import Plan
from mibes.learning.settings import Settings


class DoorSettings(Settings):
    network: Literal["mlp", "lstm", "gru", "hybrid"] = "mlp"
    steps: int = Field(200, ge=0, le=1_000_000)
    momentum: float = Field(0.5, ge=0, lt=1)
    learning_rate: float = Field(3e-3, gt=0)
    final_rate_share: float = Field(0.1, ge=0, le=1)
    focal_alpha: float = Field(0.5, gt=0, lt=1)
    focal_gamma: float = Field(0.0, ge=0)
    label_smoothing: float = Field(0.05, ge=0, lt=1)

    crossing_repeats: int = Field(4, ge=1, le=50)
    width: int = Field(128, ge=2, le=512)
    offset_db: float = Field(3.0, ge=0, le=20)  # training shifts an example's signals by about this much
    most_loss: float = Field(0.3, ge=0, lt=1)
    smoothing: float = Field(0.85, gt=0, le=1)
    margin: float = Field(0.24, ge=0, lt=0.5)


DoorPlan = Plan[DoorSettings]

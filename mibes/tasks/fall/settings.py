"""How a fall model is trained, and how much stillness counts."""

from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from mibes.learning.plan import EVERYWHERE, Plan
from mibes.learning.settings import Settings


class FallSettings(Settings):
    network: Literal["pair", "mlp"] = "pair"
    rounds: int = Field(24, ge=1, le=1000)
    steps: int = Field(60, ge=0, le=1_000_000)
    batch: int = Field(48, ge=1, le=65536)
    momentum: float = Field(0.6, ge=0, lt=1)
    learning_rate: float = Field(3e-3, gt=0)
    final_rate_share: float = Field(0.2, ge=0, le=1)
    focal_alpha: float = Field(0.5, gt=0, lt=1)
    focal_gamma: float = Field(0.0, ge=0)
    label_smoothing: float = Field(0.1, ge=0, lt=1)

    width: int = Field(256, ge=2, le=2048)
    fall_repeats: int = Field(8, ge=1, le=50)  # how often a fall is shown
    wear_repeats: int = Field(4, ge=1, le=50)  # and an impact from daily wear
    still_repeats: int = Field(4, ge=1, le=50)  # times that, if stillness followed it
    tilt_deg: float = Field(15.0, ge=0, le=180)  # training turns each example by about this much
    cut_share: float = Field(0.1, ge=0, le=1)  # of training examples, shown with an end of the stream in them
    narrow_share: float = Field(0.3, ge=0, le=1)  # shown as a sensor that stops at 2 g would have them
    still_credit: float = Field(0.22, ge=0, le=10)  # what a second of stillness adds to an impact's logit

    private_recipe: ClassVar = {**Settings.private_recipe, "network": "mlp"}

    @model_validator(mode="before")
    @classmethod
    def _stored_mlp_judges_only_the_impact(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Format 1 of a model has no credit, and its threshold was chosen without one."""
        return {"still_credit": 0.0, **given} if given.get("network") == "mlp" else given


FallPlan = Plan[FallSettings]


def threshold_of(plan: FallPlan) -> float:
    return plan.thresholds[EVERYWHERE][0] if plan.thresholds else 0.0

"""How a room model is made, and how its answers are steadied."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from mibes.learning.plan import Plan
from mibes.learning.settings import Settings

Spans = Annotated[tuple[Annotated[int, Field(ge=1, le=30)], ...], Field(min_length=1, max_length=8)]

SHORT_SPANS_S = (1, 2, 4, 10)
LONG_SPANS_S = (*SHORT_SPANS_S, 30)
MANY_ANCHORS = 8

# The defaults for a network that starts from random weights, as the paper's do
GRADIENT_RECIPE = {
    "network": "mlp",
    "spans_s": LONG_SPANS_S,
    "rounds": 12,
    "epochs": 120,
    "steps": 400,
    "learning_rate": 3e-3,
    "proximal_mu": 0.015,
    "label_smoothing": 0.1,
    "balance_power": 1.0,
    "offset_db": 0.0,
    "short_share": 0.35,
    "dead_share": 0.1,
    "margin": 0.42,
}


class RoomSettings(Settings):
    network: Literal["ridge", "mlp", "transformer"] = "ridge"
    rounds: int = Field(3, ge=1, le=1000)
    epochs: int = Field(1, ge=1, le=100_000)
    balance: bool = True
    balance_power: float = Field(0.5, gt=0, le=1)
    proximal_mu: float = Field(0.01, ge=0)
    learning_rate: float = Field(3e-2, gt=0)
    final_rate_share: float = Field(0.1, ge=0, le=1)
    focal_gamma: float = Field(0.0, ge=0)

    spans_s: Spans | None = None  # with None, `spans_of` chooses them
    # How training examples are degraded
    most_loss: float = Field(0.6, ge=0, lt=1)  # up to this share of an example's packets is lost
    short_share: float = Field(0.6, ge=0, le=1)  # of examples, shown with their past cut short
    dead_share: float = Field(0.3, ge=0, le=1)  # of examples, shown with one anchor dead
    offset_db: float = Field(2.0, ge=0, le=20)  # signals are shifted by about this much

    # For the network `ridge`
    units: int = Field(1200, ge=16, le=2000)
    ridge: float = Field(2e-3, gt=0)  # the penalty
    ridge_weight: float = Field(0.5, ge=0, le=10)
    map_weight: float = Field(0.7, ge=0, le=10)
    stay: float = Field(0.85, gt=0, lt=1)  # the chance of being in the same room a second later
    # For the others
    smoothing: float = Field(0.8, gt=0, le=1)

    margin: float = Field(0.35, ge=0, lt=1)  # the answer changes only when another room leads by this

    @model_validator(mode="before")
    @classmethod
    def _choose_recipe(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Another strategy has no solved start. Nor has a plan that sets `smoothing`, which a ridge lacks."""
        is_ours = given.get("strategy", "sa-hfl") == "sa-hfl"
        usual_network = "ridge" if is_ours and "smoothing" not in given else "mlp"
        if given.get("network", usual_network) == "ridge":
            return given
        return GRADIENT_RECIPE | {"drift_correction": is_ours} | given


RoomPlan = Plan[RoomSettings]


def spans_of(plan: RoomPlan) -> tuple[int, ...]:
    """With few anchors, only the way there tells some rooms apart. With many, a long past just slows the answer."""
    usual = SHORT_SPANS_S if len(plan.layout.anchors) >= MANY_ANCHORS else LONG_SPANS_S
    return plan.settings.spans_s or usual

"""How a model is trained. Each task extends this with its own fields and defaults."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from mibes.learning.own_code import is_own
from mibes.privacy.accounting import USUAL_DELTA, Epsilon

StrategyName = Literal["fedavg", "fedprox", "hier-fl", "sa-hfl", "fedadam", "scaffold"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # The federation
    strategy: StrategyName = "sa-hfl"
    rounds: int = Field(12, ge=1, le=1000)
    seed: int = Field(42, ge=0, lt=2**32)
    beta: float = Field(0.7, ge=0, le=1)
    equal_zones: bool = False  # sa-hfl as the paper prints it
    normalised_severity: bool = False  # the shares of severe examples are scaled to add up to 1
    server_rate: float = Field(0.03, gt=0)  # for fedadam
    momentum: float = Field(0.0, ge=0, lt=1)
    drift_correction: bool = False
    balance: bool = False  # repeat the examples of rare classes
    balance_power: float = Field(1.0, gt=0, le=1)  # 1 makes all classes count alike, and 0.5 goes half way
    bounds: bool = True  # limit the effect of any one node
    quorum: float = Field(0.5, gt=0, le=1)  # the share of nodes that a round needs
    join_timeout_s: float = Field(120.0, gt=0, le=86400)
    round_timeout_s: float = Field(900.0, gt=0, le=86400)

    # One node's round
    network: str = "mlp"
    epochs: int = Field(120, ge=1, le=100_000)
    steps: int = Field(0, ge=0, le=1_000_000)  # if not 0, this many batches instead of whole epochs
    batch: int = Field(64, ge=1, le=65536)
    learning_rate: float = Field(5e-4, gt=0)
    final_rate_share: float = Field(1.0, ge=0, le=1)  # of the learning rate, left by the last round
    weight_decay: float = Field(0.0, ge=0, le=10)  # decoupled, as in AdamW
    clip_norm: float = Field(1.0, gt=0)
    proximal_mu: float = Field(0.001, ge=0)
    focal_alpha: float = Field(0.75, gt=0, lt=1)  # the weight of the positive class, where there are two
    focal_gamma: float = Field(2.0, ge=0)
    label_smoothing: float = Field(0.0, ge=0, lt=1)

    # Differential privacy
    epsilon: Epsilon | None = None
    delta: float = Field(USUAL_DELTA, ge=1e-12, le=USUAL_DELTA)
    group_clip: float = Field(2.0, gt=0)  # the longest that one group's gradient may be
    group_draws: int = Field(4, ge=1, le=64)  # examples that stand for a group in one round
    group_size: int = Field(0, ge=0)  # a group counts by its examples over this. With 0, all count alike

    # The defaults that change with `epsilon`. A step then sees every group, and is one of plain gradient descent.
    private_recipe: ClassVar[Mapping[str, Any]] = {
        "rounds": 16,
        "steps": 6,
        "learning_rate": 0.3,
        "final_rate_share": 0.3,
        "momentum": 0.7,
        "drift_correction": False,
        "balance": False,
        "proximal_mu": 0.001,
        "weight_decay": 0.001,
        "focal_gamma": 0.0,
    }

    @field_validator("strategy", "network", mode="wrap")
    @classmethod
    def _may_be_own_code(cls, name: object, built_in: ValidatorFunctionWrapHandler) -> object:
        return name if is_own(name) else built_in(name)

    @model_validator(mode="before")
    @classmethod
    def _choose_private_recipe(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {**cls.private_recipe, **given} if given.get("epsilon") else given

    @model_validator(mode="after")
    def _noise_covers_everything(self) -> Self:
        if self.epsilon and self.strategy == "scaffold":
            raise ValueError("scaffold does not go with epsilon")
        if self.epsilon and (self.balance or self.drift_correction or not self.steps):
            raise ValueError(
                "epsilon needs a number of steps, and goes with neither balance nor drift_correction"
            )
        return self

    @model_validator(mode="after")
    def _other_strategies_are_plain(self) -> Self:
        """What a task adds to the server's step belongs to its default recipe. `fedavg` means FedAvg."""
        for name, off in (("momentum", 0.0), ("drift_correction", False), ("balance", False)):
            if self.strategy != "sa-hfl" and name not in self.model_fields_set:
                object.__setattr__(self, name, off)
        if self.drift_correction and (
            self.strategy in ("fedavg", "fedadam", "scaffold") or not self.proximal_mu
        ):
            raise ValueError("drift_correction needs a proximal term; set drift_correction=false")
        return self

    def round_rate(self, server_round: int) -> float:
        """The nodes' learning rate, which falls along a cosine."""
        left = (1 + math.cos(math.pi * (server_round - 1) / self.rounds)) / 2
        return self.learning_rate * (self.final_rate_share + (1 - self.final_rate_share) * left)

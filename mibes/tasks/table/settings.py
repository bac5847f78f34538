"""Which of a table's columns are what, and how its model is trained."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from mibes.learning.plan import Plan
from mibes.learning.settings import Settings


def _as_text(value: object) -> object:
    """`--set severe_class=1` gives a number, and `severe_class=true` a flag."""
    return str(value) if isinstance(value, int | float) else value


def _as_list(value: object) -> object:
    listed = value.split(",") if isinstance(value, str) else value
    return [_as_text(each) for each in listed] if isinstance(listed, list | tuple) else [_as_text(listed)]


Name = Annotated[str, BeforeValidator(_as_text)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class TableSettings(Settings):
    label_column: Name = Field("label", min_length=1)
    node_column: Name = Field("site", min_length=1)  # a live node's own file needs none
    group_column: Name = ""  # such as a patient's id. Without one, each row is a person
    severe_class: Names = ()
    classes: Names = ()  # all that there are. A live run with `epsilon` needs them
    ignore_columns: Names = ()
    category_columns: Names = ()  # whose numbers are only codes

    network: Literal["mlp", "linear"] = "mlp"
    steps: int = Field(60, ge=0, le=1_000_000)
    batch: int = Field(128, ge=1, le=65536)
    learning_rate: float = Field(4e-3, gt=0)
    final_rate_share: float = Field(0.1, ge=0, le=1)
    weight_decay: float = Field(0.1, ge=0, le=10)
    drift_correction: bool = True
    proximal_mu: float = Field(0.02, ge=0)
    focal_alpha: float = Field(0.5, gt=0, lt=1)
    focal_gamma: float = Field(0.0, ge=0)
    width: int = Field(128, ge=2, le=2048)

    private_recipe: ClassVar = {**Settings.private_recipe, "network": "linear", "group_draws": 2}


TablePlan = Plan[TableSettings]

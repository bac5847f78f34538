"""The account of a run, as the server keeps it in `run.json`. It holds counts and metrics only."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from mibes.core.files import write_atomically

FILE_NAME = "run.json"


class NodeRound(BaseModel):
    examples: int
    severe: int
    loss: float
    weight: float


class Round(BaseModel):
    number: int
    counted: bool = False
    quorum: int = 1
    nodes: dict[str, NodeRound] = {}
    # Each of these maps a node's name to the reason.
    resting: dict[str, str] = {}
    refused: dict[str, str] = {}
    absent: dict[str, str] = {}
    bounded: dict[str, str] = {}
    bytes_down: int = 0
    bytes_up: int = 0
    seconds: float = 0.0
    metrics: dict[str, float] = {}  # of the model that this round made, so they arrive one message later

    def remarks(self) -> list[str]:
        return [
            f"{name} {reason}"
            for name, reason in (self.resting | self.refused | self.absent | self.bounded).items()
        ]


class Run(BaseModel):
    version: Literal[1] = 1
    state: Literal["running", "finished", "failed", "interrupted"] = "running"
    failure: str = ""
    release: str = ""  # whether a site's model was replaced, and why
    plan: dict[str, Any]
    simulated: bool
    headline: str = "accuracy"  # the metric to show round by round
    rounds: list[Round] = []
    # From the closing message
    scored_by: list[str] = []
    metrics: dict[str, float] = {}
    rule: dict[str, float] = {}
    in_use: dict[str, float] = {}  # the site's present model, on the same records
    confusion: list[list[float]] = []

    def save(self, *folders: Path) -> None:
        for folder in folders:
            write_atomically(folder / FILE_NAME, self.model_dump_json(indent=1).encode())


def load_run(folder: Path) -> Run | None:
    try:
        return Run.model_validate_json((folder / FILE_NAME).read_bytes())
    except FileNotFoundError:
        return None

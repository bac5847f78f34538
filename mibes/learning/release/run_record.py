"""The account of a run, as the server keeps it in `run.json`. It holds counts and metrics only."""

import secrets
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from mibes.core.files import write_atomically

FILE_NAME = "run.json"

Metrics = dict[str, float]


class NodeRound(BaseModel):
    examples: int
    severe: int
    weight: float
    loss: float | None = None  # format 1 has it for each node, and later ones for the round


class Attendance(BaseModel):
    """Who did not take their usual part in one exchange of messages."""

    quorum: int = 1
    # Each of these maps a node's name to the reason.
    resting: dict[str, str] = {}
    refused: dict[str, str] = {}
    absent: dict[str, str] = {}
    bounded: dict[str, str] = {}
    unscored: list[str] = []  # nodes whose scores would have rested on too few people
    failure: str = ""  # why the masked answers gave no total
    bytes_down: int = 0
    bytes_up: int = 0

    def missing(self) -> list[str]:
        return self._in_words(self.refused | self.absent)

    def remarks(self) -> list[str]:
        return self._in_words(self.resting | self.refused | self.absent | self.bounded)

    def _in_words(self, reasons: dict[str, str]) -> list[str]:
        words = [f"{node} {reason}" for node, reason in sorted(reasons.items())]
        return [*words, self.failure] if self.failure else words


class Round(Attendance):
    number: int
    counted: bool = False
    nodes: dict[str, NodeRound] = {}
    loss: float | None = None  # this and the next are means, by the nodes' weights
    move_length: float | None = None
    seconds: float = 0.0
    metrics: Metrics = {}  # of the model that this round made, so they arrive one message later


class Run(BaseModel):
    version: Literal[1, 2] = 2
    id: int = Field(default_factory=lambda: secrets.randbits(48))
    state: Literal["running", "finished", "failed", "interrupted"] = "running"
    failure: str = ""
    release: str = ""  # whether a site's model was replaced, and why
    plan: dict[str, Any]
    simulated: bool
    masked: bool = False  # the server saw only totals
    unmasked_because: str = ""
    headline: str = "accuracy"  # the metric to show round by round
    start: Attendance | None = None  # if the network was solved from the nodes' sums
    start_metrics: Metrics = {}  # of the model before the first round
    rounds: list[Round] = []
    # From the closing message
    closing: Attendance = Attendance()
    scored_by: list[str] = []
    metrics: Metrics = {}
    rule: Metrics = {}
    in_use: Metrics = {}  # the site's present model, on the same records
    rolled_back: dict[str, Metrics] = {}  # likewise, by version
    confusion: list[list[float]] = []

    @property
    def has_quorum_of_scores(self) -> bool:
        scorers = set(self.scored_by) - set(self.closing.resting)
        return len(scorers) >= self.closing.quorum and not self.closing.failure

    def save(self, *folders: Path) -> None:
        for folder in folders:
            write_atomically(folder / FILE_NAME, self.model_dump_json(indent=1).encode())


def load_run(folder: Path) -> Run | None:
    try:
        return Run.model_validate_json((folder / FILE_NAME).read_bytes())
    except FileNotFoundError:
        return None

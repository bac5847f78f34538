"""The task interface: all that strategies, apps and commands know about what is being learned."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Layout
from mibes.learning.examples import TEST, VALIDATION, Examples
from mibes.learning.plan import Plan, S, Thresholds, parts_of
from mibes.zone_store.store import ZoneStore

R = TypeVar("R")  # the task's own form of records
Inputs = NDArray[np.float32]
Tally = NDArray[np.float64]
Scorer = Callable[[Inputs], NDArray[np.float32]]  # a batch of inputs to its logits
Shortage = Literal[
    "no-records", "no-labels", "seven-columns", "no-door", "no-verdicts", "no-outcomes", "all-held-out"
]

SCORING_BATCH = 1024


@dataclass(frozen=True)
class Dataset(Generic[R]):
    """Files given with `--data`: as a whole, and as each node would hold them."""

    layout: Layout
    whole: R
    nodes: dict[str, R]
    groups: list[str]  # oldest first
    simulated: bool
    presplit: bool = False  # `parts_of` says which groups are for testing, so no group needs to be named
    notes: tuple[str, ...] = ()  # for reports


@dataclass(frozen=True)
class Candidates:
    """Columns that a careless study could use as inputs, for the leak audit. NaN is a blank."""

    label: NDArray[np.int64]
    group: NDArray[np.str_]
    columns: dict[str, NDArray[np.float64]]
    signals: frozenset[str] = frozenset()  # columns that are meant to tell the label, and so are no leak


class Verdicts(NamedTuple):
    """Each decision that is scored."""

    truth: NDArray[np.int64]
    answer: NDArray[np.int64]
    scores: NDArray[np.float32] | None = None  # one for the positive class, or a column for each class


class Range(NamedTuple):
    """The values that `mibes tune` may give a setting."""

    low: float
    high: float
    log: bool = False
    whole: bool = False

    def at(self, share: float) -> float:
        """To three figures, so that what is written for people is exactly what was tried."""
        value = (
            self.low * (self.high / self.low) ** share
            if self.log
            else self.low + share * (self.high - self.low)
        )
        return round(value) if self.whole else float(f"{value:.3g}")


class Parts(NamedTuple):
    """Which examples are for what."""

    training: NDArray[np.bool_]
    validation: NDArray[np.bool_]  # to choose thresholds on
    held_out: NDArray[np.bool_]

    @property
    def usable(self) -> NDArray[np.bool_]:
        return self.training | self.validation


class Task(ABC, Generic[S, R]):
    """The torch-free half of a task. The table in `mibes.tasks` names its networks."""

    settings_type: type[S]
    group_word: ClassVar[str]  # what a group is called in reports
    headline: ClassVar[str]  # the metric shown round by round
    rule_words: ClassVar[str]  # what the rule answers
    compared: ClassVar[str] = "accuracy"  # the metric by which a study compares methods
    recall: ClassVar[str]  # this task's name for recall
    quick: ClassVar[Mapping[str, Any]]  # settings for `study --quick`
    variants: ClassVar[Mapping[str, Mapping[str, Any]]]  # other inputs or networks that a study tries
    space: ClassVar[Mapping[str, Range]]  # what `mibes tune` searches
    rare_events: ClassVar[str] = ""  # what a run of severe examples is called, if a study may make them rarer
    warm_start: ClassVar[bool] = False  # a site's run goes on from its model in use, as it has few labels
    caveat: ClassVar[str] = ""  # for every report
    predict_columns: ClassVar[tuple[str, ...]]

    @abstractmethod
    def read(self, paths: Sequence[Path], packet_loss: float = 0.0) -> Dataset[R]:
        """`packet_loss` drops that share of what was sent, the same way each time."""

    @abstractmethod
    def load(self, store: ZoneStore) -> R: ...

    @abstractmethod
    def examples(self, records: R, plan: Plan[S]) -> Examples:
        """They depend on the plan's layout, and never on its settings."""

    @abstractmethod
    def shortage(self, records: R) -> Shortage:
        """Why these records give nothing to train on."""

    @abstractmethod
    def inputs(self, examples: Examples, plan: Plan[S], rng: np.random.Generator | None = None) -> Inputs:
        """The one feature path. With `rng`, the examples are augmented for training."""

    @abstractmethod
    def input_count(self, plan: Plan[S]) -> int: ...

    @abstractmethod
    def classes(self, plan: Plan[S]) -> Sequence[str]: ...

    def output_count(self, plan: Plan[S]) -> int:
        return len(self.classes(plan))

    def standardised_count(self, plan: Plan[S]) -> int:
        """How many columns `unscaled` has. With 0, nobody is asked for moments."""
        return 0

    def unscaled(self, examples: Examples, plan: Plan[S]) -> Iterator[NDArray[np.floating[Any]]]:
        """Each column that needs a scale. NaN is a blank."""
        return (examples.source[examples.index, column] for column in range(self.standardised_count(plan)))

    def emphasis(self, examples: Examples, plan: Plan[S]) -> NDArray[np.int64] | int:
        """How often training shows each example."""
        return 1

    def network_sizes(self, plan: Plan[S]) -> Mapping[str, Any]:
        """Further arguments for the function that builds the network."""
        return {}

    def divide(self, examples: Examples, plan: Plan[S]) -> Parts:
        held = plan.held_out(examples)
        free = ~held & (examples.part != TEST)
        validation = free & (parts_of(examples) == VALIDATION if self.calibration_size(plan) else False)
        return Parts(examples.trainable & free & ~validation, validation, held)

    def calibration_size(self, plan: Plan[S]) -> int:
        """The length of `calibration_tally`. With 0, the task has no thresholds to choose."""
        return 0

    def calibration_tally(self, examples: Examples, scorer: Scorer, plan: Plan[S]) -> Tally:
        """Counts from validation examples, which add up across zones."""
        return np.zeros(0)

    def thresholds(self, tally: Tally, plan: Plan[S]) -> Thresholds:
        return {}

    @abstractmethod
    def tally(self, examples: Examples, logits: NDArray[np.float32], plan: Plan[S]) -> Tally:
        """Counts that add up across zones, and from which `metrics` follow."""

    @abstractmethod
    def rule_tally(self, examples: Examples, plan: Plan[S]) -> Tally:
        """The same counts for the rule that needs no training."""

    @abstractmethod
    def verdicts(self, examples: Examples, logits: NDArray[np.float32] | None, plan: Plan[S]) -> Verdicts:
        """Without logits, the rule's."""

    @abstractmethod
    def tally_size(self, plan: Plan[S]) -> int: ...

    @abstractmethod
    def confusion(self, tally: Tally, plan: Plan[S]) -> NDArray[np.float64]:
        """True class by row, answer by column."""

    @abstractmethod
    def metrics(self, tally: Tally, plan: Plan[S]) -> dict[str, float]:
        """Empty when nothing was scored. A metric that is undefined is left out."""

    def suits(self, trained: Layout, present: Layout) -> bool:
        """Whether a model trained for one layout can be used, and compared, in another."""
        names = [{anchor.name.casefold() for anchor in layout.anchors} for layout in (trained, present)]
        return names[0] == names[1] and trained.rooms == present.rooms

    def merit(self, metrics: Mapping[str, float]) -> float | None:
        """What a new model must improve to be released. None if these records cannot show it."""
        return metrics.get(self.headline)

    @abstractmethod
    def candidates(self, records: R, plan: Plan[S]) -> Candidates: ...

    @abstractmethod
    def predict(self, paths: Sequence[Path], plan: Plan[S], scorer: Scorer) -> Iterator[Sequence[object]]:
        """Rows under `predict_columns`, from files that need no labels."""

    def logits(self, examples: Examples, plan: Plan[S], scorer: Scorer) -> NDArray[np.float32]:
        """What `tally` and `verdicts` take. A task with thresholds applies them here, so that the answers
        of several models, each with its own, can be scored together."""
        return self.outputs(examples, plan, scorer)

    def outputs(self, examples: Examples, plan: Plan[S], scorer: Scorer) -> NDArray[np.float32]:
        logits = np.empty((len(examples), self.output_count(plan)), np.float32)
        for start in range(0, len(examples), SCORING_BATCH):
            rows = np.arange(start, min(start + SCORING_BATCH, len(examples)))
            logits[rows] = scorer(self.inputs(examples.select(rows), plan))
        return logits

"""The task interface: all that strategies, apps and commands know about what is being learned.

`Task` is the core, and its defaults suit a choice between two classes. The classes after it are optional parts,
which a task takes on by inheriting from them too. `RowTask` does most of the core for rows of numbers. Nothing
here imports torch: a task's networks are named in its `TaskEntry`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Layout
from mibes.learning import splits
from mibes.learning.examples import Examples
from mibes.learning.plan import Plan, S, Thresholds
from mibes.learning.scaling import Scale
from mibes.learning.scoring import BinaryScoring, Logits, Scoring, Tally
from mibes.learning.settings import Settings
from mibes.learning.study_hints import Candidates, StudyHints
from mibes.zone_store.store import ZoneStore

if TYPE_CHECKING:
    from pandas import DataFrame

R = TypeVar("R")  # the task's own form of records
Inputs = NDArray[np.float32]
Scorer = Callable[[Inputs], Logits]  # a network or a released model
Shapes = dict[str, tuple[int, ...]]
Sums = dict[str, NDArray[Any]]  # arrays that add up across zones, by name

SCORING_BATCH = 1024
NO_RECORDS = "no-records"


@dataclass(frozen=True)
class Dataset(Generic[R]):
    """Files given with `--data`: as a whole, and as each node would hold them."""

    layout: Layout
    whole: R
    nodes: dict[str, R]
    groups: list[str]  # oldest first
    simulated: bool
    presplit: bool = False  # its examples' parts say which groups are for testing, so none needs to be named
    notes: tuple[str, ...] = ()  # for reports
    facts: Mapping[str, Any] = field(default_factory=dict)  # that a plan starts with, such as the classes

    def plan(self, task: str, settings: S, hold_out: tuple[str, ...] | None) -> Plan[S]:
        return Plan(task, self.layout, settings, hold_out=hold_out, facts=self.facts)


class Task(ABC, Generic[S, R]):
    settings_type: type[Settings] = Settings
    scoring: Scoring[Any] = BinaryScoring()
    study: ClassVar[StudyHints] = StudyHints()
    predict_columns: ClassVar[tuple[str, ...]]
    group_word: ClassVar[str] = "group"  # what is never split between training and testing, such as a patient
    is_about_people: ClassVar[bool] = True  # each group is a person, whom the privacy settings protect
    trains_on_few: ClassVar[bool] = False  # a move may rest on fewer people than a statistic may
    scoring_batch: ClassVar[int] = SCORING_BATCH
    caveat: ClassVar[str] = ""  # for every report
    warm_start: ClassVar[bool] = False  # a site's run goes on from its model in use, as it has few labels
    # Why a node may have nothing to train on. It sends only the code, and each text completes "The node ...".
    shortages: ClassVar[Mapping[str, str]] = {NO_RECORDS: "has no records"}

    # Records

    @abstractmethod
    def read(self, paths: Sequence[Path]) -> Dataset[R]:
        """From users' files."""

    @abstractmethod
    def load(self, store: ZoneStore) -> R:
        """From a node's store."""

    def shortage(self, records: R) -> str:
        """The key in `shortages` that says why these records give nothing to train on."""
        return next(iter(self.shortages))

    # Examples

    @abstractmethod
    def examples(self, records: R, plan: Plan[S]) -> Examples:
        """They depend on the plan's layout, and never on its settings."""

    @abstractmethod
    def inputs(self, examples: Examples, plan: Plan[S], rng: np.random.Generator | None = None) -> Inputs:
        """The one path from examples to features. With `rng`, the examples may be augmented for training."""

    def emphasis(self, examples: Examples, plan: Plan[S]) -> NDArray[np.int64] | int:
        """How often training shows each example."""
        return 1

    def divide(self, examples: Examples, plan: Plan[S]) -> splits.Parts:
        if plan.settings.epsilon:
            return splits.divide_for_good(examples)
        return splits.divide(examples, plan, needs_validation=isinstance(self, Calibrated))

    def candidates(self, records: R, plan: Plan[S]) -> Candidates | None:
        """For the leak audit, which is left out with None."""
        return None

    # The network

    @abstractmethod
    def input_count(self, plan: Plan[S]) -> int: ...

    def classes(self, plan: Plan[S]) -> Sequence[str]:
        return ("no", "yes")

    def output_count(self, plan: Plan[S]) -> int:
        """Two classes need only one logit."""
        count = len(self.classes(plan))
        return 1 if count == 2 else count

    def network_sizes(self, plan: Plan[S]) -> Mapping[str, Any]:
        """Further arguments for the function that builds the network."""
        return {}

    # Answers

    @abstractmethod
    def predict(self, paths: Sequence[Path], plan: Plan[S], scorer: Scorer) -> Iterator[Sequence[object]]:
        """Rows under `predict_columns`, from files that need no labels."""

    def logits(self, examples: Examples, plan: Plan[S], scorer: Scorer) -> Logits:
        """What `scoring` takes. A task with thresholds overrides this to apply them, so that the answers of
        several models, each with its own thresholds, can be scored together."""
        none = np.zeros((0, self.output_count(plan)), np.float32)
        return np.vstack(
            [none, *(scorer(self.inputs(block, plan)) for block in examples.blocks(self.scoring_batch))]
        )

    def notes(self, plan: Plan[S]) -> list[str]:
        """What a report should say of a plan that has been trained."""
        return []

    def misfit(self, trained: Layout, present: Layout) -> str | None:
        """Why a model cannot be used in the present building, or None if it can. See `Layout.adapted`."""
        return None

    def outdated(self, trained: Layout, present: Layout) -> list[str]:
        """For a model that can be used: sentences on what it lacks, each with the remedy."""
        return []

    def forgotten(self, earlier: Plan[S], later: Plan[S]) -> str | None:
        """What a later model has not learned, though an earlier one had. That stops its release."""
        return None


class Standardised(ABC, Generic[S]):
    """Its inputs are scaled by `plan.scale`, which comes from the sums of all nodes before the first round."""

    @abstractmethod
    def standardised_count(self, plan: Plan[S]) -> int: ...

    def unscaled(self, examples: Examples, plan: Plan[S]) -> NDArray[np.floating[Any]]:
        """A row for each example, of the columns that need a scale. NaN is a blank."""
        return np.asarray(examples.source[examples.index, : self.standardised_count(plan)])

    def usual_scale(self, plan: Plan[S]) -> Scale | None:
        """From public knowledge. It serves under differential privacy, and when no node may send its moments."""
        return None


class Solved(ABC, Generic[S]):
    """Before the first round, its network is solved in closed form from sums over all nodes' examples.

    The network is a `SolvableModule`, which turns the totals into its weights.
    """

    @abstractmethod
    def start_shapes(self, plan: Plan[S]) -> Shapes:
        """Of the sums. With none, this plan's network starts from random weights."""

    @abstractmethod
    def start_sums(self, examples: Examples, plan: Plan[S], hidden: Scorer, rng: np.random.Generator) -> Sums:
        """`hidden` is the network's fixed part. Each array must be a sum over the examples."""

    def facts(self, totals: Sums, plan: Plan[S]) -> Mapping[str, Any]:
        """Whatever else follows from the totals, as JSON. It becomes `plan.facts`."""
        return {}


class Calibrated(ABC, Generic[S]):
    """It has `plan.thresholds`, which are chosen on a validation part after the last round."""

    @abstractmethod
    def calibration_size(self, plan: Plan[S]) -> int: ...

    @abstractmethod
    def calibration_tally(self, examples: Examples, scorer: Scorer, plan: Plan[S]) -> Tally:
        """Counts from validation examples, which add up across zones."""

    @abstractmethod
    def thresholds(self, tally: Tally, plan: Plan[S]) -> Thresholds: ...


class OwnColumns(ABC, Generic[S, R]):
    """Its files have the user's own columns, which the settings describe. The nodes first agree on them."""

    @abstractmethod
    def read_as(self, paths: Sequence[Path], settings: S) -> Dataset[R]: ...

    @abstractmethod
    def load_files(self, paths: Sequence[Path], settings: S) -> R:
        """A live node's own files, of which there may be none."""

    @abstractmethod
    def save_frame(self, frame: "DataFrame", folder: Path) -> Path:
        """As a file that it can read."""

    @abstractmethod
    def schema_shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def schema_sum(self, examples: Examples, plan: Plan[S]) -> NDArray[np.float64]:
        """What this node's columns are, in a form that adds up."""

    @abstractmethod
    def facts_of_schema(self, total: NDArray[np.float64], plan: Plan[S]) -> Mapping[str, Any]:
        """They become `plan.facts`."""


class Lossy(ABC, Generic[R]):
    """Its data comes by radio, so a study asks what losing some of it costs."""

    @abstractmethod
    def read_with_loss(self, paths: Sequence[Path], share: float) -> Dataset[R]:
        """Without that share of what was sent, chosen the same way each time."""

    def read(self, paths: Sequence[Path]) -> Dataset[R]:
        return self.read_with_loss(paths, 0.0)

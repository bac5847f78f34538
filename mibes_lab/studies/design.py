"""What a study tries. Each arm changes one thing from the study's own choices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from mibes.core.errors import MibesError
from mibes.core.layout import Layout
from mibes.learning import own_code
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.privacy.private_runs import FEWEST_AT_A_NODE, objection_to_noise
from mibes.learning.settings import Settings
from mibes.learning.task import Lossy

# The paper has no bounds, and none of what a task adds to it.
PLAIN = {"bounds": False, "drift_correction": False, "balance": False, "momentum": 0.0}
PAPERS_FIVE: dict[str, dict[str, Any]] = {
    **{name: {**PLAIN, "strategy": name} for name in ("fedavg", "fedprox", "hier-fl", "sa-hfl")},
    "sa-hfl-transformer": {**PLAIN, "strategy": "sa-hfl", "network": "transformer"},
}
PLAIN_METHODS = {
    **PAPERS_FIVE,
    "sa-hfl-equal-zones": {**PLAIN, "strategy": "sa-hfl", "equal_zones": True},
    **{name: {**PLAIN, "strategy": name} for name in ("fedadam", "scaffold")},
}
FINE_TUNED = "fine-tuned"
METHODS = (*PLAIN_METHODS, FINE_TUNED)
BASELINES = ("rule", "local", "pooled")
MOST_SEEDS = 100
NO_SEVERITY = "without severity"
SPLITS = ("group", "stratified", "zone", "chronological")
PARTITIONS = ("natural", "dirichlet", "redrawn", "dirichlet-9", "redrawn-9")
SECTIONS = {
    "comparison": "Methods",
    "variants": "Other inputs and networks",
    "partitions": "Partitions",
    "splits": "Splits",
    "beta": "The share of severity, β",
    "ablation": "Adding one component at a time",
    "dropout": "Client dropout",
    "update-loss": "Lost updates",
    "packet-loss": "Radio packet loss",
    "rare": "One event in ten kept for training",
    "privacy": "Privacy",
}
NO_NOISE = "no noise"
OVERFITTED = "overfitted on purpose"
EPSILONS = (8.0, 3.0, 1.0)
FEWEST_AUDITED = 20  # groups
OVERFITTED_GROUPS = 150  # at each node


def title_of(method: str) -> str:
    """The default is sa-hfl too, so a report must not call the paper's bare configuration by that name alone."""
    return f"plain {method}" if method in PLAIN_METHODS else method


def known_methods(names: Sequence[str]) -> tuple[tuple[str, ...], dict[str, dict[str, Any]]]:
    """Those that are built in, and the settings for those that name a strategy as `module:name`."""
    built_in = tuple(name.lower() for name in names if not own_code.is_own(name))
    return built_in, {name: {"strategy": name} for name in names if own_code.is_own(name)}


@dataclass(frozen=True)
class Arm:
    """Two arms that are equal are run once."""

    settings: Settings
    split: str
    partition: str
    packet_loss: float
    alpha: float
    kind: Literal["federated", "rule", "local", "pooled", "fine-tuned"] = "federated"
    dropout: float = 0.0
    update_loss: float = 0.0
    events_kept: float = 1.0
    groups_kept: int | None = None  # at each node, for training


@dataclass(frozen=True)
class Design:
    task: str
    paths: tuple[Path, ...]
    changes: Mapping[str, Any] = field(default_factory=dict)
    quick: bool = False
    split: str = "group"
    partition: str = "natural"
    packet_loss: float = 0.0
    sections: tuple[str, ...] = ()  # none means all
    methods: tuple[str, ...] = ()  # with no own ones either, none means all
    events_kept: float = 1.0
    own_methods: Mapping[str, Mapping[str, Any]] = field(
        default_factory=dict
    )  # changes to the default, by name
    seeds: tuple[int, ...] = (42,)  # the first also draws the folds, which all of them share
    alpha: float = 0.3  # of Dirichlet partitions

    def __post_init__(self) -> None:
        choices = {"split": SPLITS, "partition": PARTITIONS, "section": SECTIONS, "method": METHODS}
        given = {
            "split": [self.split],
            "partition": [self.partition],
            "section": self.sections,
            "method": self.methods,
        }
        for word, known in choices.items():
            if unknown := [name for name in given[word] if name not in known]:
                raise MibesError(f"There is no {word} {unknown[0]!r}. Use one of: {', '.join(known)}.")
        if not get_task(self.task).study.rare_events and (self.events_kept < 1 or "rare" in self.sections):
            raise MibesError(f"{self.task} has no single events to make rare.")
        if not isinstance(get_task(self.task), Lossy) and (
            self.packet_loss or "packet-loss" in self.sections
        ):
            raise MibesError(f"{self.task} has no packets to lose.")
        self._check_numbers()
        if taken := self.own_methods.keys() & {"federated", NO_SEVERITY, *BASELINES, *METHODS}:
            raise MibesError(f"There is a method called {min(taken)!r} already. Give yours another name.")
        for changes in (*self.own_methods.values(), *({"seed": seed} for seed in self.seeds)):
            self.arm(changes)

    def _check_numbers(self) -> None:
        if not 1 <= len(self.seeds) <= MOST_SEEDS:
            raise MibesError(f"A study takes 1 to {MOST_SEEDS} seeds.")
        if not 0.001 <= self.alpha <= 1000:
            raise MibesError("Dirichlet's alpha must be from 0.001 to 1000.")
        if not 0 <= self.packet_loss <= 0.95 or not 0 < self.events_kept <= 1:
            raise MibesError("packet_loss may be up to 0.95, and events_kept must be above 0 and up to 1.")

    @property
    def most_folds(self) -> int:
        return 3 if self.quick else 10

    def arm(self, changes: Mapping[str, Any] = {}) -> Arm:
        base = {**(get_task(self.task).study.quick if self.quick else {}), **self.changes}
        settings = make_settings(self.task, {**base, **changes})
        return Arm(
            settings, self.split, self.partition, self.packet_loss, self.alpha, events_kept=self.events_kept
        )

    def papers_arm(self, changes: Mapping[str, Any]) -> Arm:
        """With the task's network as the paper has it, whatever the task ships."""
        hints = get_task(self.task).study
        quick = {**hints.quick, **hints.quick_paper} if self.quick else {}
        settings = make_settings(self.task, {**hints.paper, **quick, **self.changes, **changes})
        return replace(self.arm(), settings=settings)

    def _compared(self) -> dict[str, Arm]:
        """Unless they are asked for by name, methods that do not suit the task or the settings are left out."""
        is_wanted = not self.own_methods and (not self.sections or "comparison" in self.sections)
        arms = {}
        for name in self.methods or (METHODS if is_wanted else ()):
            try:
                arms[name] = self._method(name)
            except MibesError:
                if self.methods:
                    raise
        return arms | {name: self.arm(changes) for name, changes in self.own_methods.items()}

    def _method(self, name: str) -> Arm:
        if name != FINE_TUNED:
            return self.papers_arm(PLAIN_METHODS[name])
        if self.arm().settings.epsilon:
            raise MibesError("Fine-tuning adds no noise, so it does not go with epsilon.")
        return replace(self.arm(), kind="fine-tuned")

    def privacy_arms(self, group_count: int, node_count: int) -> dict[str, Arm]:
        """Empty where there is nobody to audit. Those with noise are left out where it would mean nothing."""
        task = get_task(self.task)
        if not task.is_about_people or group_count < FEWEST_AUDITED:
            if "privacy" in self.sections:
                raise MibesError(
                    f"The privacy audit needs a task about people, and {FEWEST_AUDITED} of them."
                )
            return {}
        plain = self.arm({"epsilon": None})
        overfitted = self.arm({"epsilon": None, **task.study.overfitting})
        arms = {NO_NOISE: plain, OVERFITTED: replace(overfitted, groups_kept=OVERFITTED_GROUPS)}

        def noisy(epsilon: float) -> Arm:
            return replace(plain, settings=make_settings(self.task, {**self.changes, "epsilon": epsilon}))

        plan = Plan(self.task, Layout(), noisy(EPSILONS[0]).settings)
        if not objection_to_noise(plan, group_count) and group_count >= 2 * FEWEST_AT_A_NODE * node_count:
            arms[f"as few {task.group_word}s, with ε = 3"] = replace(
                noisy(3.0), groups_kept=OVERFITTED_GROUPS
            )
            arms |= {f"ε = {epsilon:g}": noisy(epsilon) for epsilon in EPSILONS}
        return arms

    def arms(self, group_count: int, node_count: int) -> dict[str, dict[str, Arm]]:
        """By section and name. The shipped default and its baselines are always there."""
        task = get_task(self.task)
        arm = self.arm
        papers_arm = self.papers_arm
        ours = arm()
        rates = (0.3,) if self.quick else (0.1, 0.2, 0.3)
        focal = {**PAPERS_FIVE["fedavg"], "focal_gamma": ours.settings.focal_gamma or 2.0}
        sections = {
            "comparison": {
                "federated": ours,
                **{kind: replace(ours, kind=kind) for kind in ("rule", "local", "pooled")},
                **self._compared(),
            },
            "variants": {
                "as shipped": ours,
                **{name: arm(changes) for name, changes in task.study.variants.items()},
            },
            "partitions": {name: replace(ours, partition=name) for name in PARTITIONS},
            "splits": {name: replace(ours, split=name) for name in SPLITS},
            "beta": {
                f"{beta:g}": arm({"beta": beta})
                for beta in ((0, 0.7, 1) if self.quick else (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1))
            },
            "ablation": {
                "cross-entropy": papers_arm({**focal, "focal_gamma": 0.0, "focal_alpha": 0.5}),
                "with focal loss": papers_arm(focal),
                "with the proximal term": papers_arm({**focal, "strategy": "fedprox"}),
                "with zones": papers_arm({**focal, "strategy": "hier-fl"}),
                "with severity": papers_arm({**focal, "strategy": "sa-hfl"}),
                "as shipped": ours,
            },
            "dropout": {f"{rate:g}": replace(ours, dropout=rate) for rate in (0, *rates)},
            "update-loss": {f"{rate:g}": replace(ours, update_loss=rate) for rate in (0, *rates)},
            "packet-loss": {
                f"{rate:g}": replace(ours, packet_loss=rate)
                for rate in ((0, 0.54) if self.quick else (0, 0.25, 0.54, 0.75))
            },
        }
        if not isinstance(task, Lossy):
            del sections["packet-loss"]
        if task.study.rare_events:
            compared = sections["comparison"]
            compared[NO_SEVERITY] = arm({"beta": 0.0})
            sections["rare"] = {
                name: replace(compared[name], events_kept=0.1)
                for name in ("federated", NO_SEVERITY, "local", "pooled")
            }
        if privacy_arms := self.privacy_arms(group_count, node_count):
            sections["privacy"] = privacy_arms
        return {
            name: arms
            for name, arms in sections.items()
            if name in ("comparison", *(self.sections or SECTIONS))
        }

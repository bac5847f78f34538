"""What a study tries. Each arm changes one thing from the study's own choices."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from mibes.core.errors import MibesError
from mibes.core.layout import Layout
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.private_runs import FEWEST_AT_A_NODE, objection_to_noise
from mibes.learning.settings import Settings
from mibes.learning.task import Lossy

# The paper has no bounds, and none of what a task adds to it.
PLAIN = {"bounds": False, "drift_correction": False, "balance": False, "momentum": 0.0}
PAPERS_FIVE: dict[str, dict[str, Any]] = {
    **{name: {**PLAIN, "strategy": name} for name in ("fedavg", "fedprox", "hier-fl", "sa-hfl")},
    "sa-hfl-transformer": {**PLAIN, "strategy": "sa-hfl", "network": "transformer"},
}
METHODS = {**PAPERS_FIVE, "sa-hfl-equal-zones": {**PLAIN, "strategy": "sa-hfl", "equal_zones": True}}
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


@dataclass(frozen=True)
class Arm:
    """Two arms that are equal are run once."""

    settings: Settings
    split: str
    partition: str
    packet_loss: float
    kind: Literal["federated", "rule", "local", "pooled"] = "federated"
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
    methods: tuple[str, ...] = ()
    events_kept: float = 1.0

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
        self.arm()

    @property
    def most_folds(self) -> int:
        return 3 if self.quick else 10

    def arm(self, changes: Mapping[str, Any] = {}) -> Arm:
        base = {**(get_task(self.task).study.quick if self.quick else {}), **self.changes}
        settings = make_settings(self.task, {**base, **changes})
        return Arm(settings, self.split, self.partition, self.packet_loss, events_kept=self.events_kept)

    def papers_arm(self, changes: Mapping[str, Any]) -> Arm:
        """With the task's network as the paper has it, whatever the task ships."""
        hints = get_task(self.task).study
        quick = {**hints.quick, **hints.quick_paper} if self.quick else {}
        settings = make_settings(self.task, {**hints.paper, **quick, **self.changes, **changes})
        return replace(self.arm(), settings=settings)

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
        networks = get_args(task.settings_type.model_fields["network"].annotation) or ("mlp", "transformer")
        methods = {name: METHODS[name] for name in self.methods or METHODS}
        if self.sections and "comparison" not in self.sections:
            methods = {}
        rates = (0.3,) if self.quick else (0.1, 0.2, 0.3)
        focal = {**PAPERS_FIVE["fedavg"], "focal_gamma": ours.settings.focal_gamma or 2.0}
        sections = {
            "comparison": {
                "federated": ours,
                **{kind: replace(ours, kind=kind) for kind in ("rule", "local", "pooled")},
                **{
                    name: papers_arm(c)
                    for name, c in methods.items()
                    if c.get("network", networks[0]) in networks
                },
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

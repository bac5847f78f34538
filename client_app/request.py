"""One message from the server, and what a node makes of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from flwr.app import RecordDict

from client_app.home import Home
from client_app.work import Work
from mibes.learning.messages import flower_keys as keys
from mibes.learning.plan import Plan
from mibes.learning.privacy.small_groups import People
from mibes.learning.release.released_model import Model
from mibes.learning.splits import stable_hash
from mibes.learning.task import Scorer, Sums

if TYPE_CHECKING:
    from mibes.training.network import Network

Note = dict[str, str | bool]


@dataclass(frozen=True)
class Answer:
    sums: Sums
    examples: int
    severe: int
    note: Note
    people: People = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    content: RecordDict
    work: Work
    work_for: Callable[[Plan[Any]], Work]  # the same records, under another plan
    home: Home
    note: Note = field(default_factory=dict)  # goes back with the answer

    @property
    def config(self) -> Mapping[str, Any]:
        return self.content.config_records[keys.CONFIG]

    def rng(self, server_round: int) -> np.random.Generator:
        node = stable_hash(self.config[keys.NODE])
        return np.random.default_rng([self.work.plan.settings.seed, server_round, node])

    def network(self) -> "Network":
        """With the weights that were sent, if any were."""
        from mibes.training.network import Network

        model = self.content.array_records.get(keys.MODEL)
        return Network(self.work.plan, model[keys.WEIGHTS].numpy() if model else None)

    def contestants(self) -> dict[str, tuple[Work, Scorer | None]]:
        """The new model, the rule and the rivals, each with the same held-out records under its own plan."""
        plan = self.work.plan
        found: dict[str, tuple[Work, Scorer | None]] = {
            keys.MODEL: (self.work, self.network().score),
            keys.RULE: (self.work, None),
        }
        rivals: Mapping[str, Any] = self.content.config_records.get(keys.RIVALS, {})
        for name, contents in rivals.items():
            model = Model(contents)
            model.adapt(plan.task, plan.layout)
            its_plan = replace(model.plan, task=plan.task, hold_out=plan.hold_out)
            found[name] = self.work_for(its_plan.with_settings(epsilon=plan.settings.epsilon)), model.score
        return found

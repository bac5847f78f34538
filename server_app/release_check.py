"""Decide whether a newly trained model takes over at a site."""

from pathlib import Path
from typing import Any

from mibes.core.errors import MibesError
from mibes.core.layout import Layout
from mibes.learning.lookup import get_task
from mibes.learning.messages import flower_keys as keys
from mibes.learning.plan import Plan
from mibes.learning.privacy.private_scoring import nodes_scoring
from mibes.learning.release.released_model import Model
from mibes.learning.release.releases import Releases
from mibes.learning.release.run_record import Attendance, Run

# Training again on the same records makes the same model, so a new one must differ from it by a clear gain.
GAIN_OVER_ROLLED_BACK = 0.01
MOST_ROLLED_BACK = 3  # that the nodes are asked to score


class ReleaseCheck:
    def __init__(self, releases: Releases, layout: Layout) -> None:
        self._releases = releases
        self._layout = layout
        self._task = get_task(releases.task)
        self.in_use = self._usable(releases.in_use_path)

    def rivals(self) -> dict[str, Model]:
        """The models that a new one must beat, except any that was made for the building as it used to be."""
        versions = self._releases.versions()
        later = [number for number in self._releases.rolled_back() if number > (self._releases.in_use() or 0)]
        models = {
            str(number): self._usable(versions[number])
            for number in later[-MOST_ROLLED_BACK:]
            if number in versions
        }
        models[keys.IN_USE] = self.in_use
        return {name: model for name, model in models.items() if model and not model.notices}

    def consider(self, contents: bytes, plan: Plan[Any], run: Run) -> str:
        """Release the model if it has earned that. Returns the decision, in words."""
        if objection := self._objection(plan, run):
            return f"Not released: {objection}."
        return f"Released as version {self._releases.add(contents)}."

    def _objection(self, plan: Plan[Any], run: Run) -> str | None:
        merit = nodes_scoring(plan).merit
        if not run.has_quorum_of_scores:
            return f"a release needs the scores of {run.closing.quorum} nodes, and {'; '.join(run.closing.missing())}"
        if self.in_use and (lost := self._task.forgotten(self.in_use.plan, plan)):
            return f"{lost}, which the model in use knows. Survey again, and train"
        if self.in_use and run.start and (away := _left_out(run.start, run.closing)):
            return f"it was solved and scored without {', '.join(away)}. Train again when every node is connected"
        ours = merit(run.metrics)
        if ours is None:
            return f"the zones have too little from any validation {self._task.group_word} to show whether it is better"
        for name, metrics in (("the rule", run.rule), ("the model in use", run.in_use)):
            if (theirs := merit(metrics)) is not None and ours <= theirs:
                return f"it scores {ours:.3f}, and {name} {theirs:.3f}"
        for number, metrics in run.rolled_back.items():
            if (theirs := merit(metrics)) is not None and ours < theirs + GAIN_OVER_ROLLED_BACK:
                return (
                    f"it scores {ours:.3f}, which is no clear gain on the {theirs:.3f} of version {number}, and that "
                    "was rolled back. To use it all the same, give the run's folder to `mibes models add`"
                )
        return None

    def _usable(self, path: Path) -> Model | None:
        try:
            model = Model(path)
        except MibesError:
            return None
        return None if model.adapt(self._releases.task, self._layout) else model


def _left_out(start: Attendance, closing: Attendance) -> list[str]:
    """Such a node's records are missing from the model, and the others' scores cannot show what that costs."""
    return sorted((start.absent | start.refused).keys() & (closing.absent | closing.refused).keys())

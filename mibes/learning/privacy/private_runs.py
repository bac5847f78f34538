"""Whether a run can have differential privacy at all."""

from typing import Any

from mibes.core.errors import MibesError
from mibes.learning.lookup import get_task
from mibes.learning.plan import Plan
from mibes.learning.task import OwnColumns, Standardised

# With fewer groups, the noise is far larger than anything that they could teach.
FEWEST_AT_A_NODE = 100
FEWEST_IN_ALL = 500


def objection_to_noise(plan: Plan[Any], group_count: int | None = None) -> str | None:
    """`group_count` is known only where all the data is at hand."""
    task = get_task(plan.task)
    word = task.group_word
    if not task.is_about_people:
        return f"it would protect each {word}, and a building has only a few. Its model is meant to show them all"
    if group_count is not None and group_count < FEWEST_IN_ALL:
        return (
            f"it protects each {word}, and the data has {group_count}. With fewer than {FEWEST_IN_ALL}, "
            "the noise would leave nothing to learn from"
        )
    if (
        isinstance(task, Standardised)
        and not isinstance(task, OwnColumns)
        and task.standardised_count(plan)
        and not task.usual_scale(plan)
    ):
        return "the scale of its inputs would come from the records, as the task has no `usual_scale`"
    if plan.hold_out:
        return f"each {word} is then either trained on or scored for good, so none can be held out by name"
    return None


def check_noise(plan: Plan[Any], group_count: int | None = None) -> None:
    if plan.settings.epsilon and (objection := objection_to_noise(plan, group_count)):
        raise MibesError(f"{plan.task} cannot be trained with epsilon: {objection}.")


def needs_private_scale(plan: Plan[Any]) -> bool:
    """Nobody knows the usual values of a user's own columns."""
    task = get_task(plan.task)
    return (
        isinstance(task, OwnColumns) and isinstance(task, Standardised) and task.standardised_count(plan) > 0
    )

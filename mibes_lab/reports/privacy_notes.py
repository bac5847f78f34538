"""What a report says of how a run's records were protected."""

from typing import Any

from mibes.learning.lookup import get_task
from mibes.learning.plan import Plan
from mibes.learning.privacy.small_groups import FEWEST_PEOPLE
from mibes.learning.release.run_record import Run
from mibes.privacy import FEWEST_NODES


def privacy_summary(plan: Plan[Any]) -> dict[str, Any] | None:
    settings = plan.settings
    if not settings.epsilon:
        return None
    return {"epsilon": settings.epsilon, "delta": settings.delta, "unit": get_task(plan.task).group_word}


def privacy_notes(run: Run, plan: Plan[Any]) -> list[str]:
    notes = [_on_masks(run)]
    if run.closing.unscored:
        notes.append(
            f"The scores of {', '.join(run.closing.unscored)} were withheld, "
            f"as they would have rested on fewer than {FEWEST_PEOPLE} people."
        )
    if summary := privacy_summary(plan):
        notes.append(
            "All that the nodes sent, and so the model, is differentially private for each {unit}, with "
            "ε = {epsilon:g} and δ = {delta:g}. Scores from the nodes have noise in them. Scores from files "
            "have none, and are not covered.".format(**summary)
        )
    return notes


def _on_masks(run: Run) -> str:
    if not run.masked:
        return (
            f"Nothing was masked, as {run.unmasked_because}."
            if run.unmasked_because
            else "Nothing was masked."
        )
    fewest = min((len(done.nodes) for done in run.rounds if done.counted), default=0)
    if fewest < FEWEST_NODES:
        return (
            f"The nodes' sums were masked, but in some round only {fewest} had anything to train on. "
            "That round's total says much about their own updates."
        )
    return "The nodes' sums were masked, so the server saw only their totals."

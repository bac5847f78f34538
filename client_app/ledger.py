"""What differential privacy has cost a node, over all runs of one task. A cost is on disk before it is incurred.

A group is either trained on or scored, for good. So there are two accounts, and each may use the whole budget.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ValidationError

from client_app.memory import Memory
from mibes.core.errors import MibesError
from mibes.learning.privacy.small_groups import HELD_OUT, TRAINING

SUFFIX = "-ledger.json"
LEAST_SHARE = 0.5  # of what a run asks for. With that much left, it goes on with more noise
ROUNDING = 1e-9


class BudgetSpent(Exception):
    pass


class Entry(BaseModel):
    """One run. Its costs are those of `privacy.accounting`."""

    run: int
    started: datetime
    asked: float
    allowed: float
    spent: dict[str, float] = {TRAINING: 0.0, HELD_OUT: 0.0}
    counts: tuple[int, int] | None = None  # of groups and of severe ones, with noise. They are paid for once


class Ledger(BaseModel):
    version: Literal[1] = 1
    entries: list[Entry] = []

    def spent(self, account: str | None = None) -> float:
        """By one account or, with None, by the fuller one."""
        if account is None:
            return max(self.spent(TRAINING), self.spent(HELD_OUT))
        return sum(entry.spent[account] for entry in self.entries)


def read_ledger(memory: Memory, task: str) -> Ledger:
    """A damaged one raises, as starting afresh would forget what has been spent."""
    contents = memory.read(task + SUFFIX)
    try:
        return Ledger() if contents is None else Ledger.model_validate_json(contents)
    except ValidationError:
        raise MibesError(f"The ledger {task}{SUFFIX} is damaged. Restore it from a backup.") from None


class Allowance:
    """One run's part of the budget."""

    def __init__(self, memory: Memory, task: str, run: int, asked: float, budget: float) -> None:
        self._memory = memory
        self._task = task
        self._run = run
        self._asked = asked
        self._budget = budget

    def spend(self, account: str, share: float) -> float:
        """Returns the cost that this share of the run's allowance comes to."""
        with self._entry() as (ledger, entry):
            cost = share * entry.allowed
            left = min(entry.allowed - entry.spent[account], self._budget - ledger.spent(account))
            if cost > left + ROUNDING:
                raise BudgetSpent
            entry.spent[account] += cost
        return cost

    @property
    def counts(self) -> tuple[int, int] | None:
        with self._entry() as (_, entry):
            return entry.counts

    @counts.setter
    def counts(self, counts: tuple[int, int]) -> None:
        with self._entry() as (_, entry):
            entry.counts = counts

    @contextmanager
    def _entry(self) -> Iterator[tuple[Ledger, Entry]]:
        with self._memory.locked():
            ledger = read_ledger(self._memory, self._task)
            own = [entry for entry in ledger.entries if (entry.run, entry.asked) == (self._run, self._asked)]
            if not own:
                own.append(self._new_entry(ledger))
                ledger.entries += own
            yield ledger, own[0]
            self._memory.write(self._task + SUFFIX, ledger.model_dump_json(indent=1).encode())

    def _new_entry(self, ledger: Ledger) -> Entry:
        allowed = min(self._asked, self._budget - ledger.spent())
        if allowed < LEAST_SHARE * self._asked:
            raise BudgetSpent
        return Entry(run=self._run, started=datetime.now(UTC), asked=self._asked, allowed=allowed)

"""The residents, and who wore which tag when. A register never changes, so any thread may hold one."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from mibes.core.errors import MibesError
from mibes.core.records import Span
from mibes.site.schema import TagSection

MOST_PRESENT = 1000


@dataclass(frozen=True)
class Wearing:
    tag: int
    start_ms: int
    end_ms: int | None = None


@dataclass(frozen=True)
class Resident:
    id: int
    name: str  # empty for a tag that the site file lists without one
    wearings: tuple[Wearing, ...]  # the oldest first
    bedroom: str | None = None
    at_risk: bool = False
    away_ms: int | None = None  # when they were marked as away
    follows_site_file: bool = False  # until someone changes them in any other way

    @property
    def tag(self) -> int | None:
        """None once they have been discharged."""
        latest = self.wearings[-1]
        return latest.tag if latest.end_ms is None else None

    @property
    def shown_name(self) -> str:
        return self.name or f"Tag {self.wearings[-1].tag}"

    def label(self, tag: int) -> str:
        return f"{self.name} (tag {tag})" if self.name else f"Tag {tag}"

    def spans(self, now_ms: int) -> list[Span]:
        return [Span(each.tag, each.start_ms, each.end_ms or now_ms) for each in self.wearings]

    def without_tag(self, now_ms: int) -> "Resident":
        if self.tag is None:
            return self
        *earlier, latest = self.wearings
        ended = replace(latest, end_ms=max(now_ms, latest.start_ms))
        return replace(self, wearings=(*earlier, ended), away_ms=None)

    def with_tag(self, tag: int, now_ms: int) -> "Resident":
        if tag == self.tag:
            return self
        return replace(self, wearings=(*self.without_tag(now_ms).wearings, Wearing(tag, now_ms)))


class Listed(NamedTuple):
    """One row of an imported list."""

    name: str
    tag: int
    details: Mapping[str, Any]  # `bedroom` and `at_risk`, where the list has those columns


@dataclass(frozen=True)
class Register:
    version: Literal[1] = 1
    residents: tuple[Resident, ...] = ()
    next_id: int = 1
    erased_tags: tuple[int, ...] = ()  # that erased residents wore
    # Digests of the site file's entries under [tags]: those that have been taken over, and those of the erased
    file_entries: dict[int, str] = field(default_factory=dict)
    erased_entries: tuple[str, ...] = ()

    @cached_property
    def by_tag(self) -> dict[int, Resident]:
        return {resident.tag: resident for resident in self.residents if resident.tag is not None}

    @cached_property
    def returned_tags(self) -> frozenset[int]:
        """Those that someone has worn, and nobody wears now."""
        worn = {wearing.tag for resident in self.residents for wearing in resident.wearings}
        return frozenset({*worn, *self.erased_tags} - self.by_tag.keys())

    def wearer_at(self, tag: int, time_ms: int) -> Resident | None:
        """For a report that was held up. A clock that has been set back gives the present wearer."""
        for resident in self.residents:
            for wearing in resident.wearings:
                if wearing.tag == tag and wearing.start_ms <= time_ms < (wearing.end_ms or 0):
                    return resident
        return self.by_tag.get(tag)

    def label(self, tag: int) -> str:
        return self.by_tag[tag].label(tag) if tag in self.by_tag else f"Tag {tag}"

    def is_stranger(self, tag: int) -> bool:
        return bool(self.by_tag) and tag not in self.by_tag

    def with_id(self, resident_id: int) -> Resident:
        for resident in self.residents:
            if resident.id == resident_id:
                return resident
        raise MibesError("There is no such resident.")

    def named(self, name: str) -> Resident:
        """Two who share a name are told apart as on the console, such as `Ada (tag 7)`."""
        found = self._all_named(name)
        if len(found) == 1:
            return found[0]
        if not found:
            raise MibesError(f"There is no resident {name!r}. `mibes people` lists them.")
        labels = " or ".join(repr(resident.label(resident.wearings[-1].tag)) for resident in found)
        raise MibesError(f"Several residents have that name. Give {labels}.")

    # Each of these returns the register as it then is.

    def admit(self, name: str, tag: int, now_ms: int, **details: Any) -> "Register":
        """Someone who has been here before keeps their record."""
        known = self._all_named(name)
        if any(resident.tag is not None for resident in known):
            raise MibesError(f"{name} is already a resident. For another person, add something to the name.")
        if known:
            return self.change(known[-1], now_ms, tag=tag, **details)
        return self._added(Resident(self.next_id, name, (Wearing(tag, now_ms),), **details))

    def change(
        self, resident: Resident, now_ms: int, *, tag: int | None = None, **details: Any
    ) -> "Register":
        if name := details.get("name"):
            is_new_name = name.casefold() != resident.name.casefold()
            if is_new_name and self._all_named(name):
                raise MibesError(f"Another resident's record has the name {name}.")
        changed = resident if tag is None else resident.with_tag(tag, now_ms)
        if changed.tag is None and details.get("away_ms"):
            raise MibesError(f"{resident.shown_name} has been discharged.")
        return self._with(replace(changed, follows_site_file=False, **details))

    def discharge(self, resident: Resident, now_ms: int) -> "Register":
        if resident.tag is None:
            raise MibesError(f"{resident.shown_name} has already been discharged.")
        return self._with(replace(resident.without_tag(now_ms), follows_site_file=False))

    def with_list(self, rows: list[Listed], now_ms: int) -> "Register":
        """Tags may change hands among those who are listed. Nobody else is touched."""
        register = self
        for row in rows:
            if self._all_named(row.name) and (resident := self.named(row.name)).tag != row.tag:
                register = register._with(resident.without_tag(now_ms))
        for name, tag, details in rows:
            if register._all_named(name):
                register = register.change(register.named(name), now_ms, tag=tag, **details)
            else:
                register = register.admit(name, tag, now_ms, **details)
        return register

    def without(self, resident: Resident) -> "Register":
        tags = {wearing.tag for wearing in resident.wearings}
        entries = {_name_digest(tag, resident.name) for tag in tags} & set(
            map(_name_part, self.file_entries.values())
        )
        return replace(
            self,
            residents=tuple(other for other in self.residents if other.id != resident.id),
            erased_tags=tuple(sorted({*self.erased_tags, *tags})),
            erased_entries=(*self.erased_entries, *entries),
        )

    def following(self, entries: Mapping[int, TagSection], now_ms: int) -> "Register":
        """With whatever has changed under [tags] in the site file. Another name there is another person."""
        digests = {
            tag: f"{_name_digest(tag, entry.name or '')}:{entry.at_risk}" for tag, entry in entries.items()
        }
        if digests == self.file_entries:
            return self
        register = replace(self, file_entries=digests)
        is_first = self.next_id == 1  # so the tags may have been worn since before there was a register
        changed = [tag for tag in entries if digests[tag] != self.file_entries.get(tag)]
        for tag in [*(self.file_entries.keys() - entries.keys()), *changed]:
            wearer = register.by_tag.get(tag)
            is_replaced = tag in entries and wearer and wearer.name != (entries[tag].name or wearer.name)
            is_removed = tag not in entries and wearer and wearer.follows_site_file
            if (
                wearer
                and (is_replaced or is_removed)
                and _name_part(digests.get(tag, "")) not in self.erased_entries
            ):
                register = register._with(wearer.without_tag(now_ms))
        for tag in changed:
            if _name_part(digests[tag]) not in self.erased_entries:
                register = register._with_entry(tag, entries[tag], 0 if is_first else now_ms)
        return register

    def _with_entry(self, tag: int, entry: TagSection, since_ms: int) -> "Register":
        returning = [resident for resident in self._all_named(entry.name or "") if resident.tag is None]
        if wearer := self.by_tag.get(tag) or next(iter(returning), None):
            return self._with(replace(wearer.with_tag(tag, since_ms), at_risk=entry.at_risk))
        wearings = (Wearing(tag, since_ms),)
        return self._added(
            Resident(self.next_id, entry.name or "", wearings, at_risk=entry.at_risk, follows_site_file=True)
        )

    def _all_named(self, name: str) -> list[Resident]:
        wanted = " ".join(name.split()).casefold()
        return [
            resident
            for resident in self.residents
            if wanted
            in (resident.shown_name.casefold(), resident.label(resident.wearings[-1].tag).casefold())
        ]

    def _added(self, resident: Resident) -> "Register":
        self._check_tag(resident)
        return replace(self, residents=(*self.residents, resident), next_id=self.next_id + 1)

    def _with(self, changed: Resident) -> "Register":
        self._check_tag(changed)
        return replace(
            self, residents=tuple(changed if each.id == changed.id else each for each in self.residents)
        )

    def _check_tag(self, resident: Resident) -> None:
        if resident.tag is None:
            return
        wearer = self.by_tag.get(resident.tag)
        if wearer and wearer.id != resident.id:
            raise MibesError(
                f"Tag {resident.tag} is worn by {wearer.shown_name}. Discharge them, or give them another tag, first."
            )
        if not wearer and len(self.by_tag) >= MOST_PRESENT and resident.id == self.next_id:
            raise MibesError(f"A site may have up to {MOST_PRESENT:,} residents at a time.")


def _name_digest(tag: int, name: str) -> str:
    return hashlib.sha256(f"{tag} {name}".encode()).hexdigest()[:16]


def _name_part(entry_digest: str) -> str:
    return entry_digest.partition(":")[0]

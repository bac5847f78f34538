"""The simulated home as it would be after months of use. Its residents, staff and calls are made-up examples."""

import time
from typing import Any

import numpy as np

from gateway_bridge.alarms.journal import Journal
from gateway_bridge.alarms.records import Alarm, Change
from gateway_bridge.people.register_file import RegisterFile
from gateway_bridge.people.ward_book import Stay, WardBook
from mibes.core.times import DAY_MS, HOUR_MS
from mibes.site import Site
from mibes.tasks.radio.simulation.buildings import HOME, haunts_of
from mibes_cli.demo.example_home import zone_floors

STAFF = ("Nurse A", "Nurse B", "Carer C", "Carer D")


def home_settings() -> dict[str, Any]:
    """The zones and anchors of its site file."""
    return {
        "zones": {
            zone: {"floor": floor, "rooms": [name for name, room in HOME.rooms.items() if room.zone == zone]}
            for zone, floor in zone_floors(HOME).items()
        },
        "anchors": {
            anchor.name: {"zone": anchor.node, "room": anchor.room} for anchor in HOME.layout.anchors
        },
    }


def write_past_calls(site: Site, count: int, days: int) -> None:
    """Each is raised, answered and closed. Waits are longer at night."""
    rng = np.random.default_rng(0)
    residents = RegisterFile(site).read().residents
    until_ms = round(time.time() * 1000) - HOUR_MS
    changes = []
    for number, raised_ms in enumerate(
        np.sort(until_ms - rng.integers(days * DAY_MS, size=count)).tolist(), 1
    ):
        resident = residents[rng.integers(len(residents))]
        tag = resident.wearings[-1].tag
        room = str(rng.choice(haunts_of(tag, HOME)))
        is_night = raised_ms % DAY_MS < 6 * HOUR_MS
        wait_ms = round(rng.lognormal(np.log(70_000 if is_night else 35_000), 0.7))
        nurse = STAFF[number % len(STAFF)]
        alarm = Alarm(
            id=number,
            kind="button",
            key=f"button:{tag}",
            state="closed",
            text=f"{resident.label(tag)} called for help.",
            tag=tag,
            resident=resident.id,
            zone=HOME.rooms[room].zone,
            room=room,
            raised_ms=raised_ms,
            has_escalated=wait_ms > 120_000,
            answered_by=nurse,
            answered_ms=raised_ms + wait_ms,
            closed_by=nurse,
            closed_ms=raised_ms + wait_ms + 240_000,
            outcome="real",
        )
        changes += [
            Change(raised_ms, "raised", "bridge", alarm.text, alarm),
            Change(alarm.answered_ms, "acknowledged", nurse, "", alarm),
            Change(alarm.closed_ms, "closed", nurse, "", alarm),
        ]
    with Journal(site) as journal:
        journal.save([change.alarm for change in changes[::3]], changes, {}, journal.next_line)


def write_past_stays(site: Site, days: int) -> None:
    """Each resident changes room about every ten minutes by day, and is in their bedroom at night."""
    rng = np.random.default_rng(0)
    until_ms = round(time.time() * 1000) - 60_000
    with WardBook(site) as book:
        for resident in RegisterFile(site).read().residents:
            haunts = haunts_of(resident.wearings[-1].tag, HOME)
            edges_ms = until_ms - np.sort(rng.integers(days * DAY_MS, size=144 * days))[::-1]
            is_night = (edges_ms + 3 * HOUR_MS) % DAY_MS < 10 * HOUR_MS
            places = np.where(is_night, 0, rng.integers(len(haunts), size=len(edges_ms))).tolist()
            edges = edges_ms.tolist()
            book.add_stays(
                [
                    Stay(resident.id, *span, haunts[place])
                    for *span, place in zip(edges, edges[1:], places, strict=False)
                ]
            )

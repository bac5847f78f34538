"""Find one resident's alarms in the log."""

from contextlib import closing

from gateway_bridge.alarms.journal import is_intact, journal_paths
from gateway_bridge.alarms.recall import Recalled
from gateway_bridge.alarms.records import ALARM_JSON, Alarm
from gateway_bridge.people.register import Resident
from mibes.core.database import open_read_only
from mibes.core.salvage import rows_of
from mibes.site import Site


def is_theirs(alarm: Alarm, resident: Resident, now_ms: int) -> bool:
    """An alarm from before there was a register has only a name and a tag."""
    if alarm.resident is not None or alarm.tag is None:
        return alarm.resident == resident.id
    if alarm.named:
        return alarm.named.casefold() == resident.name.casefold()
    return not resident.name and any(
        span.holds(alarm.tag, alarm.raised_ms) for span in resident.spans(now_ms)
    )


def alarms_of(site: Site, resident: Resident, now_ms: int) -> dict[int, Alarm]:
    """By id."""
    query = """SELECT * FROM alarms
        WHERE json_valid(body) AND body ->> 'tag' >= 0 AND coalesce(body ->> 'resident' = ?, true)"""
    found = Recalled()
    for path in journal_paths(site):
        if path.exists():
            with closing(open_read_only(path)) as database:
                for row in rows_of(database, query, resident.id):
                    if is_intact("alarms", row):
                        found.add(ALARM_JSON.validate_json(row["body"]))
    return {alarm.id: alarm for alarm in found.alarms.values() if is_theirs(alarm, resident, now_ms)}

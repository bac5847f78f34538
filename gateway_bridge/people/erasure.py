"""`mibes people erase`: take one resident out of every store. It can be run again if it is interrupted."""

import shutil
import time
from contextlib import closing, suppress
from dataclasses import replace

from gateway_bridge.alarms.journal import Journal, journal_paths
from gateway_bridge.alarms.records import Alarm
from gateway_bridge.cli_channel import ask_bridge, list_open_alarms, tell_of_residents
from gateway_bridge.delivery.senders import LocalCourier, local_nodes
from gateway_bridge.delivery.spool import UNPLACED, Spool
from gateway_bridge.outputs.home_assistant import tag_topics
from gateway_bridge.people.alarms_of import alarms_of, is_theirs
from gateway_bridge.people.export import export_id
from gateway_bridge.people.export_parts import exports_folder
from gateway_bridge.people.name_sweep import name_pattern, sweep_files
from gateway_bridge.people.register import Resident
from gateway_bridge.people.register_file import RegisterFile
from gateway_bridge.people.ward_book import WardBook
from mibes.core.errors import MibesError
from mibes.core.salvage import Row
from mibes.messaging.mqtt_link import BrokerLink
from mibes.site import Site

WAIT_S = 5.0  # for the broker, and for the nodes that are connected
TYPED_EVENTS = (
    "closed",
    "noted",
    "corrected",
    "reopened",
    "recorded",
)  # whose details hold staff's own words
BEYOND_REACH = (
    "Backups, exports and printed reports that were made before now still hold them.",
    "So may trained models, pages that were sent, the system's log, and whatever reads your MQTT topics.",
    "ICU observations are kept by patient id and not by resident, so none was erased.",
)


def erase_resident(site: Site, resident: Resident) -> list[str]:
    """Returns sentences on what it could not reach."""
    now_ms = round(time.time() * 1000)
    for alarm in list_open_alarms(site).alarms:
        if alarm.kind != "fault" and is_theirs(alarm, resident, now_ms):
            raise MibesError(f"Alarm {alarm.id} of {resident.shown_name} is still open. Close it first.")
    file = RegisterFile(site)
    if resident.tag is not None:
        resident = file.change(lambda register, at_ms: register.discharge(resident, at_ms)).with_id(
            resident.id
        )
    tell_of_residents(site, forget=resident.id)

    _erase_from_log(site, resident)
    with WardBook(site) as book:
        book.erase(resident.id)
    shutil.rmtree(exports_folder(site) / export_id(resident), ignore_errors=True)
    notes = [*_erase_from_stores(site, resident), *_clear_retained(site, resident)]
    others = [other.name for other in file.read().residents if other.id != resident.id]
    file.change(lambda register, _: register.without(resident))
    notes += sweep_files(site, resident, others)
    tell_of_residents(site)
    if site.file.kit and any(entry.name == resident.name for entry in site.file.tags.values()):
        notes.append("Take the name out of the site folder that this kit came from, too.")
    return [*notes, *BEYOND_REACH]


def _erase_from_log(site: Site, resident: Resident) -> None:
    """Their calls stay, with their times and rooms. Staff's notes on those go, as they may say anything."""
    if not any(path.exists() for path in journal_paths(site)):
        return
    pattern = name_pattern(resident.name)

    def without_name(alarm: Alarm) -> Alarm:
        alarm = replace(alarm, text=alarm.text_without_name, resident=None, revision=alarm.revision + 1)
        if alarm.state == "closed":
            return alarm
        # This is a fault of their tag, which no bridge was running to clear.
        return replace(alarm, state="closed", closed_ms=round(time.time() * 1000))

    def edit_detail(row: Row) -> str:
        if row["alarm"] not in theirs:
            return str(pattern.sub("a former resident", row["detail"]))
        if row["event"] == "raised":
            return theirs[row["alarm"]].text
        return "" if row["event"] in TYPED_EVENTS else str(row["detail"])

    with Journal(site) as journal:
        found = alarms_of(site, resident, round(time.time() * 1000))
        theirs = {alarm_id: without_name(alarm) for alarm_id, alarm in found.items()}
        journal.rewrite(theirs.values(), edit_detail)


def _erase_from_stores(site: Site, resident: Resident) -> list[str]:
    with Spool(site) as spool:
        deliveries = spool.erase(resident.spans(round(time.time() * 1000)), [*site.layout.nodes, UNPLACED])
        with closing(LocalCourier(site, spool, local_nodes(site))) as courier:
            while courier.deliver():
                pass
        deadline_s = time.monotonic() + (WAIT_S if ask_bridge(site) else 0)
        while (waiting := spool.nodes_awaiting(deliveries)) and time.monotonic() < deadline_s:
            time.sleep(0.2)
    return [f"Node {node} is away. It will erase their records as soon as it is back." for node in waiting]


def _clear_retained(site: Site, resident: Resident) -> list[str]:
    """A running bridge does this itself, and any bridge does when it starts."""
    if not site.file.broker or ask_bridge(site):
        return []
    topics = [topic for wearing in resident.wearings for topic in tag_topics(site, wearing.tag)]
    with suppress(MibesError), BrokerLink(site, [site.topics.open_alarms]) as link:
        deadline_s = time.monotonic() + WAIT_S
        while not link.connected and time.monotonic() < deadline_s:
            time.sleep(0.05)
        for topic in [*topics, site.topics.open_alarms]:
            link.publish(topic, b"", retain=True)
        # The broker has done them all once it sends back the last.
        while link.connected and (message := link.receive(WAIT_S)):
            if not message.payload:
                return []
    return ["The broker could not be reached. The bridge clears their retained topics when it next connects."]

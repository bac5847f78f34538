"""`mibes people export`: all that the site holds about one resident."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict
from typing import Any

from gateway_bridge.alarms.recall import audit_rows
from gateway_bridge.cli_channel import ask_bridge
from gateway_bridge.delivery.senders import LocalCourier, local_nodes
from gateway_bridge.delivery.spool import Spool
from gateway_bridge.people.alarms_of import alarms_of
from gateway_bridge.people.export_parts import exports_folder, has_all_parts, read_parts
from gateway_bridge.people.register import Resident
from gateway_bridge.people.ward_book import Access, WardBook
from mibes.core.records import Span
from mibes.messaging.payloads import ExportRequest
from mibes.site import Site
from mibes.zone_store.personal import Tables, exported
from mibes.zone_store.store import ZoneStore

VERSION = 1
WAIT_S = 20.0  # for the nodes that are connected
AUDIT_COLUMNS = ("time_ms", "alarm", "event", "person", "zone", "room", "outcome", "detail", "found_in")


def export_id(resident: Resident) -> str:
    return f"{resident.id:x}"


def export_resident(site: Site, resident: Resident, by: str) -> dict[str, Any]:
    """A node that is away is listed under `waiting_for`. It answers when it returns, and the next export has it."""
    now_ms = round(time.time() * 1000)
    spans = resident.spans(now_ms)
    is_bridge_up = ask_bridge(site, flush=True) is not None
    with WardBook(site) as book:
        book.add_access(resident.id, Access(now_ms, by, "exported their records"))
        stays = [stay._asdict() for stay in book.stays(resident.id)]
        accesses = [access._asdict() for access in book.accesses(resident.id)]
    alarms = alarms_of(site, resident, now_ms)
    audit = [{name: row.get(name) for name in AUDIT_COLUMNS} for row in audit_rows(site, alarms)]

    with Spool(site) as spool:
        stores = {"bridge": _joined(spool.records_of(span) for span in spans)}
        stores |= _from_local_stores(site, spool, spans)
        remote = site.layout.nodes if site.file.broker else ()
        stores |= _from_nodes(
            site, spool, ExportRequest(id=export_id(resident), spans=spans), remote, is_bridge_up
        )
    return {
        "version": VERSION,
        "resident": asdict(resident),
        "alarms": [alarm.as_dict() for alarm in alarms.values()],
        "audit": audit,
        "stays": stays,
        "accesses": accesses,
        "stores": stores,
        "waiting_for": [node for node in remote if node not in stores],
    }


def _from_local_stores(site: Site, spool: Spool, spans: list[Span]) -> dict[str, Tables]:
    with closing(LocalCourier(site, spool, local_nodes(site))) as courier:
        while courier.deliver():
            pass
    found = {}
    for node in local_nodes(site):
        if site.store(node).exists():
            with ZoneStore(site.store(node)) as store:
                found[node] = _joined(exported(store.connection, spans))
    return found


def _from_nodes(
    site: Site, spool: Spool, request: ExportRequest, nodes: Iterable[str], is_bridge_up: bool
) -> dict[str, Tables]:
    folders = {node: exports_folder(site) / request.id / node for node in nodes}
    if not folders:
        return {}
    (exports_folder(site) / request.id).mkdir(mode=0o700, parents=True, exist_ok=True)
    for node, folder in folders.items():
        if not has_all_parts(folder):
            spool.ask_for_export(node, request)
    deadline_s = time.monotonic() + (WAIT_S if is_bridge_up else 0)
    while not all(map(has_all_parts, folders.values())) and time.monotonic() < deadline_s:
        time.sleep(0.2)
    found = {
        node: _joined(part.tables for part in read_parts(folder))
        for node, folder in folders.items()
        if has_all_parts(folder)
    }
    if len(found) == len(folders):
        shutil.rmtree(exports_folder(site) / request.id)
    return found


def _joined(parts: Iterable[Tables]) -> Tables:
    whole: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for part in parts:
        for table, rows in part.items():
            whole[table] += rows
    return dict(whole)

"""Keep each patient's alarm at their present bed, and make a silent bed a fault."""

from collections.abc import Sequence

from gateway_bridge.alarms.lifecycle import OpenAlarms
from gateway_bridge.alarms.model_alarms import Advisories, bed_place
from gateway_bridge.alarms.records import SILENT_BED, local_time
from gateway_bridge.now import Now
from mibes.learning.live import Bed


class Beds:
    def __init__(self, alarms: OpenAlarms, advisories: Advisories) -> None:
        self._alarms = alarms
        self._advisories = advisories
        self._beds: dict[tuple[str, str], dict[str, Bed]] = {}  # by task and node, and then by folded id

    def take(self, task: str, node: str, beds: Sequence[Bed], now: Now) -> None:
        """All of one node's patients."""
        self._beds[task, node] = {bed.patient.casefold(): bed for bed in beds}
        self._report_silent(task, node, now)
        for alarm in self._alarms.emergencies():
            if alarm.kind == task and alarm.tag is None:
                _, first_node, patient = alarm.key.removesuffix(f"/{alarm.id}").split(":", 2)
                if found := self._present_bed(task, first_node, patient):
                    present_node, bed = found
                    self._alarms.move(alarm, bed_place(present_node, bed.bed), bed.observed_ms, now)

    def is_gone(self, task: str, node: str, bed: Bed) -> bool:
        """Any thread may ask."""
        if not bed.is_silent:
            return False
        present_node, _ = self._present_bed(task, node, bed.patient) or (node, bed)
        retired_ms = self._advisories.retired_ms(f"{SILENT_BED}{task}:{node}:{bed.patient}")
        return present_node != node or bed.observed_ms <= retired_ms

    def _present_bed(self, task: str, first_node: str, patient: str) -> tuple[str, Bed] | None:
        """Another node counts only if it has observed the patient since the first one last did."""
        found = [
            (node, bed)
            for (own_task, node), beds in list(self._beds.items())
            if own_task == task and (bed := beds.get(patient.casefold()))
        ]
        return max(found, key=lambda pair: (pair[1].observed_ms, pair[0] == first_node), default=None)

    def _report_silent(self, task: str, node: str, now: Now) -> None:
        prefix = f"{SILENT_BED}{task}:{node}:"
        silent = {
            prefix + bed.patient: bed
            for bed in self._beds[task, node].values()
            if bed.is_silent and not self.is_gone(task, node, bed)
        }
        for key in [key for key in self._alarms.by_key if key.startswith(prefix) and key not in silent]:
            self._alarms.fault(key, None, now)
        for key, bed in silent.items():
            place = bed_place(node, bed.bed)
            since = local_time(bed.observed_ms)
            text = f"Patient {bed.patient}, in {place.room}, has had no observation since {since}."
            self._alarms.fault(key, text, now, can_retire=True, **place._asdict())

"""Correct each anchor's signal by its `offset_db`, before anything else sees or stores it."""

from mibes.core.records import STRONGEST_DBM, WEAKEST_DBM, Window
from mibes.site.schema import SiteFile


class Offsets:
    def __init__(self, file: SiteFile) -> None:
        self._anchors = {name.casefold(): anchor for name, anchor in file.anchors.items()}
        self._is_needed = any(anchor.offset_db for anchor in file.anchors.values())

    def corrected(self, window: Window) -> Window:
        """Another anchor may now be the strongest, and then the window is of that anchor's zone."""
        if not self._is_needed or window.rssi_dbm is None:
            return window
        if not window.readings:
            return window._replace(rssi_dbm=self._level(window.anchor, window.rssi_dbm))
        readings = [
            reading._replace(rssi_dbm=self._level(reading.anchor, reading.rssi_dbm))
            for reading in window.readings
        ]
        readings.sort(key=lambda reading: -reading.rssi_dbm)
        strongest = readings[0]
        listed = self._anchors.get(strongest.anchor.casefold())
        return window._replace(
            zone=listed.zone if listed else window.zone,
            anchor=strongest.anchor,
            rssi_dbm=strongest.rssi_dbm,
            readings=tuple(readings),
        )

    def _level(self, anchor: str, rssi_dbm: float) -> float:
        listed = self._anchors.get(anchor.casefold())
        if listed is None or not listed.offset_db:
            return rssi_dbm
        return round(min(max(rssi_dbm + listed.offset_db, WEAKEST_DBM), STRONGEST_DBM), 2)

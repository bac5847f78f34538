"""What expires and when, and how often routine changes are written."""

import pytest
from helpers import T0

from mibes.core.pacing import EARLY_WRITES, WritePacer
from mibes.core.records import Label, Window
from mibes.core.retention import believed_time_ms
from mibes.core.times import DAY_MS
from mibes.messaging.payloads import Delivery
from mibes.zone_store.store import ZoneStore


@pytest.mark.parametrize("now_ms", [T0 + DAY_MS, 10**14])
def test_routine_windows_expire_but_not_labels_their_lead_up_or_alarms(tmp_path, now_ms):
    def window(second, status=0):
        return Window(T0 + second * 1000, 1, "Zone_A", "ANCHOR_A", -60, None, status), True

    windows = [window(10, status=1), *map(window, (130, 290, 310, 420, 50_000, 86_400))]
    label = Label(1, T0 + 309_000, T0 + 311_000, "Lounge", "w")
    with ZoneStore(tmp_path / "zone.db") as store:
        store.add(Delivery(id="1", windows=windows, labels=[label]))
        store.expire(0.5, now_ms, monotonic_s=0)
        assert [(w.time_ms - T0) // 1000 for w in store.windows.own()] == [10, 290, 310, 50_000, 86_400]


def test_a_jump_of_the_clock_is_believed_only_after_a_whole_retention_period(tmp_path):
    def believed_hour(clock_hour, monotonic_hour):
        clock_ms = T0 + clock_hour * 3_600_000
        return (believed_time_ms(store.connection, 1, clock_ms, 3600 * monotonic_hour) - T0) / 3_600_000

    with ZoneStore(tmp_path / "zone.db") as store:
        assert believed_hour(0, 0) == 0
        assert [believed_hour(720 + hour, hour) for hour in range(1, 26)] == [*range(1, 24), 744, 745]
        assert believed_hour(26, 26) == 26  # the clock has been put right


@pytest.mark.parametrize("every_s", [1, 2, 10])
def test_no_stream_is_written_much_more_than_once_a_period(every_s):
    pacer = WritePacer(30)
    writes = 0
    for tenth in range(36_000):
        if tenth % (10 * every_s) == 0:
            pacer.changed(tenth / 10)
        if pacer.is_due(tenth / 10):
            pacer.written(tenth / 10)
            writes += 1
    assert 100 < writes <= 120 + EARLY_WRITES

"""The bridge's decisions about bytes, with the time passed in."""

import math
from collections import Counter

import pytest
from helpers import T0, merged, site_file
from hypothesis import given
from hypothesis import strategies as st

from gateway_bridge.intake.lines import Intake
from gateway_bridge.intake.shedding import Shedder
from gateway_bridge.intake.source_clock import SourceClock
from gateway_bridge.now import Now
from mibes.core.records import Reading, Window, summarise
from mibes.site.schema import SiteFile
from mibes.wire.gateway_row import MAX_REPORTS_A_SECOND, format_row

NOW = Now(100.0, T0 / 1000)
UNSIGNED = {"anchors": {"ANCHOR_A": {"unsigned": True}, "ANCHOR_B": {"unsigned": True}}}
ROW = b"5000,7,Zone_A,ANCHOR_A,-61,3,1\r\n"


def intake(**changes):
    return Intake(SiteFile.model_validate(merged(site_file(), changes)))


def later(seconds):
    return Now(NOW.monotonic_s + seconds, NOW.utc_s + seconds)


def test_the_papers_row_is_taken_as_it_is():
    assert intake().from_serial(ROW, NOW).windows == [Window(T0, 7, "Zone_A", "ANCHOR_A", -61, 3, 1)]


def test_bad_lines_are_counted_by_reason_and_a_cut_line_is_one_row():
    bridge = intake()
    junk = (
        b"\xff\xfeets Jul 29\ntimestamp,user,zone,anchor,rssi,seq,status\n1,2,3\n9,7,Z,A,0,,0\n"
        + b"x" * 99999
    )
    assert not bridge.from_serial(junk + b"\n" + ROW[:9], NOW).windows
    assert len(bridge.from_serial(ROW[9:], later(5)).windows) == 1
    assert bridge.rejected == {"noise": 1, "header": 1, "field_count": 1, "bad_rssi": 1, "too_long": 1}


@given(st.lists(st.binary(max_size=60) | st.text("0123456789,-.:|*#eAZ_\n", max_size=60).map(str.encode)))
def test_no_bytes_can_stop_the_next_alarm(chunks):
    bridge = intake(**UNSIGNED, bridge={"gateways": ["127.0.0.1"]})
    for chunk in chunks:
        bridge.from_serial(chunk, NOW)
        bridge.from_udp(b"ANCHOR_A," + chunk, "127.0.0.1", NOW)
    assert bridge.from_serial(b"\n" + ROW, NOW).windows[-1][1:7] == (7, "Zone_A", "ANCHOR_A", -61, 3, 1)


NAMES = st.text('ab,":|% é', min_size=1, max_size=6).map(lambda name: f"x{'_'.join(name.split())}")
READINGS = st.builds(Reading, NAMES, st.integers(-12700, -1).map(lambda n: n / 100), st.integers(1, 50))


@given(st.lists(READINGS, min_size=1, max_size=5).map(summarise), st.integers(0, 65535), st.integers(0, 1))
def test_our_row_arrives_as_it_was_sent(readings, tag, status):
    window = Window(T0, tag, "Zone_A", *readings[0][:2], 4, status, readings)
    assert intake().from_serial(format_row(window).encode(), NOW).windows == [window]


def test_rows_over_udp_need_a_listed_sender():
    bridge = intake(bridge={"gateways": ["127.0.0.2"]})
    assert not bridge.from_udp(ROW, "127.0.0.3", NOW).windows
    assert len(bridge.from_udp(ROW, "127.0.0.2", NOW).windows) == 1
    assert bridge.rejected == {"unlisted_sender": 1}


def test_plain_reports_in_both_forms_make_one_window():
    bridge = intake(**UNSIGNED)
    for line in (
        b"ANCHOR_A,Zone_A,7,0,-70,2,100",
        b"ANCHOR_B,Zone_B,7,-60,3,9000",
        b"ANCHOR_B,Zone_B,7,-62,3,9200",
    ):
        assert not bridge.from_udp(line, "127.0.0.1", NOW).windows
    assert not bridge.close_due(NOW.monotonic_s + 0.9)
    readings = (Reading("ANCHOR_B", -61, 2), Reading("ANCHOR_A", -70, 1))
    assert bridge.close_due(NOW.monotonic_s + 2) == [
        Window(T0 + 1000, 7, "Zone_B", "ANCHOR_B", -61, 3, 1, readings)
    ]


def test_plain_reports_from_an_anchor_not_marked_unsigned_are_refused():
    bridge = intake(**UNSIGNED)
    bridge.from_udp(b"ANCHOR_C,Zone_C,7,1,-70,2,100", "127.0.0.1", NOW)
    assert (bridge.close_due(math.inf), bridge.rejected) == ([], {"unsigned": 1})


@pytest.mark.parametrize(
    ("lines", "expected_ms"),
    [
        pytest.param([(5000, 0), (7000, 2.4)], [0, 2000], id="arrival-jitter-is-ignored"),
        pytest.param([(5000, 0), (65000, 0.1)], [0, 60_000], id="fast-replay"),
        pytest.param([(900_000, 0), (300, 8)], [0, 8000], id="reboot"),
        pytest.param([(2**32 - 500, 0), (500, 1.2)], [0, 1000], id="millis-wraps"),
        pytest.param(
            [(102_000, 0), (10_400_000, 2), (106_000, 4), (108_000, 6)],
            [0, 10_298_000, 4000, 6000],
            id="garbled-up",
        ),
        pytest.param(
            [(102_000, 0), (104, 2), (106_000, 4), (108_000, 6)], [0, 2000, 4000, 6000], id="garbled-down"
        ),
        pytest.param(
            [(5000, 0), (900_000, 0.1), (902_000, 0.2)], [0, 895_000, 897_000], id="gap-in-a-fast-replay"
        ),
        pytest.param([(T0 - 86_400_000, 0)], [-86_400_000], id="unix-is-kept"),
    ],
)
def test_device_time_is_mapped_to_utc_for_each_boot(lines, expected_ms):
    clock = SourceClock()
    assert [clock.to_utc_ms(str(stamp), later(at_s)) - T0 for stamp, at_s in lines] == expected_ms


@given(st.integers(1, 8), st.integers(0, 10**9))
def test_any_one_garbled_stamp_leaves_the_later_rows_right(place, garbled):
    clock = SourceClock()
    stamps = [garbled if step == place else 500_000 + 2000 * step for step in range(12)]
    times_ms = [clock.to_utc_ms(str(stamp), later(2 * step)) - T0 for step, stamp in enumerate(stamps)]
    assert times_ms[place + 1 :] == [2000 * step for step in range(place + 1, 12)]


@given(st.integers(401, 3000))
def test_shedding_keeps_whole_tags_at_about_the_stated_rate(tags):
    shedder = Shedder()
    for second in range(3):
        kept = Counter(tag for _ in range(10) for tag in range(tags) if shedder.admits(tag, 100 + second))
    assert set(kept.values()) == {10}
    assert kept.total() == pytest.approx(MAX_REPORTS_A_SECOND, rel=0.03)

"""The report on waits, the rota and the survey's needs, on figures worked out by hand."""

from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_bridge.console.survey import walk_name
from gateway_bridge.console.survey_needs import Need, needs_of, wants_check
from gateway_bridge.history.calls import CALL, NO_WAIT
from gateway_bridge.history.waits import wait_report
from gateway_bridge.now import Now
from gateway_bridge.rota import concerns

LONDON = ZoneInfo("Europe/London")


def calls(*rows):
    """Each is a time in UTC, a wait in ms, and a zone."""
    times_ms = [datetime.fromisoformat(f"{time}Z").timestamp() * 1000 for time, *_ in rows]
    return np.array(
        [(0, time_ms, *row[1:], 0, True) for time_ms, row in zip(times_ms, rows, strict=True)], CALL
    )


def test_days_and_hours_are_local_across_a_change_of_the_clocks():
    report = wait_report(
        calls(
            ("2026-10-24T23:30", 10_000, 0),  # 00:30 on the 25th, in summer time
            ("2026-10-25T00:30", 20_000, 0),  # 01:30, in summer time
            ("2026-10-25T01:30", 90_000, 1),  # 01:30 again
            ("2026-10-25T23:30", 40_000, 2),
            ("2026-10-26T12:00", NO_WAIT, 0),
        ),
        ["Ground", "Upper", None],
        LONDON,
    )
    assert report["by_day"] == [
        {"name": "2026-10-25", "calls": 4, "median_s": 20, "p90_s": 90, "longest_s": 90}
    ]
    assert [(hour["name"], hour["calls"]) for hour in report["by_hour"]] == [("00", 1), ("01", 2), ("23", 1)]
    longest_s = {floor["name"]: floor["longest_s"] for floor in report["by_floor"]}
    assert longest_s == {"Ground": 20, "Upper": 90, "Place unknown": 40}


@given(st.lists(st.integers(0, 5000), min_size=1))
def test_percentiles_agree_with_numpy(waits_s):
    overall = wait_report(
        calls(*(("2026-01-01T00:00", 1000 * wait_s, 0) for wait_s in waits_s)), ["A"], LONDON
    )["overall"]
    expected = np.percentile(waits_s, [50, 90, 100], method="inverted_cdf").tolist()
    assert [overall["median_s"], overall["p90_s"], overall["longest_s"]] == expected


def test_a_time_without_calls_has_an_empty_report():
    assert wait_report(calls(), [], LONDON) == {"overall": None, "by_day": [], "by_hour": [], "by_floor": []}


@pytest.mark.parametrize(
    ("floor", "goes_to_me"),
    [("Ground", True), ("Upper", False), pytest.param("Attic", True, id="uncovered"), (None, True)],
)
def test_a_call_goes_to_its_floor_or_else_to_all(floor, goes_to_me):
    assert concerns({"Ground"}, floor, covered={"Ground", "Upper"}) == goes_to_me


def test_a_room_has_enough_only_once_it_has_a_check_walk(ward):
    def walk(tag, is_check):
        return walk_name(tag, Now(0, 1e9), is_check=is_check)

    def lounge(seconds):
        return next(need for need in needs_of(ward.site, {"Lounge": seconds}) if need.room == "Lounge")

    seconds = Counter({walk(1, False): 500, walk(2, False): 500})
    assert lounge(seconds) == Need("Lounge", training_s=0, training_walks=0, check_s=60)
    assert wants_check([lounge(seconds)], under_way=[])
    assert lounge(seconds + Counter({walk(3, True): 60})).is_met


def test_of_two_phones_that_survey_at_once_one_makes_the_check_walk(ward):
    needs = needs_of(ward.site, {})
    assert [wants_check(needs, under_way) for under_way in ([], [False], [False, True])] == [
        False,
        True,
        False,
    ]

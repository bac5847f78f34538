"""A gateway CSV, however it was saved, gives the clean file's result or a message with the cause."""

import gzip
import json
import time
from datetime import UTC, datetime

import pytest
from helpers import T0, cli
from hypothesis import given
from hypothesis import strategies as st

from mibes.core.errors import MibesError
from mibes.readers.gateway_log import read_gateway_log

HEADER = ["timestamp", "user", "zone", "anchor", "rssi", "seq", "status"]
ROWS = [
    [str(T0), "1", "Zone_A", "ANCHOR_A", "-60.5", "", "0"],
    [str(T0 + 2000), "2", "Zone_B", "ANCHOR_B", "-70", "7", "1"],
    [str(T0 + 4000), "1", "Zone_A", "ANCHOR_A", "-64.5", "", "0"],
]


def text(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def timed(spell):
    return text([HEADER, *([spell(int(row[0]) // 1000), *row[1:]] for row in ROWS)])


def read(tmp_path, contents, name="log.csv"):
    (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return read_gateway_log(tmp_path / name)


CLEAN = text([HEADER, *ROWS])
SAVED = {
    "no-header": text(ROWS),
    "other-order": text([row[::-1] for row in [HEADER, *ROWS]]),
    "upper-case": text([[name.upper() for name in HEADER], *ROWS]),
    "semicolons-and-decimal-commas": text([HEADER, *ROWS], ";").replace(".", ","),
    "tabs": text([HEADER, *ROWS], "\t"),
    "bom-and-crlf": "\ufeff" + text([HEADER, *ROWS], end="\r\n"),
    "blank-rows": "\n" + CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "title": "Ward 3, trial of 5 January\n" + CLEAN,
    "a-column-of-notes": text([[*HEADER, "readings", "notes"], *([*row, "", "ok"] for row in ROWS)]),
    "grouped-digits": CLEAN.replace("1767600", "1\u202f767\u202f600\u202f"),
    "quoted": text([[f'"{cell}"' for cell in row] for row in [HEADER, *ROWS]]),
    "repeated-header": text([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "boot-noise": b"\xff\xfeets Jul 29 2019 12:21:46\r\nrst:0x1 (POWERON_RESET),boot:0x13\r\n"
    + CLEAN.encode(),
    "serial-monitor": "".join(f"08:00:0{n}.000 -> {line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "tera-term": "".join(f"[2026-01-31 14:05:10.120] {line}\n" for line in CLEAN.splitlines()),
    "coolterm": "".join(f"2026-01-31 14:05:10\t{line}\n" for line in CLEAN.splitlines()),
    "tio": "".join(f"[14:05:10.120] {line}\n" for line in CLEAN.splitlines()),
    "a-phones-terminal": "".join(f"14:05:10.120 {line}\n" for line in text(ROWS).splitlines()),
    "tabs-and-dates": timed(lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%F %T} UTC").replace(
        ",", "\t"
    ),
    "units-in-headings": CLEAN.replace("timestamp", "Time (ms)").replace("rssi", "RSSI [dBm]"),
    "an-offset-after-gmt": timed(
        lambda seconds: f"{datetime.fromtimestamp(seconds + 3600, UTC):%F %T} GMT+0100"
    ),
    "javascript": timed(
        lambda seconds: (
            f"{datetime.fromtimestamp(seconds - 18000, UTC):%a %b %d %Y %T} GMT-0500 (Eastern Time)"
        )
    ),
    "quotes-inside-notes": text([[*HEADER, "a", "b"], *([*row, '5" x', '"y'] for row in ROWS)]),
    "unix-seconds": timed(str),
    "iso": timed(lambda seconds: datetime.fromtimestamp(seconds, UTC).isoformat()),
    "spelled-date": timed(lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%d %b %Y %H:%M:%S} UTC"),
}


@pytest.mark.parametrize("contents", SAVED.values(), ids=SAVED)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, contents):
    assert read(tmp_path, contents) == read(tmp_path, CLEAN)


def test_a_compressed_file_reads_as_the_clean_one(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "log.csv.gz") == read(tmp_path, CLEAN)


@pytest.mark.slow
def test_inspect_summarises_and_names_what_it_left_out(tmp_path):
    (tmp_path / "log.csv").write_text(CLEAN + f"{T0},1,Zone_A,ANCHOR_A,loud,,0\n")
    done = cli("inspect", tmp_path / "log.csv", "--json")
    assert json.loads(done.stdout) == {
        "rows": 3,
        "emergencies": 1,
        "rejected": 1,
        "tags": 2,
        "zones": {"Zone_A": 2, "Zone_B": 1},
        "mean_rssi": -65.0,
        "first_ms": T0,
        "last_ms": T0 + 4000,
        "rejected_by_reason": {"bad_rssi": 1},
    }
    assert "log.csv:5: rssi 'loud'" in done.stderr


def test_an_alarm_with_an_impossible_strength_is_kept(tmp_path):
    window = read(tmp_path, CLEAN + f"{T0},9,Zone_A,ANCHOR_A,127,3,1\n")[-1]
    assert (window.tag, window.status, window.rssi_dbm) == (9, 1, None)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        pytest.param("", "log.csv:1: the file is empty", id="empty"),
        pytest.param(
            CLEAN.replace("rssi", "level"), "log.csv:1: the header has no rssi", id="missing-column"
        ),
        pytest.param(
            timed(lambda _: "01/02/2026 08:00"), "log.csv:2: .* day or month first", id="ambiguous-date"
        ),
        pytest.param(
            timed(lambda _: "1.77E+12"), "log.csv:2: .* rounded by a spreadsheet", id="rounded-times"
        ),
        pytest.param(
            text([row[::-1] for row in ROWS]), "Without a header the order must be", id="unknown-order"
        ),
        pytest.param(
            CLEAN.encode("utf-16"), "log.csv: is not UTF-8 text. Save it as CSV UTF-8.$", id="utf-16"
        ),
        pytest.param(b"PK\x03\x04\x14\x00\x06\x00\xe9\xa2", "Save it as CSV UTF-8.$", id="xlsx"),
        pytest.param(
            CLEAN.replace("Zone_B", "Aile_é").encode("cp1252"), "log.csv:3: .* CSV UTF-8", id="windows"
        ),
        pytest.param(timed(lambda _: "2026-01-15 08:00:00 CET"), "log.csv:2: .* its offset", id="named-zone"),
        pytest.param(
            text([[*"abcdefg"], *ROWS]), "log.csv:1: the header 'a,b.* does not name", id="unknown-header"
        ),
        pytest.param(timed(lambda seconds: f"{25569 + seconds / 86400}"), "day number", id="day-numbers"),
        pytest.param(
            "time;user;zone;anchor;rssi;seq;status\n120.000;1;Z;A;-60;;0\n", "or thousands", id="grouped"
        ),
        pytest.param(CLEAN + text([HEADER[::-1]]), "log.csv:5: this header differs", id="two-files-joined"),
    ],
)
def test_what_cannot_be_read_is_explained(tmp_path, contents, message):
    with pytest.raises(MibesError, match=message):
        read(tmp_path, contents)


@pytest.fixture
def london(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/London")
        time.tzset()
        yield
    time.tzset()


def clock_rows(day, *times):
    return text([HEADER, *([f"{day} {clock}", *ROWS[0][1:]] for clock in times)])


def test_the_rows_order_settles_the_night_when_the_clocks_go_back(tmp_path, london):
    windows = read(tmp_path, clock_rows("2026-10-25", "00:40", "01:10", "01:40", "01:10", "01:40", "02:10"))
    first_ms = datetime(2026, 10, 24, 23, 40, tzinfo=UTC).timestamp() * 1000
    assert [window.time_ms for window in windows] == [first_ms + 1_800_000 * step for step in range(6)]


@pytest.mark.parametrize(
    ("day", "words"), [("2026-10-25", "came twice on that night"), ("2026-03-29", "clocks skip")]
)
def test_a_local_time_that_the_order_does_not_settle_stops_the_command(tmp_path, london, day, words):
    with pytest.raises(MibesError, match=f"log.csv:3: .*{words}"):
        read(tmp_path, clock_rows(day, "00:40", "01:10", "02:10"))


@given(noise=st.binary(max_size=200), place=st.integers(2, 4))
def test_noise_between_rows_never_costs_a_row(tmp_path_factory, noise, place):
    lines = CLEAN.encode().splitlines()
    lines.insert(place, noise)
    folder = tmp_path_factory.getbasetemp()
    assert read(folder, b"\n".join(lines)) == read(folder, CLEAN)

"""Ways in which an alarm could be lost, delayed or invented."""

import tracemalloc

import pytest
from desk import Desk, notice

from gateway_bridge.intake.sightings import LOW_BATTERY, STUCK, TWIN
from mibes.core.errors import MibesError
from mibes.wire import signatures as seals


@pytest.fixture
def desk(ward):
    return Desk(ward.site)


def test_twenty_tags_with_the_same_seq_get_an_alarm_each(desk):
    for tag in range(20):
        desk.paper(tag, "A", -60, 1, 1)
    assert [alarm.tag for alarm in desk.calls] == list(range(20))


@pytest.mark.parametrize("closed_between", [False, True])
def test_seq_may_wrap_or_run_backwards(desk, closed_between):
    for seq in (254, 255, 0, 1, 200, 254):
        desk.send(notice(1, seq))
        desk.rows(3, 1, seq, 1)
        if closed_between:
            desk.close_all()
    assert (desk.count("raised"), desk.count("repeated")) == ((6, 0) if closed_between else (1, 5))


def test_after_closing_the_same_seq_is_a_fault_until_the_tag_has_been_at_rest(desk):
    desk.row(1, 5, 1)
    desk.close_all()
    desk.restart()
    desk.rows(3, 1, 5, 1)
    assert (desk.calls, desk.faults) == ([], {"not-reset:1"})
    desk.rows(3, 1, 5, 0)
    assert desk.faults == set()
    desk.row(1, 5, 1)
    assert len(desk.calls) == 1


def test_from_the_papers_gateway_any_press_with_no_alarm_open_is_new(desk):
    for _ in range(3):
        desk.paper(1, "A", -60, 5, 1)
        desk.paper(1, "A", -60, 5, 1)
        desk.close_all()
    assert (desk.count("raised"), desk.count("repeated")) == (3, 0)


@pytest.mark.parametrize("age_ms", [25_000, 2**32 - 1])
def test_a_stragglers_copy_of_a_closed_press_invents_nothing(desk, age_ms):
    desk.row(1, 5, 1)
    desk.close_all()
    desk.rows(20, 1, 5, 0)
    desk.send(notice(1, 5, age_ms, "B"))
    assert (desk.calls, desk.faults) == ([], set())
    desk.send(notice(1, 6, age_ms, "B"))
    assert len(desk.calls) == 1


def test_ten_minutes_of_one_press_across_a_restart_is_one_alarm(desk):
    desk.send(notice(1, 5))
    desk.row(1, 4, 0)  # a routine row that the press overtook
    desk.rows(300, 1, 5, 1)
    desk.restart()
    desk.send(notice(1, 5))
    desk.rows(300, 1, 5, 1)
    assert [(alarm.id, alarm.presses) for alarm in desk.calls] == [(1, 1)]


def test_only_a_person_closes_an_alarm(desk):
    desk.row(1, 5, 1)
    desk.rows(10, 1, 5, 0)
    desk.act("acknowledge", desk.calls[0])
    desk.wait(86400)
    desk.restart()
    alarm = desk.calls[0]
    assert (alarm.state, alarm.remark) == ("raised", "Still open after night nurse acknowledged it.")
    desk.act("close", alarm, outcome="false")
    with pytest.raises(MibesError, match="is not open"):
        desk.act("close", alarm, outcome="real")


def test_a_further_press_sounds_an_acknowledged_alarm_again(desk):
    desk.row(1, 5, 1)
    desk.act("acknowledge", desk.calls[0])
    desk.row(1, 6, 1)
    assert [(alarm.state, alarm.presses) for alarm in desk.calls] == [("raised", 2)]


@pytest.mark.parametrize("clock_jump_s", [-(10**8), 0, 10**8])
def test_escalation_takes_sixty_monotonic_seconds(desk, clock_jump_s):
    desk.paper(1, "A", -60, 5, 1)
    desk.paper(2, "A", -60, 5, 1)
    desk.act("acknowledge", desk.calls[1])
    desk.wait(59, clock_jump_s=clock_jump_s)
    assert desk.count("escalated") == 0
    desk.wait(1)
    assert [alarm.state for alarm in desk.calls] == ["escalated", "acknowledged"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("9,0,Zone_A,ANCHOR_A,-60,1,1", (0, "Zone_A", "Bedroom 1", True)),
        ("9,65535,Zone_A,ANCHOR_A,-60,1,1", (65535, "Zone_A", "Bedroom 1", False)),
        ("9,65535,Annexe,SPARE,-60,1,1", (65535, "Annexe", None, True)),
        ("9,65535,,,-60,1,1", (65535, None, None, True)),
        *(
            (f"9,65535,Zone_B,ANCHOR_B,{junk},x,1", (65535, "Zone_B", "Lounge", False))
            for junk in (0, 127, "?", "")
        ),
        ("\ufffdets9,65535,Zone_B,ANCHOR_B,-60,1,1", (65535, "Zone_B", "Lounge", False)),
    ],
)
def test_strangers_and_damaged_rows_still_alarm(ward, line, expected):
    ward.change(tags={"65535": {}})
    desk = Desk(ward.site)
    desk.send(line)
    assert [(alarm.tag, alarm.zone, alarm.room, alarm.unknown) for alarm in desk.calls] == [expected]


def test_an_unknown_anchor_alarms_inside_a_verified_datagram(desk):
    def send(session):
        line = seals.signed(
            f"#MA1,SPARE,Annexe,1,{session},1,5,1,7:17:3:0:0:0:0",
            seals.anchor_key(desk.site.radio_key(), "SPARE"),
        )
        return desk.intake.from_udp(line, "127.0.0.1", desk.now)

    desk.take(send(int(send(0).replies[0].split(b",")[2])))
    assert [(alarm.tag, alarm.zone, alarm.unknown) for alarm in desk.calls] == [(7, "Annexe", True)]


def test_an_alarm_is_raised_when_every_table_is_full(desk):
    desk.send("".join(f"9,{tag},Zone_A,ANCHOR_A,-60,,0\n" for tag in range(3000)))
    desk.paper(4000, "C", -60, 1, 1)
    assert [(alarm.tag, alarm.room) for alarm in desk.calls] == [(4000, "Bedroom 2")]


@pytest.mark.slow
def test_forged_datagrams_from_many_addresses_are_one_fault_in_flat_memory(desk):
    def flood(numbers):
        for n in numbers:
            forged = (
                seals.signed(f"#MA1,X{n},Z,1,1,1,5,1,7:17:3:0:0:0:0", bytes(32))
                + b"ANCHOR_A,Zone_A,7,1,-60,1,5\nx"
            )
            desk.take(desk.intake.from_udp(forged, f"127.0.{n // 256}.{n % 256}", desk.now))

    flood(range(100))
    tracemalloc.start()
    flood(range(10_000))
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert (desk.calls, desk.faults, desk.intake.rejected.total()) == ([], {"passing:unverified"}, 30_300)
    assert grown < 100_000
    desk.wait(60)
    assert desk.faults == set()


def live(desk, seconds, anchors="ABC", tag=True, **options):
    for _ in range(seconds):
        desk.row() if tag else desk.wait(1)
        desk.beat(anchors, **options)


def test_each_silence_is_a_fault_that_names_the_device_and_clears(desk):
    live(desk, 5)
    live(desk, 30, "AB")
    assert [alarm.text for alarm in desk.open] == ["Anchor ANCHOR_C is silent."]
    assert desk.row()[0].dead == ("ANCHOR_C",)
    live(desk, 90, tag=False)
    assert desk.faults == {"silent:tag:1"}
    live(desk, 30, adverts=7)
    assert desk.faults == {f"deaf:anchor:ANCHOR_{name}" for name in "ABC"}
    live(desk, 2)
    assert desk.faults == set()
    desk.restart()
    for _ in range(200):
        desk.wait(1)
    assert desk.faults == {"silent:gateway:gateway", *(f"silent:anchor:ANCHOR_{name}" for name in "ABC")}


def test_the_papers_devices_are_unknown_and_not_faulty(desk):
    desk.paper(1, "A", -60, "", 0)
    desk.wait(3600)
    assert desk.faults == set()
    assert {device["state"] for device in desk.engine.health.view(desk.now)} == {"unknown"}


def test_closing_the_fault_of_an_unlisted_tag_retires_it(desk):
    live(desk, 2)
    live(desk, 90, tag=False)
    desk.act("close", desk.open[0], outcome="real")
    desk.restart()
    live(desk, 90, tag=False)
    assert desk.faults == set()


def test_weak_devices_rank_below_emergencies_and_lose_no_alarm(desk):
    desk.row(2, flags=LOW_BATTERY | TWIN)
    desk.beat("A", twin=1)
    desk.row(1, 5, 1, flags=STUCK)
    assert desk.faults == {
        "battery:tag:2",
        "passing:twin:tag:2",
        "passing:twin:anchor:ANCHOR_A",
        "stuck:tag:1",
    }
    assert desk.open[0].kind == "button"

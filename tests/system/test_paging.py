"""Calls come back until someone closes them, and pages cope with receivers that misbehave."""

import time
from itertools import pairwise

from desk import notice
from harms import kill, with_python_patch
from helpers import cli, eventually

from gateway_bridge.alarms.recall import recall
from mibes_cli.processes import stop


def answer(ward, verb, *options):
    cli("alarms", verb, ward.shown()[0].id, "--by", "nurse", *options, "--site", ward.root)


def test_a_call_is_paged_again_with_its_present_room_and_returns_after_being_acknowledged(ward, receiver):
    timers = {"escalate_after_s": 0.3, "repeat_every_s": 1, "remind_after_s": 3}
    ward.change(alarms={"notify": [f"ntfy://{receiver.host}/ward"], **timers})
    ward.start_bridge()
    ward.port.send(b"5000,7,Zone_B,ANCHOR_B,-61,3,1\n")
    assert eventually(receiver.messages)[0] == "Tag 7 called for help. Go to Lounge."
    ward.port.send(b"40000,7,Zone_C,ANCHOR_C,-50,,0\n")
    eventually(lambda: len(receiver.messages("Go to Bedroom 2. Waiting for")) >= 2)
    assert {page.priority for page in receiver.received} == {"high"}
    assert min(later.at_s - earlier.at_s for earlier, later in pairwise(receiver.received)) > 0.5

    answer(ward, "acknowledge")
    eventually(lambda: ward.shown()[0].remark == "Still open after nurse acknowledged it.")
    pages = len(receiver.received)
    eventually(lambda: len(receiver.received) > pages)

    answer(ward, "close", "--outcome", "real")
    time.sleep(0.5)
    pages = len(receiver.received)
    time.sleep(2)
    assert len(receiver.received) == pages
    events = [line["event"] for line in ward.audit() if line["event"] not in ("notified", "moved")]
    assert events == ["raised", "escalated", "acknowledged", "reminded", "escalated", "closed"]


def test_a_slow_receiver_gets_a_page_once(ward, receiver):
    receiver.manner = "slow"
    ward.change(alarms={"notify": [f"json://{receiver.host}"], "escalate_after_s": 0.1})
    ward.start_bridge()
    ward.port.send(notice(7, 1))
    eventually(lambda: ward.shown() and ward.shown()[0].notified)
    assert (len(receiver.received), ward.shown("fault")) == (1, [])


def test_a_failing_address_is_tried_ever_more_slowly_and_its_fault_clears_with_no_call_open(
    ward, receiver, tmp_path
):
    receiver.manner = "refusing"
    ward.change(alarms={"notify": [f"json://{receiver.host}"], "escalate_after_s": 0.1})
    ward.start_bridge(
        with_python_patch(tmp_path / "patch", "import mibes.messaging.notify as n; n.FIRST_RETRY_S = 0.4")
    )
    ward.port.send(notice(7, 1))
    ward.fault("Escalations are not reaching notify address 1")
    eventually(lambda: len(receiver.received) >= 4)
    gaps_s = [later.at_s - earlier.at_s for earlier, later in pairwise(receiver.received[:4])]
    assert all(gap_s >= least_s for gap_s, least_s in zip(gaps_s, (0.4, 0.8, 1.6), strict=True))
    answer(ward, "close", "--outcome", "test")
    receiver.manner = "ok"
    eventually(lambda: not ward.shown("fault"))


def test_a_receiver_that_drips_is_given_up_on_and_does_not_block_a_stop(ward, receiver, tmp_path):
    receiver.manner = "dripping"
    ward.change(alarms={"notify": [f"json://{receiver.host}"], "escalate_after_s": 0.1})
    bridge = ward.start_bridge(
        with_python_patch(tmp_path / "patch", "import mibes.messaging.notify as n; n.DEADLINE_S = 2")
    )
    ward.port.send(notice(7, 1))
    ward.fault("Escalations are not reaching")
    stop(bridge)
    assert bridge.returncode == 0  # and not killed once its grace ran out


def test_the_wait_counts_from_the_press_and_the_outage_is_in_the_audit(ward):
    bridge = ward.start_bridge()
    eventually(lambda: recall(ward.site).memory["bridge"])
    kill(bridge)
    ward.start_bridge()
    ward.port.send(notice(7, 1, age_ms=81_000))
    [alarm] = eventually(lambda: [alarm for alarm in ward.alarms() if alarm.state == "escalated"], 10)
    assert 81 <= time.time() - alarm.raised_ms / 1000 < 100
    [outage] = [line for line in ward.audit() if line["event"] == "outage"]
    assert (outage["alarm"], "ended without warning" in outage["detail"]) == ("", True)


def test_after_a_restart_a_repeated_press_gets_its_whole_wait(ward):
    bridge = ward.start_bridge()
    ward.port.send(notice(7, 1, age_ms=300_000))
    eventually(ward.alarms)
    answer(ward, "acknowledge")
    ward.port.send(notice(7, 2))
    eventually(lambda: ward.alarms()[0].presses == 2)
    stop(bridge)
    ward.start_bridge()
    time.sleep(1)
    assert ward.shown()[0].state == "raised"

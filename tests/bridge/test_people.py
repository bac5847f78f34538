"""Residents come and go while the engine runs, and pendants are tested."""

import pytest
from desk import Desk, notice

from gateway_bridge.alarms.pendant_tests import STEP_S
from gateway_bridge.location.doors import Crossing
from gateway_bridge.people.lists import read_list
from gateway_bridge.people.register import Listed
from gateway_bridge.people.register_file import RegisterFile
from mibes.core.errors import MibesError

EXIT = {"room": "Bedroom 1", "inside_anchor": "ANCHOR_A", "outside_anchor": "ANCHOR_B", "exit": True}


def change(desk, edit):
    register = RegisterFile(desk.site).change(lambda register, _: edit(register, desk.now.utc_ms))
    desk.engine.use_register(register, desk.now)
    desk.wait(1)


def admit(desk, name, tag, **details):
    change(desk, lambda register, now_ms: register.admit(name, tag, now_ms, **details))


def discharge(desk, name):
    change(desk, lambda register, now_ms: register.discharge(register.named(name), now_ms))


def mark_away(desk, name):
    change(desk, lambda register, now_ms: register.change(register.named(name), now_ms, away_ms=now_ms))


def hear_only_another(desk):
    for _ in range(40):
        desk.wait(9)
        desk.beat()
        desk.row(8, heard={"A": -60, "B": -70, "C": -80})


def leave(desk, tag):
    desk.engine._cross(Crossing(tag=tag, door="front", inside=False, time_ms=desk.now.utc_ms), desk.now)


def test_a_tag_that_changes_hands_with_a_call_open_raises_a_call_of_the_new_wearer(ward):
    desk = Desk(ward.site)
    admit(desk, "Ann Example", 7)
    desk.send(notice(7, 1))
    discharge(desk, "Ann Example")
    admit(desk, "Bob Example", 7)
    desk.send(notice(7, 2))
    expected = [("Ann Example", 1), ("Bob Example", 1)]
    assert [(call.named, call.presses) for call in desk.calls] == expected
    desk.restart()
    assert [(call.named, call.presses) for call in desk.calls] == expected


def test_a_press_that_was_held_up_belongs_to_whoever_wore_the_tag_then(ward):
    desk = Desk(ward.site)
    admit(desk, "Ann Example", 7)
    desk.wait(20)
    discharge(desk, "Ann Example")
    admit(desk, "Bob Example", 7)
    desk.send(notice(7, 1, age_ms=10_000))
    assert [call.named for call in desk.calls] == ["Ann Example"]


@pytest.mark.parametrize("go", [discharge, mark_away])
def test_the_tag_of_someone_who_has_gone_may_be_silent_and_can_still_call(ward, go):
    desk = Desk(ward.site)
    admit(desk, "Ann Example", 7)
    desk.row(7)
    hear_only_another(desk)
    assert any(alarm.tag == 7 for alarm in desk.open)
    go(desk, "Ann Example")
    hear_only_another(desk)
    assert not any(alarm.tag == 7 for alarm in desk.open)
    desk.send(notice(7, 1))
    assert [call.tag for call in desk.calls] == [7]


def test_someone_newly_at_risk_is_watched_at_once_and_an_old_away_mark_does_not_excuse_them(ward):
    ward.change(tasks=["room", "door"], doors={"front": EXIT})
    desk = Desk(ward.site)
    admit(desk, "Ann Example", 7, at_risk=True)
    admit(desk, "Bob Example", 8, at_risk=True)
    mark_away(desk, "Bob Example")
    leave(desk, 7)
    leave(desk, 8)
    assert [call.named for call in desk.calls] == ["Ann Example"]
    desk.wait(3600)
    leave(desk, 8)
    assert [call.named for call in desk.calls] == ["Ann Example", "Bob Example"]


def test_where_someone_was_found_after_leaving_labels_nothing(ward):
    ward.change(tasks=["room", "door"], doors={"front": EXIT})
    desk = Desk(ward.site)
    admit(desk, "Ann Example", 7, at_risk=True)
    desk.rows(5, 7)
    leave(desk, 7)
    desk.rows(20, 7)
    assert desk.act("close", desk.calls[0], outcome="real", room="Dining room").found_in == "Dining room"
    assert desk.engine.answering.labels == []


def test_names_in_the_site_file_carry_over_and_follow_its_edits(ward):
    ward.change(tags={"7": {"name": "Ann Example", "at_risk": True}})
    RegisterFile(ward.site).change()
    ward.rewrite("Ann Example", "Bob Example")
    register = RegisterFile(ward.site).read()
    assert [(each.name, each.tag, each.at_risk) for each in register.residents] == [
        ("Ann Example", None, True),
        ("Bob Example", 7, True),
    ]


def press(desk):
    desk.send(notice(7, desk.uptime_ms // 1000 % 200 + 1))
    desk.wait(1)


def confirm(desk):
    desk.engine.confirm_test(7, "nurse", desk.now)


def wait_too_long(desk):
    desk.wait(STEP_S + 1)


def disown(desk):
    desk.engine.tests.give_up(7)


def press_another(desk):
    desk.send(notice(8, 1))


def press_from_before(desk):
    desk.send(notice(7, 1, age_ms=5000))


@pytest.mark.parametrize(
    ("steps", "calling"),
    [
        pytest.param([press, confirm], [], id="confirmed"),
        pytest.param([press, confirm, press], [7], id="a-press-after-the-test"),
        pytest.param([press, wait_too_long], [7], id="never-confirmed"),
        pytest.param([wait_too_long, press], [7], id="pressed-too-late"),
        pytest.param([press, press], [7], id="pressed-twice"),
        pytest.param([press, disown], [7], id="not-the-tester"),
        pytest.param([press, Desk.restart], [7], id="restart"),
        pytest.param([press_another], [8], id="another-pendant"),
        pytest.param([press_from_before], [7], id="pressed-before-the-test"),
    ],
)
def test_only_an_announced_and_confirmed_press_is_a_test(ward, steps, calling):
    desk = Desk(ward.site)
    desk.engine.start_test(7, "nurse", desk.now)
    for step in steps:
        step(desk)
    desk.wait(0.1)
    assert [call.tag for call in desk.calls] == calling


def test_only_the_tester_can_confirm(ward):
    desk = Desk(ward.site)
    desk.engine.start_test(7, "porter", desk.now)
    press(desk)
    with pytest.raises(MibesError, match="No press of yours"):
        confirm(desk)


@pytest.mark.parametrize(
    "text",
    [
        "name,tag,bedroom,at_risk\nAnn Example,7,Bedroom 1,yes\nZoë Example,8,,no\n",
        "\ufeffOur residents\n\nFull name;Tag No;Room;At Risk\r\n"
        " Ann  Example ;7.0;bedroom 1;X\r\n;;;\r\nZoë Example;8;;\r\n",
    ],
)
def test_a_list_is_read_as_people_save_it(ward, tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    assert read_list(tmp_path / "list.csv", ward.site.layout) == [
        Listed("Ann Example", 7, {"bedroom": "Bedroom 1", "at_risk": True}),
        Listed("Zoë Example", 8, {"bedroom": None, "at_risk": False}),
    ]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("Ann,7,\nBob,7,\n", ":3: that tag is listed twice"),
        ("Ann,7,\nANN,8,\n", ":3: that name is listed twice"),
        ("Ann,7,\nBob,,\n", ":3: "),
        ("Ann,7,Attic\n", ":2: .*Attic"),
    ],
)
def test_a_faulty_list_names_its_line(ward, tmp_path, rows, words):
    (tmp_path / "list.csv").write_text(f"name,tag,bedroom\n{rows}")
    with pytest.raises(MibesError, match=words):
        read_list(tmp_path / "list.csv", ward.site.layout)

"""The console in real Chromium."""

import os
import signal

import numpy as np
from helpers import T0, eventually, sign_in
from home import PHONE
from playwright.sync_api import expect

from mibes.tasks.radio.simulation.residents import Resident
from mibes.wire.gateway_row import format_row
from mibes_cli.processes import is_listening, stop


def test_a_press_appears_sounds_is_acknowledged_and_is_closed(page, ward):
    ward.change(tags={"7": {"name": "<img src=x onerror=alert(1)>"}})
    ward.start_bridge()
    page.add_init_script(
        "const start = OscillatorNode.prototype.start; window.notes = 0;"
        "OscillatorNode.prototype.start = function (at) { notes++; start.call(this, at); };"
    )
    sign_in(page, ward)
    for absent in ("Patients", "Record a missed fall…"):  # this site has neither task
        expect(page.get_by_text(absent, exact=True)).to_be_hidden()
    ward.port.send(b"5000,7,Zone_B,ANCHOR_B,-61,3,1\n5000,8,<b>Annexe</b>,X,-61,3,1\n")
    card = page.locator("#alarm-1")
    expect(card).to_contain_text(
        "Lounge<img src=x onerror=alert(1)> (tag 7) called for help.Room from the strongest signal"
    )
    expect(page.locator("#alarm-2")).to_contain_text("<b>Annexe</b>")
    expect(page.locator("main img, main b")).to_have_count(0)
    eventually(lambda: page.evaluate("notes"))

    card.get_by_role("button", name="Acknowledge").click()
    expect(card).to_contain_text("acknowledged by admin")
    page.get_by_role("link", name="Ward").click()
    page.get_by_role("link", name="Help needed").click()
    card.get_by_role("button", name="Close").click()
    page.get_by_label("It was real").check()
    page.get_by_label("Where did you find them?").select_option("Corridor")
    page.get_by_role("button", name="Close alarm").click()
    expect(card).to_have_count(0)
    assert [alarm.tag for alarm in ward.alarms()] == [8]
    assert [label.room for label in eventually(lambda: ward.labels("Zone_B"))] == ["Corridor"]


def test_a_stale_feed_warns_and_recovers(page, ward):
    bridge = ward.start_bridge()
    sign_in(page, ward)
    os.kill(bridge.pid, signal.SIGSTOP)  # the connection stays open, and nothing comes
    expect(page.locator("#stale")).to_contain_text("NOT CONNECTED")
    expect(page.locator("#stale")).to_be_visible()
    expect(page.get_by_text("No calls for help")).to_be_hidden()
    os.kill(bridge.pid, signal.SIGKILL)
    stop(bridge)
    ward.start_bridge()
    expect(page.locator("#stale")).to_be_hidden()


def test_blocked_sound_is_announced(page, ward):
    ward.start_bridge()
    # Playwright's own calls count as touching the page, so the audio is suspended as a browser would leave it.
    page.add_init_script(
        "AudioContext = class extends AudioContext { constructor() { super(); window.audio = this; } };"
    )
    sign_in(page, ward)
    page.evaluate("audio.suspend()")
    page.get_by_role("button", name="SOUND IS OFF").click()
    expect(page.locator("#muted")).to_be_hidden()


def test_a_survey_and_training_change_the_room_reported(page, ward):
    for role in ("server", "node"):
        ward.start(role)
    ward.start_bridge()
    sign_in(page, ward)
    resident, sent = Resident(1, np.random.default_rng(2), loss=0, presses=False), []

    def walk(until):
        """Send rows up to the first second for which `until` holds, and wait for the bridge to take them."""
        while True:
            second = resident.second()
            sent.append(second.window(T0 + 1000 * len(sent)))
            ward.port.send(format_row(sent[-1]).encode())
            if until(second):
                eventually(lambda: ward.status()["windows"] == len(sent))
                return second.room

    def alarm_in_the_dining_room():
        walk(lambda second: second.room != "Dining room")
        walk(lambda second: second.room == "Dining room")
        inside = len(sent) + 8  # well clear of the doorway
        walk(lambda _: len(sent) >= inside)
        resident.press(30)
        walk(lambda second: not second.status)

    page.get_by_role("link", name="Survey").click()
    room = walk(lambda second: True)
    page.get_by_label("The tag that you are carrying").select_option("1")
    for _ in range(2):
        for _ in range(13):
            page.get_by_role("button", name=room).click()
            expect(page.get_by_role("button", name=room)).to_contain_text("Recording")
            room = walk(lambda second, here=room: second.room != here)
        page.get_by_role("button", name="Finish walk").click()
        expect(page.get_by_role("button", name="Finish walk")).to_be_disabled()
    expect(page.get_by_role("button", name="Dining room")).to_contain_text("Needs ")
    assert "Bedroom 1" in {label.room for label in ward.labels("Zone_A")}

    page.get_by_role("link", name="Alarms", exact=True).click()
    alarm_in_the_dining_room()
    expect(page.locator("#emergencies .where")).to_have_text("Bedroom 2")
    eventually(lambda: is_listening(ward.site.file.server.port))
    page.get_by_role("link", name="Learning").click()
    page.get_by_role("button", name="Train now").click()
    expect(page.get_by_text("Rooms come from the learned model")).to_be_visible(timeout=180_000)
    expect(page.locator("#task-room")).to_contain_text("Version 1 is in use.")
    page.get_by_role("button", name="Show the rounds").click()
    expect(page.get_by_role("cell", name="Zone_C")).to_be_visible()
    page.get_by_role("link", name="Alarms", exact=True).click()
    alarm_in_the_dining_room()
    expect(page.locator("#emergencies .where")).to_have_text("Dining room")
    expect(page.locator("#emergencies")).to_contain_text("Room from the learned model")

    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="Learning").click()
    page.get_by_role("button", name="Roll back…").click()
    page.get_by_role("button", name="Roll back", exact=True).click()
    expect(page.locator("#task-room")).to_contain_text(
        "strongest signal. No model is in use, as it was rolled back."
    )
    page.get_by_role("button", name="Use…").click()
    page.get_by_role("button", name="Use it").click()
    expect(page.locator("#task-room")).to_contain_text("learned model. Version 1 is in use.")

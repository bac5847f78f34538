"""Answering calls on a phone, in real Chromium. The residents are made-up examples.

Set MIBES_SCREENSHOTS to a folder in order to keep pictures of the screens.
"""

import os
import re
import signal
from pathlib import Path

import httpx
import pytest
from desk import notice
from helpers import cli, eventually, sign_in
from playwright.sync_api import expect

from gateway_bridge.console.logins import Logins
from mibes.wire.signatures import with_checksum

PHONE = {"width": 390, "height": 664}  # what an iPhone leaves for the page
NAMES = ["Ada", "Bertram Featherstonehaugh", "Cora", "Dev", "Edith", "Farouk", "Greta"]


def screenshot(page, name):
    if folder := os.environ.get("MIBES_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")


def press(ward, tag, seq=1, age_ms=0):
    ward.port.send(notice(tag, seq, age_ms, anchor="ABC"[tag % 3]))


def weak_battery(tag):
    return with_checksum(f"1,{tag},Zone_A,ANCHOR_A,-60,0,0,,2,")


def answered(ward):
    return {alarm.tag: alarm.acknowledged_by for alarm in ward.shown() if alarm.state == "acknowledged"}


def aim_at(page, alarm, name="Acknowledge"):
    """Where a finger would go."""
    button = page.locator(f"#alarm-{alarm}").get_by_role("button", name=name)
    expect(button).to_be_enabled()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def as_colleague(ward, verb, alarm, *options):
    cli("alarms", verb, alarm, "--by", "Colleague", *options, "--site", ward.root)


@pytest.fixture
def phone(page, ward):
    """Six calls, whose ids are their tags, and three faults."""
    ward.change(tags={str(tag): {"name": f"{name} Example"} for tag, name in enumerate(NAMES, start=1)})
    ward.change(bridge={"quiet_gateway": True})
    ward.bridge = ward.start_bridge()
    for tag in range(1, 7):
        press(ward, tag, age_ms=81_000 if tag == 1 else 0)
    ward.port.send(b"".join(weak_battery(tag) for tag in (10_001, 10_002, 10_003)))
    page.set_viewport_size(PHONE)
    sign_in(page, ward)
    expect(page.locator(".alarm")).to_have_count(9)
    return page


def test_the_count_and_three_calls_are_in_sight_and_no_word_is_broken(phone):
    expect(phone.locator("#calling")).to_contain_text(re.compile(r"6 calls · longest 1:[23]\d3 faults"))
    for alarm in (1, 2, 3):
        expect(phone.locator(f"#alarm-{alarm}")).to_be_in_viewport(ratio=1)
    aim_at(phone, 1)
    screenshot(phone, "six-calls")
    phone.locator("#alarm-9").scroll_into_view_if_needed()
    expect(phone.locator("#calling")).to_be_in_viewport(ratio=1)
    screenshot(phone, "faults")
    broken_words = """() => {
      const broken = [];
      for (const line of document.querySelectorAll(".alarm :is(p, button)")) {
        for (const { 0: word, index } of line.textContent.matchAll(/\\S+/g)) {
          const range = new Range();
          range.setStart(line.firstChild, index);
          range.setEnd(line.firstChild, index + word.length);
          if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word);
        }
      }
      return broken;
    }"""
    assert phone.evaluate(broken_words) == []
    assert phone.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


@pytest.mark.parametrize("gap_ms", [60, 400, 1500])
def test_a_double_tap_acknowledges_one_resident_and_offers_to_undo(phone, ward, gap_ms):
    spot = aim_at(phone, 2)
    phone.touchscreen.tap(*spot)
    phone.wait_for_timeout(gap_ms)
    phone.touchscreen.tap(*spot)
    expect(phone.locator("#toast")).to_contain_text("You acknowledged Bedroom 2: Bertram Featherstonehaugh")
    assert answered(ward) == {2: "admin"}
    aim_at(phone, 2, "Undo")
    screenshot(phone, "acknowledged")
    phone.get_by_role("button", name="Undo").tap()
    eventually(lambda: answered(ward) == {})


@pytest.mark.parametrize(
    ("verb", "theirs", "expected"),
    [
        ("acknowledge", 1, {1: "Colleague", 2: "admin"}),
        ("acknowledge", 2, {2: "Colleague"}),
        ("close", 1, {2: "admin"}),
        ("close", 2, {}),
    ],
)
def test_a_colleagues_tap_moves_nothing(phone, ward, verb, theirs, expected):
    spot = aim_at(phone, 2)
    as_colleague(ward, verb, theirs, *(["--outcome", "real"] if verb == "close" else []))
    expect(phone.locator(f"#alarm-{theirs}")).to_contain_text("by Colleague")
    phone.touchscreen.tap(*spot)
    phone.wait_for_timeout(500)
    eventually(lambda: answered(ward) == expected)


def test_a_new_call_neither_scrolls_nor_takes_a_tap(phone, ward):
    phone.locator("#alarm-7").scroll_into_view_if_needed()
    on_call = aim_at(phone, 6)
    fault = phone.locator("#alarm-7").bounding_box()
    on_fault = fault["x"] + fault["width"] / 2, fault["y"] + 30
    # The new card comes where the fault's was. The page taps, so that the tap is sure to be a moment later.
    phone.evaluate(
        """([x, y]) => new MutationObserver((_, observer) => {
          observer.disconnect();
          window.tapped = document.elementFromPoint(x, y).closest(".alarm");
          tapped.querySelector(".acknowledge").click();
        }).observe(document.querySelector("#emergencies"), { childList: true })""",
        list(on_fault),
    )
    press(ward, 7)
    expect(phone.locator("#calling")).to_contain_text("7 calls")
    assert phone.evaluate("tapped.id") == "alarm-10"
    phone.touchscreen.tap(*on_call)
    eventually(lambda: answered(ward) == {6: "admin"})


def test_cards_that_move_up_when_a_closed_one_goes_ignore_a_tap(phone, ward):
    phone.evaluate(
        """() => new MutationObserver(() => document.querySelector("#alarm-3 .acknowledge").click())
          .observe(document.querySelector("#emergencies"), { childList: true })"""
    )
    as_colleague(ward, "close", 1, "--outcome", "real")
    expect(phone.locator("#alarm-1")).to_have_count(0)
    aim_at(phone, 3)
    assert answered(ward) == {}
    phone.get_by_text("Recently closed").tap()
    phone.locator("#closed-calls").get_by_role("button", name="Reopen").tap()
    expect(phone.locator("#alarm-1")).to_contain_text("Reopened by admin.")


def fill_in_closing(phone, alarm):
    phone.locator(f"#alarm-{alarm}").get_by_role("button", name="Close").tap()
    phone.get_by_label("It was real").check()
    phone.locator("#closing").get_by_label("Note").fill("She needed water.")


def test_closing_refuses_a_call_that_has_changed_and_the_form_hides_no_emergency(phone, ward):
    fill_in_closing(phone, 1)
    press(ward, 1, seq=2)
    ward.port.send(b"9,7,Annexe,SPARE,-60,1,1\n")
    expect(phone.locator("#calling")).to_contain_text("7 unanswered: Annexe")
    phone.get_by_role("button", name="Close alarm").tap()
    expect(phone.locator("#closing .notice")).to_contain_text("They have called again.")
    assert 1 in [alarm.tag for alarm in ward.shown()]
    screenshot(phone, "refused")

    os.kill(ward.bridge.pid, signal.SIGSTOP)
    for warning in ("#stale", "#calling"):
        expect(phone.locator(warning)).to_be_in_viewport(ratio=1)
        phone.locator(warning).hover()  # which fails if anything lies over it
    phone.get_by_role("button", name="Close alarm").tap()
    expect(phone.locator("#closing")).to_contain_text("Saving…")
    screenshot(phone, "not-connected")
    os.kill(ward.bridge.pid, signal.SIGCONT)
    eventually(lambda: 1 not in [alarm.tag for alarm in ward.shown()])


def test_the_second_to_close_is_told_who_did_and_keeps_her_note(phone, ward):
    fill_in_closing(phone, 1)
    as_colleague(ward, "close", 1, "--outcome", "false")
    phone.get_by_role("button", name="Close alarm").tap()
    expect(phone.locator("#closing .notice")).to_contain_text("Colleague closed it as false")
    screenshot(phone, "second-to-close")
    phone.get_by_role("button", name="Add to the record").tap()
    expect(phone.locator("#closing")).to_be_hidden()
    [line] = [line for line in ward.audit() if line["event"] == "corrected"]
    assert (line["by"], line["outcome"], line["detail"]) == (
        "admin",
        "real",
        "The outcome was false. She needed water.",
    )


def test_the_fault_of_a_tag_that_is_still_calling_reopens_its_call(phone, ward):
    as_colleague(ward, "close", 1, "--outcome", "real")
    press(ward, 1)
    phone.locator(".fault", has_text="is still calling").get_by_role("button", name="Reopen").tap()
    eventually(lambda: [alarm.id for alarm in ward.shown()] == [1, 2, 3, 4, 5, 6])


def test_the_keyboard_keeps_its_place_after_acknowledging(phone):
    aim_at(phone, 2)
    phone.locator("#alarm-2 .acknowledge").focus()
    phone.keyboard.press("Enter")
    expect(phone.locator("#alarm-2")).to_contain_text("acknowledged by admin")
    expect(phone.locator("#alarm-2 .acknowledge")).to_be_focused()


def test_ten_tabs_all_show_and_answer_calls(phone, ward):
    tabs = [phone]
    for _ in range(9):
        tabs.append(phone.context.new_page())
        tabs[-1].goto(ward.site.console_url)
        expect(tabs[-1].locator("#alarm-6")).to_be_attached()
    tabs.pop().close()  # the one that had the stream
    press(ward, 7)
    for tab in tabs:
        expect(tab.locator("#calling")).to_contain_text("7 calls")
    phone.locator("#alarm-2").get_by_role("button", name="Acknowledge").tap()
    expect(tabs[-1].locator("#alarm-2")).to_contain_text("acknowledged by admin")


def test_with_a_thousand_faults_the_feed_is_small_and_they_can_be_quietened(page, ward):
    password = Logins(ward.site).set("station")
    ward.start_bridge()
    ward.port.send(b"".join(weak_battery(tag) for tag in range(1000)))
    eventually(lambda: len(ward.shown("fault")) == 1000)
    with httpx.Client(base_url=ward.site.console_url) as client:
        client.post("/api/login", json={"name": "station", "password": password})
        received = ""
        with client.stream("GET", "/api/events") as feed:
            for text in feed.iter_text():
                if (received := received + text).count("event: beat") == 4:
                    break
    assert len(received) < 20_000

    sign_in(page, ward)
    page.get_by_role("button", name="Show all 1,000 faults").click()
    page.get_by_role("button", name="Acknowledge all").click()
    expect(page.locator("#toast")).to_have_text("You acknowledged 1,000 faults.")


def test_an_iphone_is_set_to_play_on_silent_and_is_kept_awake_from_a_tap(page, ward):
    page.add_init_script(
        """navigator.audioSession = { type: "auto" };
        window.allowsLock = false;
        Object.defineProperty(navigator, "wakeLock", { value: { request: async () => {
          if (!allowsLock || !window.event?.isTrusted) throw new DOMException("", "NotAllowedError");
          return { released: false };
        } } });"""
    )
    ward.start_bridge()
    sign_in(page, ward)
    assert page.evaluate("navigator.audioSession.type") == "playback"
    expect(page.get_by_text("Screen may sleep")).to_be_visible()
    page.evaluate("allowsLock = true")
    page.get_by_text("Screen may sleep").tap()
    expect(page.get_by_text("Screen may sleep")).to_be_hidden()


def test_signing_in_and_out_leaves_no_stale_or_wrong_words(page, ward):
    password = Logins(ward.site).set("station")
    ward.start_bridge()
    press(ward, 1)
    page.goto(f"{ward.site.console_url}/#survey")
    page.get_by_label("Name", exact=True).fill("station")
    for attempt in ("wrong", password):
        page.get_by_label("Password").fill(attempt)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("password is wrong")).to_have_count(1 if attempt == "wrong" else 0)
    expect(page.locator("#alarm-1")).to_be_visible()  # staff have no Survey page

    cli("logins", "set", "station", "--site", ward.root)
    expect(page.get_by_text("SIGNED OUT")).to_be_visible()
    page.wait_for_timeout(6000)
    expect(page.locator("#stale")).to_be_hidden()
    expect(page.locator(".alarm")).to_have_count(0)

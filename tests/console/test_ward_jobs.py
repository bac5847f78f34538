"""A ward's daily jobs in real Chromium, on the simulated home, with an admin and a nurse signed in together."""

import csv
import io
import time

import pytest
from helpers import eventually, sign_in
from home import DESKTOP, PHONE, Home
from openpyxl import Workbook
from PIL import Image
from playwright.sync_api import expect
from rigs.lived_in import write_past_calls, write_past_stays

from gateway_bridge.console.logins import Logins
from gateway_bridge.delivery.spool import Spool

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def home(tmp_path):
    with Home(tmp_path / "site") as made:
        yield made


@pytest.fixture(params=[(DESKTOP, PHONE), (PHONE, DESKTOP)], ids=["admin-at-a-desk", "admin-on-a-phone"])
def screens(request, page):
    """The admin's and the nurse's."""
    other = page.context.browser.new_context(has_touch=True).new_page()
    errors = []
    other.on("pageerror", lambda error: errors.append(error))
    for screen, size in zip((page, other), request.param, strict=True):
        screen.set_viewport_size(size)
    yield page, other
    assert errors == []


def sign_both_in(screens, home):
    admin, nurse = screens
    sign_in(admin, home)
    sign_in(nurse, home, "nurse", "staff")
    return admin, nurse


def go(page, *links):
    for link in links:
        page.get_by_role("link", name=link, exact=True).click()


def tap(page, *buttons):
    for name in buttons:
        page.get_by_role("button", name=name, exact=True).click()


def open_resident(page, name):
    go(page, "Ward")
    page.get_by_role("searchbox").fill(name)
    page.locator("#ward .person").first.click()
    expect(page.locator("#page-resident h2").first).to_contain_text(name)


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def call_from(home, tag, room):
    """In the paper's own words, so that the place is known."""
    name, anchor = next(
        (name, anchor) for name, anchor in home.site.file.anchors.items() if anchor.room == room
    )
    home.send(f"{round(time.monotonic() * 1000)},{tag},{anchor.zone},{name},-50,9,1\n".encode())


def test_a_resident_is_admitted_found_changed_and_discharged_across_a_restart(home, screens):
    write_past_stays(home.site, days=2)
    home.open(heard=29)
    admin, nurse = sign_both_in(screens, home)
    go(admin, "Ward")
    expect(admin.locator("#problems .person")).to_have_text(["Dot Example▲ Tag not heard yet"])
    expect(admin.locator("#floor .person", has_text="Ada Example")).to_contain_text("at risk")

    go(nurse, "Ward")
    tap(nurse, "Admit…")
    nurse.locator("#sheet").get_by_label("Name").fill(MARKUP)
    nurse.get_by_label("Tag number").fill("3")
    nurse.get_by_label("At risk").check()
    tap(nurse, "Admit")
    expect(nurse.locator("#sheet .notice")).to_contain_text("Tag 3 is worn by Cora Example")
    nurse.get_by_label("Tag number").fill("77")
    tap(nurse, "Admit")
    expect(admin.locator("#problems")).to_contain_text(f"{MARKUP}at risk▲ Tag not heard yet")
    call_from(home, 77, "Lounge")
    expect(admin.locator(".marker.calling .room")).to_have_text("▲ Lounge")
    assert home.shown()[0].text == f"{MARKUP} (tag 77) called for help."

    home.restart()
    open_resident(nurse, "Dot Example")
    tap(nurse, "Mark as away")
    expect(admin.locator("#problems")).not_to_contain_text("Dot Example")
    tap(nurse, "Change details or tag…")
    nurse.get_by_label("Tag number").fill("78")
    tap(nurse, "Save")
    expect(nurse.locator("#page-resident")).to_contain_text("Tag 78.")
    tap(nurse, "Discharge…", "Discharge")
    expect(nurse.locator("#page-resident")).to_contain_text("Discharged on")

    open_resident(admin, "Dot Example")
    for deed in ("looked at this page", "marked them as away", "gave them tag 78", "discharged them"):
        expect(admin.locator("#page-resident")).to_contain_text(f"nurse {deed}")
    expect(admin.locator(".days button")).to_have_count(3)
    admin.locator(".days button").nth(1).click()
    expect(admin.locator(".stays")).to_contain_text("Lounge")
    tap(admin, "Admit again…")
    admin.get_by_label("Tag number").fill("30")
    tap(admin, "Save")
    expect(admin.locator("#page-resident")).to_contain_text("Tag 30.")
    assert all(map(fits_the_screen, screens))
    assert not admin.locator("main img[src=x]").count()


def test_a_call_goes_to_its_floor_then_to_all_and_shows_in_the_history(home, screens, receiver):
    home.change(alarms={"escalate_after_s": 600})
    write_past_calls(home.site, 300, days=20)
    home.open(heard=1)
    admin, nurse = sign_both_in(screens, home)
    for page, name, floor in ((admin, "admin", "Upper floor"), (nurse, "nurse", "Ground floor")):
        tap(page, "Go on duty", "Get paged…")
        page.get_by_label("Address").fill(f"json://{receiver.host}/{name}")
        tap(page, "Save address", "Go on duty")
        page.get_by_label(floor).check()
        tap(page, "Save")
        expect(page.locator("#duty")).to_have_text(f"On duty: {floor}")

    def paged():
        return {(page.path, page.message) for page in receiver.received}

    home.restart()
    call_from(home, 2, "Lounge")
    words = "Tag 2 called for help. Go to Lounge."
    expect(nurse.locator("#emergencies")).to_contain_text("Bert Example (tag 2)")
    expect(admin.get_by_role("button", name="Show 1 call on other floors")).to_be_visible()
    expect(admin.locator("#calm")).to_contain_text("No calls on your floors")
    assert eventually(paged) == {("/nurse", words)}

    home.change(alarms={"escalate_after_s": 1})  # taken up while the bridge runs
    expect(admin.locator("#emergencies .escalated")).to_contain_text("Bert Example (tag 2)")
    eventually(lambda: ("/admin", words) in paged())
    nurse.locator("#emergencies .acknowledge").click()

    go(admin, "History")
    expect(admin.locator(".calls tbody tr").first).to_contain_text("Bert Example")
    expect(admin.locator(".calls tbody tr").first).to_contain_text("nurseStill open")
    go(admin, "Report")
    expect(admin.locator("#report .figures")).to_contain_text("301answered")
    expect(admin.locator("#report .chart")).to_have_count(3)
    expect(admin.locator("#report tbody td:first-child")).to_have_text(["Ground floor", "Upper floor"])
    assert fits_the_screen(admin)
    with admin.expect_download() as download:
        go(admin, "CSV")
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[-1]["resident"], rows[-1]["answered_by"]) == (301, "Bert Example", "nurse")
    admin.emulate_media(media="print")
    expect(admin.locator("header")).to_be_hidden()
    expect(admin.locator("#report .chart").first).to_be_visible()


def test_a_test_round_pages_nobody_and_swallows_no_call(home, screens, receiver):
    Logins(home.site).set("porter")
    Logins(home.site).change("porter", address=f"json://{receiver.host}")
    home.open()
    admin, nurse = sign_both_in(screens, home)
    go(nurse, "Ward", "Test round")
    go(admin, "Ward", "Test round")
    tap(nurse, "Test Cora Example")
    expect(admin.locator("[data-tag='3']")).to_contain_text("nurse is testing it.")
    home.press(3)
    tap(nurse, "That was me")
    expect(admin.locator("#pendants")).to_contain_text("1 of 30 passed")
    assert (home.shown(), receiver.messages()) == ([], [])

    tap(nurse, "Test Dev Example")
    expect(nurse.locator("[data-tag='4']")).to_contain_text("Press the pendant now")
    home.press(5)
    eventually(lambda: receiver.messages("Tag 5 called for help."))
    home.press(4)
    expect(nurse.get_by_role("button", name="That was me")).to_be_visible()
    home.restart()
    eventually(lambda: [alarm.tag for alarm in home.shown()] == [5, 4])
    expect(nurse.locator("[data-tag='3']")).to_contain_text("by nurse")
    assert fits_the_screen(nurse)


def as_upload(name, save):
    contents = io.BytesIO()
    save(contents)
    return {"name": name, "mimeType": "application/octet-stream", "buffer": contents.getvalue()}


def test_an_admin_manages_logins_lists_plans_and_a_survey(home, screens):
    admin, nurse = screens
    home.open()
    sign_in(admin, home)
    go(admin, "Setup")
    tap(admin, "Add a login…")
    admin.locator("#sheet").get_by_label("Name").fill("Relief")
    tap(admin, "Add login")
    password = admin.locator(".password").inner_text()
    tap(admin, "Done")
    nurse.goto(home.site.console_url)
    nurse.get_by_label("Name", exact=True).fill("relief")
    nurse.get_by_label("Password").fill(password)
    tap(nurse, "Sign in")
    go(nurse, "Ward")
    expect(nurse.get_by_role("link", name="Setup")).to_be_hidden()

    book = Workbook()
    for row in (
        ["Residents, winter"],
        [],
        ["Name", "Tag", "Bedroom", "At risk"],
        ["Zoë Newman", 90, "bedroom 3", "x"],
    ):
        book.active.append(row)
    admin.locator("#import input").set_input_files(as_upload("list.xlsx", book.save))
    expect(admin.locator("#import")).to_contain_text("Imported 1 resident.")
    nurse.get_by_role("searchbox").fill("zoe new")
    expect(nurse.locator("#ward .person")).to_contain_text("Zoë Newmanat risk")
    nurse.get_by_role("searchbox").fill("")

    editor = admin.locator("[data-floor='Ground floor']")
    script = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'
    editor.locator("input").set_input_files(as_upload("plan.png", lambda file: file.write(script)))
    expect(admin.locator("#toast")).to_contain_text("not a PNG, JPEG or WebP picture")
    editor.get_by_role("button", name="Remove…").click()
    tap(admin, "Remove plan")
    expect(nurse.locator("#ward .plan")).to_have_count(0)
    picture = Image.new("RGB", (900, 300), "ivory")
    editor.locator("input").set_input_files(as_upload("plan.jpg", lambda file: picture.save(file, "JPEG")))
    editor.get_by_role("button", name="Lounge").click()
    expect(editor).to_contain_text("Tap the middle of Lounge.")
    editor.locator("img").click(position={"x": 100, "y": 100})
    expect(editor.locator(".marker")).to_have_text(["Lounge"])
    assert fits_the_screen(admin)
    home.restart()
    expect(nurse.locator("#ward .marker .room")).to_have_text(["Lounge"])

    go(admin, "Survey")
    admin.get_by_label("The tag that you are carrying").select_option("7")
    for room in ("Lounge", "Dining room"):
        admin.get_by_role("button", name=room).click()
        expect(admin.locator("#survey-walk")).to_contain_text(f"Recording {room}, 0:0")
        expect(admin.locator("#survey-walk")).not_to_contain_text("0:00")
    admin.reload()
    tap(admin, "Wrong room", "Finish walk")
    admin.get_by_text("Latest stays: 1").click()
    tap(admin, "Delete…", "Delete stay")
    expect(admin.get_by_text("Latest stays: 0")).to_be_visible()
    with Spool(home.site) as spool:
        assert not any(sum(walks.values()) for walks in spool.labelled_seconds().values())

    go(admin, "Setup")
    tap(admin, "Change Relief", "Remove the login…", "Remove login")
    expect(nurse.locator("#signed-out")).to_be_visible()
    expect(nurse.locator("#ward")).to_be_hidden()

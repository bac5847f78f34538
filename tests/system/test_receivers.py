"""The real aioesphomeapi and the real bleak, against stand-ins, into the real bridge."""

import json
import time
from uuid import UUID

import pytest
from desk import notice
from harms import with_python_patch
from helpers import UUID as SITE_UUID
from helpers import cli, eventually, sign_in
from mock_bluez import MockBluez
from playwright.sync_api import expect
from rigs.stand_in_proxy import StandInProxy, encrypted_shelly, ibeacon, shelly

from mibes_cli.processes import stop

OURS = UUID(SITE_UUID)
BUTTON, KEY = 0xB43522F53DA4, bytes(range(16))


@pytest.fixture
def bluez(tmp_path):
    made = MockBluez(tmp_path)
    yield made
    made.close()


def calls(ward):
    return [(alarm.tag, alarm.presses) for alarm in ward.shown()]


def test_a_press_reaches_the_console_through_each_kind_of_receiver_on_one_site(ward, bluez, page):
    proxy = StandInProxy()
    ward.change(
        anchors={"ANCHOR_B": proxy.settings, "ANCHOR_C": {"link": "bluetooth"}},
        buttons={"9": {"address": "00:00:00:00:00:09"}},
    )
    ward.start("node", "--name", "Zone_C", env=bluez.env)
    bridge = ward.start_bridge()
    sign_in(page, ward)
    eventually(lambda: proxy.subscriber and bluez.is_discovering)
    ward.port.send(notice(1, 1))
    proxy.hear([(2, -60, ibeacon(OURS, 2, 0x101))])
    expect(page.locator("#emergencies .alarm")).to_have_count(2)
    bluez.hear([(3, -60, ibeacon(OURS, 3, 0x101))])
    expect(page.locator("#emergencies .where")).to_have_count(3)
    assert {alarm.tag: alarm.room for alarm in ward.shown()} == {1: "Bedroom 1", 2: "Lounge", 3: "Bedroom 2"}

    stop(bridge)
    bluez.hear([(9, -60, shelly(1))] * 3)
    time.sleep(1)
    bridge = ward.start_bridge()
    eventually(
        lambda: (9, 1) in calls(ward) and len(ward.alarms()) == 4
    )  # the Pi kept it until the bridge was back

    time.sleep(1)
    stop(bridge)
    ward.start_bridge()
    bluez.lose_signal_of(9)
    time.sleep(1)
    assert (9, 1) in calls(ward)


def test_a_proxy_is_reconnected_and_is_a_fault_while_someone_else_has_its_adverts(ward, tmp_path):
    proxy, stranger = StandInProxy(), StandInProxy()
    wrong_key = stranger.settings | {"key": proxy.settings["key"]}
    ward.change(anchors={"ANCHOR_A": wrong_key, "ANCHOR_B": proxy.settings}, alarms={"silent_after_s": 3})
    ward.start_bridge(
        with_python_patch(tmp_path / "patch", "import mibes.receivers.receiver as r; r.DEAF_S = 7")
    )
    eventually(lambda: proxy.subscriber)
    proxy.reboot()
    eventually(lambda: proxy.subscriber)

    proxy.subscriber = None
    ward.fault("Anchor ANCHOR_B is running, but hears nothing.")
    ward.fault("Anchor ANCHOR_A is silent.")
    assert "Invalid encryption key" in ward.status()["proxies"]["ANCHOR_A"]
    eventually(lambda: proxy.subscriber)
    proxy.hear([(2, -60, ibeacon(OURS, 2, 0x101))])
    eventually(lambda: calls(ward) == [(2, 1)])
    eventually(lambda: not any("ANCHOR_B" in fault.text for fault in ward.shown("fault")))


def test_an_admin_pairs_an_encrypted_button_by_pressing_it(ward, page):
    proxy = StandInProxy()
    ward.change(anchors={"ANCHOR_B": proxy.settings})
    bridge = ward.start_bridge()
    sign_in(page, ward)
    page.get_by_role("link", name="Setup").click()
    page.get_by_role("button", name="Pair a button").click()
    expect(page.locator("#buttons")).to_contain_text("Now press the button")
    proxy.hear([(0x77, -90, shelly(1)), (BUTTON, -50, encrypted_shelly(BUTTON, KEY, 300))])
    page.get_by_role("button", name="Pair…").click()
    page.get_by_label("Tag number").fill("12")
    page.get_by_label("Its key").fill(bytes(16).hex())
    page.get_by_role("button", name="Pair", exact=True).click()
    expect(page.locator("#sheet .notice")).to_contain_text("its key or its address is not the one given")
    page.get_by_label("Its key").fill(KEY.hex().upper())
    page.get_by_role("button", name="Pair", exact=True).click()
    expect(page.locator("#buttons")).to_contain_text("Tag 12BTHome, encryptedB4:35:22:F5:3D:A4")
    assert calls(ward) == []

    stop(bridge)
    eventually(lambda: not proxy.subscriber)
    ward.start_bridge()
    eventually(lambda: proxy.subscriber)
    proxy.hear([(BUTTON, -50, encrypted_shelly(BUTTON, KEY, 301))])
    eventually(lambda: calls(ward) == [(12, 1)])


def test_decode_explains_an_advert():
    meaning = json.loads(cli("decode", "40 00 1D 01 64 3A 01", "--json").stdout)
    assert (meaning["pressed"], meaning["battery_percent"]) == (True, 100)
    assert "--key" in cli("decode", "45 0AEB84467F85 BA010000 3188788C", ok=False).stderr
    assert "hexadecimal" in cli("decode", "press", ok=False).stderr

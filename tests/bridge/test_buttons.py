"""Raw adverts: what they mean, and which of them are calls."""

import random
import tracemalloc
from uuid import UUID, uuid4

import pytest
from bthome_ble.const import MEAS_TYPES
from desk import Desk
from helpers import UUID as SITE_UUID
from hypothesis import given
from hypothesis import strategies as st
from rigs.stand_in_proxy import bthome, encrypted_shelly, ibeacon, shelly

from client_app.node.advert_relay import Outbox
from mibes.core.errors import MibesError
from mibes.receivers.adverts import Advert
from mibes.receivers.bthome import SIZES
from mibes.receivers.explain import bytes_from, explain
from mibes.receivers.receiver import Heard

PLAIN, SECRET, PENDANT = 0xA1, 0xA2, 0xA3
KEY = bytes(range(16))
PENDANTS = uuid4()
AT_REST, PRESSED = ibeacon(PENDANTS, 1, 1), ibeacon(PENDANTS, 1, 2)
BUTTONS = {
    "1": {"address": "00:00:00:00:00:a1"},
    "2": {"address": "0000000000A2", "key": KEY.hex()},
    "3": {"address": "00-00-00-00-00-A3", "pressed_frame": f"{PENDANTS}/1/2".upper()},
}


@pytest.fixture
def desk(ward):
    proxies = {f"ANCHOR_{name}": {"link": "esphome", "host": "127.0.0.1", "port": ord(name)} for name in "AB"}
    ward.change(anchors=proxies, buttons=BUTTONS)
    return Desk(ward.site)


def secret(counter, event=1):
    return encrypted_shelly(SECRET, KEY, counter, event)


def presses(desk):
    return {call.tag: call.presses for call in desk.calls}


@pytest.mark.parametrize(
    ("text", "address", "key", "pressed", "battery_percent"),
    [
        ("40 00 1D 01 64 3A 01", None, None, True, 100),
        ("40 00 20 01 64 3A 04", None, None, True, 100),
        ("44 00 AC 01 64 3A FE", None, None, True, 100),
        ("0x4000520164 3a01", None, None, True, 100),
        ("40 3A 80", None, None, True, None),
        ("40 3A 81", None, None, False, None),
        ("40 3A 00 3A 01 3A 03", None, None, True, None),
        ("02:01:06:0A:16:D2:FC:44:00:07:01:14:3A:00", None, None, False, 20),
        ("45 0AEB84467F85 BA010000 3188788C", 0xB43522F53DA4, "90bffd73cb6b26ef58a7a8eba9232036", True, 100),
        (
            "41 A47266C95F73 00112233 78237214",
            0x5448E68F80A5,
            "231d39c1d7cc1ab1aee224cd096db932",
            False,
            None,
        ),
        (f"4C000215 {SITE_UUID} 0007 0103 C5", None, None, True, None),
        (f"020106 1AFF4C000215 {SITE_UUID} 0007 0203 C5", None, None, False, None),
        ("020106 0303AAFE", None, None, False, None),
    ],
)
def test_published_vectors_decode(text, address, key, pressed, battery_percent):
    meaning = explain(bytes_from(text, "advert"), address, key and bytes.fromhex(key))
    assert (meaning["pressed"], meaning["battery_percent"]) == (pressed, battery_percent)


def test_the_objects_sizes_are_those_of_bthomes_own_library():
    assert {number: kind.data_length for number, kind in MEAS_TYPES.items() if number <= 0x3A} == SIZES


@given(
    st.binary(max_size=40),
    st.sampled_from([b"", b"\x40", b"\x45", b"\x46", b"\x16\xd2\xfc", b"\x4c\0\x02\x15"]),
)
def test_any_bytes_decode_or_are_refused_in_words(data, start):
    try:
        assert explain(start + data, SECRET, KEY)["pressed"] in (True, False)
    except MibesError as error:
        assert str(error).endswith(".")  # noqa: PT017


@pytest.mark.parametrize(
    ("tag", "address", "first", "second"),
    [
        pytest.param(1, PLAIN, shelly(255), shelly(0), id="numbered"),
        pytest.param(1, PLAIN, bthome(b"\x40\x3a\x01"), bthome(b"\x40\x3a\x01"), id="not-numbered"),
        pytest.param(2, SECRET, secret(500), secret(501), id="encrypted"),
        pytest.param(3, PENDANT, PRESSED, PRESSED, id="pendant"),
        pytest.param(
            4, 0xB4, ibeacon(UUID(SITE_UUID), 4, 0x101), ibeacon(UUID(SITE_UUID), 4, 0x102), id="ours"
        ),
    ],
)
def test_one_burst_is_one_call_and_a_later_press_another(desk, tag, address, first, second):
    for _ in range(4):
        desk.hear("A", address, first, rssi=-80)
        desk.hear("B", address, first, rssi=-55)
        desk.wait(0.5)
    desk.wait(5)
    desk.hear("B", address, first, age_ms=6000)  # from a relay that was held up
    assert [(call.tag, call.presses, call.room) for call in desk.calls] == [(tag, 1, "Lounge")]
    desk.close_all()
    desk.wait(6)
    desk.hear("A", address, second)
    assert [(call.tag, call.presses, call.room) for call in desk.calls] == [(tag, 1, "Bedroom 1")]


def test_a_pendant_that_has_rested_can_call_again_at_once(desk):
    for frame in (AT_REST, PRESSED, AT_REST, PRESSED, AT_REST, AT_REST, AT_REST, PRESSED):
        desk.hear("A", PENDANT, frame)
        desk.wait(1)
    assert presses(desk) == {3: 2}


def test_replays_forgeries_and_neighbours_raise_no_call_even_after_a_restart(desk):
    for counter in (20, 500):
        desk.hear("A", SECRET, secret(counter))
    desk.close_all()
    desk.wait(60)
    desk.restart()
    for data in (secret(500), secret(20), secret(499)):
        desk.hear("A", SECRET, data)
    desk.hear("A", 0xFF, shelly(1))
    desk.hear("A", 0xFF, ibeacon(uuid4(), 1, 0x101))
    assert not any(key.startswith("passing") for key in desk.faults)
    for data in (shelly(9), encrypted_shelly(SECRET, bytes(16), 600)):
        desk.hear("A", SECRET, data)
    assert (desk.calls, "passing:unverified" in desk.faults) == ([], True)
    desk.hear("A", SECRET, secret(1))  # its battery has been changed
    assert presses(desk) == {2: 1}


def test_foreign_addresses_leave_nothing_behind(desk):
    rng = random.Random(0)
    outbox = Outbox("ANCHOR_A", lambda message: outbox.confirm(message.receipt))

    def flood():
        for _ in range(100):
            adverts = [
                Advert(rng.getrandbits(47) + 2**47, -60, rng.choice([shelly(1), PRESSED])) for _ in range(100)
            ]
            desk.take(desk.adverts.take("ANCHOR_A", 1, adverts, desk.now))
            outbox.add(Heard("ANCHOR_A", 1, adverts), 0)
            outbox.flush(0)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    sizes = [flood() for _ in range(3)]
    tracemalloc.stop()
    assert (desk.open, desk.engine.locator.tags) == ([], {})
    assert sizes[2] - sizes[1] < 300_000


def test_a_buttons_battery_and_silence_are_watched(desk):
    desk.hear("A", PLAIN, shelly(1, event=0, battery=15))
    assert desk.faults == {"battery:tag:1"}
    for _ in range(10):
        desk.wait(9)
        for name in "AB":
            desk.hear(name, PENDANT, AT_REST)
    assert {key for key in desk.faults if ":tag:" in key} == {"battery:tag:1", "silent:tag:1"}
    desk.hear("A", PLAIN, shelly(2, event=0, battery=99))
    assert not any(":tag:" in key for key in desk.faults)


def test_a_receiver_that_never_connects_is_a_fault(desk):
    desk.wait(21)
    assert {"silent:anchor:ANCHOR_A", "silent:anchor:ANCHOR_B"} <= desk.faults


def test_a_relay_repeats_a_press_until_it_is_confirmed():
    sent = []
    outbox = Outbox("ANCHOR_A", sent.append)
    outbox._repeats.due = lambda: True
    outbox.add(Heard("ANCHOR_A", 2, [Advert(PLAIN, -60, shelly(1))] * 2), now_s=0)
    for now_s in (0, 30):
        outbox.flush(now_s)
    owed = [message for message in sent if message.receipt]
    assert [[advert[3] for advert in message.adverts] for message in owed] == [[0], [30_000]]
    outbox.confirm(owed[0].receipt)
    sent.clear()
    outbox.flush(31)
    assert sent == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"buttons": BUTTONS}, "buttons.1 could never call: our own anchors cannot hear bought buttons"),
        ({"anchors": {"ANCHOR_A": {"link": "esphome"}}}, "needs its `host`"),
        ({"anchors": {"ANCHOR_A": {"link": "esphome", "host": "proxy.local"}}}, "give the `key`"),
        ({"buttons": {"1": {"address": "B4:35"}}}, "12 hexadecimal digits"),
    ],
)
def test_a_site_that_could_not_work_is_refused(ward, changes, words):
    with pytest.raises(MibesError, match=words):
        ward.change(**changes)

"""The bytes in esp32/test/examples.txt, which the C++ tests check too, and fuzzing behind a good seal."""

import pytest
from helpers import ROOT, T0, site_file
from hypothesis import given
from hypothesis import strategies as st

from gateway_bridge.intake import signed_reports as signed
from gateway_bridge.intake.lines import Intake
from gateway_bridge.intake.sightings import AnchorBeat, GatewayBeat
from gateway_bridge.now import Now
from mibes.core.records import Reading
from mibes.readers.gateway_log import GatewayLog
from mibes.site.schema import SiteFile
from mibes.wire import signatures as seals
from mibes_cli.provisioning import boards

LINES = (ROOT / "esp32/test/examples.txt").read_text().partition("\n\n")[2].splitlines()
EXAMPLES = {name: f"{text}\n".encode() for name, text in (line.split(" ", 1) for line in LINES)}
SITE_KEY, KEY = (bytes.fromhex(EXAMPLES[name].decode()) for name in ("site-key", "anchor-key"))
NOW = Now(100.0, T0 / 1000)


def intake():
    return Intake(SiteFile.model_validate(site_file()), SITE_KEY)


def report(boot, session, number):
    return seals.signed(f"#MA1,A,Zone_A,{boot},{session},{number},5,1,7:17:3:0:0:-61:0", KEY)


def challenge(batch):
    return int(batch.replies[0].split(b",")[2])


def test_the_bridge_answers_an_anchor_as_the_gateway_does(monkeypatch):
    monkeypatch.setattr(signed, "_unused", iter([99, 101]).__next__)
    bridge = intake()
    assert seals.anchor_key(SITE_KEY, "A") == KEY
    assert bridge.from_udp(EXAMPLES["hello"], "127.0.0.1", NOW).replies == [EXAMPLES["challenge"]]
    batch = bridge.from_udp(EXAMPLES["report"], "127.0.0.1", NOW)
    assert [sighting.window[1:7] for sighting in batch.sightings] == [(7, "Zone_A", "A", -61, 3, 1)] * 2
    assert bridge.close_due(200)[0].readings == (Reading("A", -62.5, 2),)
    assert bridge.from_udp(report(7000, 99, 3), "127.0.0.1", NOW).receipts == [EXAMPLES["confirmation"]]


def test_the_gateways_lines(tmp_path):
    capture = b"".join(
        EXAMPLES[name] for name in ("press-row", "window-row", "gateway-heartbeat", "anchor-heartbeat")
    )
    batch = intake().from_serial(capture, NOW)
    assert batch.receipts == [EXAMPLES["stored"]]
    assert [window.readings for window in batch.windows] == [(Reading("A", -62.5, 2),)]
    assert batch.beats == [GatewayBeat(0, 0), AnchorBeat("A", 12, False)]
    (tmp_path / "capture.csv").write_bytes(capture)
    assert (len(list((log := GatewayLog(tmp_path / "capture.csv")).windows())), log.rejected) == (2, [])


def test_a_damaged_row_invents_nothing():
    bridge = intake()
    assert not bridge.from_serial(EXAMPLES["press-row"].replace(b",7,", b",8,"), NOW).sightings
    assert bridge.rejected == {"bad_checksum": 1}


def test_settings_are_written_and_read_back_as_in_the_examples(ward):
    (ward.site.secrets / "radio.key").write_text(SITE_KEY.hex())
    radio = {"wifi_ssid": "Ward 3|é", "wifi_password": "p=ss,w%rd", "gateway_address": "10.0.0.2"}
    ward.change(radio=radio, bridge={"udp_port": 4210}, anchors={"A": {"zone": "Zone_A", "room": "Bathroom"}})
    text = boards.settings_for(ward.site, "anchor", tag=None, anchor="a")
    assert seals.with_checksum(f"#MSET,{text}") == EXAMPLES["set"]
    answer = boards.read_answer(EXAMPLES["settings"].decode().strip())
    assert (answer.digest, answer.settings["ssid"]) == (boards.digest_of(text), "Ward 3|é")


@pytest.mark.parametrize("since", ["nothing", "the anchor rebooted", "the bridge restarted"])
def test_a_replayed_report_is_refused(since):
    bridge = intake()

    def send(datagram):
        return bridge.from_udp(datagram, "127.0.0.1", NOW)

    recorded = report(1, challenge(send(report(1, 0, 1))), 2)
    assert send(recorded).sightings
    if since == "the anchor rebooted":
        assert send(report(2, challenge(send(report(2, 0, 1))), 2)).sightings
    if since == "the bridge restarted":
        bridge = intake()
    assert not send(recorded).sightings + send(recorded).sightings


@given(
    st.sampled_from(["report", "press-row", "window-row", "gateway-heartbeat", "anchor-heartbeat"]),
    st.lists(
        st.tuples(st.integers(0, 45), st.integers(0, 2), st.text('0123456789,:|-.e*#"é', max_size=12)),
        max_size=3,
    ),
)
def test_a_mangled_line_with_a_good_seal_never_raises(name, edits):
    bridge = intake()
    session = challenge(bridge.from_udp(EXAMPLES["hello"], "127.0.0.1", NOW))
    body = EXAMPLES[name].decode().rpartition(",*")[0].replace(",99,", f",{session},")
    for back, cut, text in edits:
        body = body[: max(len(body) - back - cut, 0)] + text + body[max(len(body) - back, 0) :]
    batch = bridge.from_serial(
        seals.signed(body, KEY) if name == "report" else seals.with_checksum(body), NOW
    )
    assert bridge.accepted + bridge.rejected.total() == 2
    assert all(0 <= sighting.window.tag <= 65535 for sighting in batch.sightings)

import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mibes.core.errors import MibesError
from mibes.core.records import Reading, summarise
from mibes.readers.recording import read_recording, walks_for

FILES = {
    "packets": "walk,time_s,tag,anchor,rssi\n"
    "w1,0.2,1,A,-60\nw1,0.7,1,A,-64\nw1,0.9,1,B,-80\nw1,2.5,1,B,-55.5\n",
    "rooms": "walk,start_s,end_s,room\nw1,0,1.5,hall\nw1,1.5,3,bath\n",
    "anchors": "anchor,room\nA,hall\nB,den\n",
}


def write(folder, **changes):
    folder.mkdir(exist_ok=True)
    for name, contents in (FILES | changes).items():
        (folder / f"{name}.csv").write_text(contents)
    return folder


def test_packets_become_one_window_a_second(tmp_path):
    recording = read_recording([write(tmp_path)])
    assert recording.layout.rooms == ("bath", "den", "hall")
    assert [(window.time_ms, window.zone, window.readings) for window in recording.walks[0].windows] == [
        (1000, "A", (Reading("A", -62, 2), Reading("B", -80, 1))),
        (3000, "B", (Reading("B", -55.5, 1),)),
    ]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.replace(",", ";").replace(".", ","), id="semicolons"),
        pytest.param(lambda text: "Survey, second floor\n\n" + text, id="title"),
        pytest.param(lambda text: text.partition("\n")[2], id="no-header"),
        pytest.param(
            lambda text: "\n".join(",".join(row.split(",")[::-1]) for row in text.split()), id="reversed"
        ),
    ],
)
def test_each_table_may_be_saved_another_way(tmp_path, name, save):
    saved = write(tmp_path / "saved", **{name: save(FILES[name])})
    assert read_recording([saved]) == read_recording([write(tmp_path / "clean")])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"packets": FILES["packets"] + "w1,3,1,C,-50\n"},
            "packets.csv:6: anchor 'C' is not in the anchors file",
        ),
        ({"packets": FILES["packets"] + "w1,3,2,A,-50\n"}, "packets.csv:6: walk 'w1' has tags 1 and 2"),
        (
            {"rooms": "walk,start_s,end_s,room\nw1,3,1,hall\n"},
            "rooms.csv:2: a label must end after it starts",
        ),
        ({"rooms": "walk,start_s,end_s,room\nw9,0,1,hall\n"}, "no label covers any packet"),
    ],
)
def test_a_contradiction_is_named(tmp_path, changes, message):
    with pytest.raises(MibesError, match=message):
        read_recording([write(tmp_path, **changes)])


@pytest.mark.parametrize(
    ("copy", "contents"),
    [
        ("packets - Copy", FILES["packets"]),
        ("rooms_old", "walk,start_s,end_s,room\nw1,0,3,attic\n"),
        ("anchors (1)", "anchor,room\nA,den\n"),
    ],
)
def test_a_stray_copy_is_named_with_its_original(tmp_path, copy, contents):
    with pytest.raises(MibesError) as refusal:
        read_recording([write(tmp_path, **{copy: contents})])
    original = re.match("[a-z]+", copy)[0]
    assert f"{copy}.csv" in str(refusal.value)
    assert f"{original}.csv" in str(refusal.value)


def test_packets_may_be_split_by_anchor_or_by_time(tmp_path):
    header, *rows = FILES["packets"].splitlines(keepends=True)
    parts = {
        "packets": header + rows[0] + rows[1],
        "packets-b": header + rows[2],
        "packets-b2": header + rows[3],
    }
    assert read_recording([write(tmp_path / "split", **parts)]) == read_recording([write(tmp_path / "whole")])


@given(st.lists(st.tuples(st.integers(0, 50), st.sampled_from("AB"), st.integers(-90, -50)), min_size=1))
def test_a_recordings_windows_are_those_that_the_bridge_would_make(tmp_path_factory, packets):
    lines = "".join(f"w1,{tenth / 10},1,{anchor},{rssi}\n" for tenth, anchor, rssi in packets)
    folder = write(tmp_path_factory.getbasetemp() / "made", packets="walk,time_s,tag,anchor,rssi\n" + lines)
    for window in read_recording([folder], labelled=False).walks[0].windows:
        in_order = sorted(packet for packet in packets if packet[0] // 10 + 1 == window.time_ms // 1000)
        assert window.readings == summarise(Reading(anchor, rssi, 1) for _, anchor, rssi in in_order)


def test_the_same_walk_cannot_be_on_both_sides_of_a_split(tmp_path):
    shutil.copytree(write(tmp_path / "one"), tmp_path / "two")
    with pytest.raises(MibesError, match="given twice"):
        read_recording([tmp_path / "one", tmp_path / "two"])


def test_a_models_anchor_that_a_folder_does_not_list_is_dead(tmp_path):
    layout = read_recording([write(tmp_path / "all", anchors=FILES["anchors"] + "C,den\n")]).layout
    assert {window.dead for window in walks_for([write(tmp_path / "some")], layout)[0].windows} == {("C",)}


def test_the_anchors_table_may_give_zones_and_offsets(tmp_path):
    (tmp_path / "anchors.csv").write_text(
        "Anchor;Room;Zone;Offset (dB)\na;Hall;First floor;-7,5\nb;Den;first floor;\nc;Loft;;\n"
    )
    (tmp_path / "packets.csv").write_text("walk,time_s,tag,anchor,rssi\nw,0.1,1,a,-60\nw,0.2,1,b,-65\n")
    recording = read_recording([tmp_path], labelled=False)
    assert [anchor.node for anchor in recording.layout.anchors] == ["First_floor", "First_floor", "c"]
    assert recording.walks[0].windows[0].readings == (("b", -65, 1), ("a", -67.5, 1))

import csv
import io
import json
import shutil
import sqlite3
import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT, cli

from mibes.core.errors import MibesError
from mibes.site import load_site
from mibes.tasks.radio.simulation.buildings import WARD
from mibes.zone_store.store import ZoneStore
from mibes_cli.flower.bundle import APP

HOSTILE = "=<script>$x$"


@pytest.fixture(scope="module")
def trained(recording, tmp_path_factory):
    folder = shutil.copytree(recording, tmp_path_factory.mktemp("train") / "data")
    (folder / "rooms.csv").write_text((folder / "rooms.csv").read_text().replace("Bathroom", HOSTILE))
    cli("train", "room", "--data", folder, "--out", folder.parent / "out", "--rounds", 5)
    return folder, folder.parent / "out"


def test_train_scores_the_federation_beside_its_baselines(trained):
    result = json.loads((trained[1] / "result.json").read_text())
    assert (result["task"], result["data"], result["leaks"]) == ("room", "simulated", [])
    assert list(result["methods"]) == ["federated", "rule", "local", "pooled"]
    assert result["methods"]["federated"]["accuracy"] > result["methods"]["rule"]["accuracy"] + 0.2
    assert len(list((trained[1] / "checkpoints").iterdir())) == 5


def test_the_report_is_self_contained_and_names_stay_text(trained):
    page = (trained[1] / "report.html").read_text()
    assert page.count("<svg") == 2
    assert "=&lt;script&gt;$x$" in page
    assert "The data is simulated" in page
    assert not any(outside in page for outside in ("<script", "<link", "<img", 'href="http'))


def test_predict_needs_no_labels_and_answers_every_second(trained, tmp_path):
    shutil.copytree(trained[0], tmp_path / "bare", ignore=shutil.ignore_patterns("rooms*"))
    rows = list(csv.DictReader(io.StringIO(cli("predict", trained[1], "--data", tmp_path / "bare").stdout)))
    assert [int(row["time_s"]) for row in rows if row["walk"] == "walk-2"] == list(range(1, 481))
    assert f"'{HOSTILE}" in {row["room"] for row in rows}


def test_status_with_the_papers_inputs_learns_the_leak_and_says_so(paper_log, tmp_path):
    cli(
        "train",
        "status",
        "--data",
        paper_log,
        "--out",
        tmp_path,
        "--rounds",
        3,
        "--set",
        "inputs=paper",
        "--set",
        "epochs=30",
    )
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["leaks"] == ["seq"]
    assert result["methods"]["federated"]["auroc"] > 0.8
    lines = cli("predict", tmp_path, "--data", paper_log).stdout.splitlines()
    assert (lines[0], len(lines)) == ("row,probability,status", 901)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "weather", "--data", "x"), "no task 'weather'"),
        (("train", "room"), "either --data or --site"),
        (
            ("train", "room", "--data", "x", "--set", "beta=2"),
            "beta: Input should be less than or equal to 1",
        ),
        (("predict", ".", "--data", "x"), "no model here"),
        (("inspect", "absent.csv"), "absent.csv: cannot be read"),
        (("bridge",), "Make a site with `mibes init"),
    ],
)
def test_mistakes_get_a_plain_message(tmp_path, arguments, message):
    assert message in cli(*arguments, ok=False, cwd=tmp_path).stderr


def test_a_seed_gives_the_same_simulation_and_real_files_are_not_overwritten(tmp_path):
    for name in ("a.csv", "b.csv"):
        cli("simulate", tmp_path / name, "--walks", 2, "--minutes", 1)
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
    (tmp_path / "real.csv").write_text("precious")
    cli("simulate", tmp_path / "real.csv", "--minutes", 1, ok=False)
    assert (tmp_path / "real.csv").read_text() == "precious"


def test_init_writes_the_simulated_wards_site_and_keeps_its_keys(tmp_path):
    cli("init", tmp_path)
    keys = {path: path.read_bytes() for path in (tmp_path / "secrets").rglob("*.key")}
    cli("init", tmp_path)
    assert load_site(tmp_path).layout == WARD.layout
    assert len(keys) == 11
    assert all(path.read_bytes() == key and path.stat().st_mode & 0o077 == 0 for path, key in keys.items())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"anchors": {"ANCHOR_A": {"room": "Attic"}}}, "unknown room 'Attic'"),
        ({"bridge": {"speed": 9600}}, "bridge.speed: there is no such setting"),
        ({"broker": {"host": "broker.example"}}, "needs a username and a password"),
        ({"zones": {"a/#": {}}}, "should match pattern"),
        ({"version": 99}, "is in format 99"),
    ],
)
def test_a_wrong_site_file_is_explained(ward, changes, message):
    with pytest.raises(MibesError, match=message):
        ward.change(**changes)


def test_a_store_from_a_later_release_is_left_alone(tmp_path):
    sqlite3.connect(tmp_path / "zone.db").execute("PRAGMA user_version = 99")
    with pytest.raises(MibesError, match="from a newer MIBES"):
        ZoneStore(tmp_path / "zone.db")


def test_the_bundled_app_is_the_one_in_pyproject():
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["flwr"]["app"] == APP


def test_commands_that_need_no_live_role_run_without_what_windows_lacks(paper_log):
    as_on_windows = (
        "import signal, sys; del signal.SIGHUP; sys.modules.update(fcntl=None, pty=None, termios=None, tty=None);"
        "from mibes_cli.main import main; main()"
    )
    for arguments, words in ((["--version"], "mibes 0."), (["inspect", paper_log], "emergencies")):
        assert words in subprocess.check_output([sys.executable, "-c", as_on_windows, *arguments], text=True)

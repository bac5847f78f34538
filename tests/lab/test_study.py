import csv
import json
import subprocess

import numpy as np
import pytest
from helpers import BIN, cli, eventually

from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.scoring import Decisions
from mibes.learning.study_hints import Candidates
from mibes_lab.reports.leak_audit import audit
from mibes_lab.studies import folds as dividing
from mibes_lab.studies.design import SECTIONS
from mibes_lab.studies.statistics import Contrast, Paired, mcnemar_p, paired

SHORT = ("--quick", "--rounds", 2, "--set", "epochs=1")


@pytest.mark.slow
def test_a_whole_study_reports_every_section_with_the_leak_first(paper_log, tmp_path):
    cli("study", "status", "--data", paper_log, "--out", tmp_path, *SHORT)
    result, page = json.loads((tmp_path / "result.json").read_text()), (tmp_path / "report.html").read_text()
    assert (result["data"], result["leaks"], result["seed"], len(result["data_sha256"])) == (
        "simulated",
        ["seq"],
        42,
        64,
    )
    assert len(result["methods"]) == 13
    assert page.index("seq gives the label away") < page.index("<h2>")
    assert page.count("<svg") == 6
    assert {path.stem for path in (tmp_path / "tables").iterdir()} == {
        *(SECTIONS.keys() - {"rare", "privacy"}),
        "statistics",
        "pairs",
        "seeds",
        "rounds",
        "bytes",
        "folds",
        "audit",
    }
    traffic = {
        row["name"]: float(row["mb_up"]) for row in csv.DictReader((tmp_path / "tables/bytes.csv").open())
    }
    assert (traffic["sa-hfl"], traffic["sa-hfl-transformer"]) == pytest.approx((0.54, 1.81), abs=0.1)
    assert "within noise" in {row["federated_is"] for row in result["tables"]["statistics"]}


@pytest.mark.slow
def test_an_interrupted_study_resumes_and_workers_change_nothing(recording, tmp_path):
    command = (
        "study",
        "room",
        "--data",
        recording,
        "--quick",
        "--rounds",
        3,
        "--set",
        "steps=40",
        "--only",
        "dropout",
    )
    cli(*command, "--out", tmp_path / "whole", "--workers", 1)
    with subprocess.Popen(
        [BIN / "mibes", *map(str, command), "--out", tmp_path / "cut", "--workers", "2"]
    ) as process:
        eventually(lambda: list(tmp_path.glob("cut/trials/*.npz")), 120)
        process.terminate()
    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cut/trials/*.npz")}
    assert len(done) < len(list(tmp_path.glob("whole/trials/*.npz")))
    cli(*command, "--out", tmp_path / "cut", "--workers", 3)
    assert all(path.stat().st_mtime_ns == written for path, written in done.items())
    assert (tmp_path / "cut/result.json").read_text() == (tmp_path / "whole/result.json").read_text()


def findings(label, group, **columns):
    return {column.name: column for column in audit(Candidates(label, group, columns)) if column.finding}


def test_the_audit_goes_by_the_data_and_not_by_names():
    rng = np.random.default_rng(0)
    label, group = rng.integers(2, size=2000), rng.choice(list("abcde"), 2000)
    noise = rng.normal(size=2000)
    found = findings(
        label,
        group,
        seq=np.where(rng.random(2000) < 0.5, noise, np.nan),
        weak=noise + label,
        battery=np.where(label == 1, noise, np.nan),
        rssi=noise + 8 * label,
    )
    assert {name: column.finding.split(" by ")[1][:7] for name, column in found.items()} == {
        "battery": "whether",
        "rssi": "its val",
    }


def test_the_audit_tells_a_flattering_random_split_from_a_leak():
    rng = np.random.default_rng(0)
    found = findings(
        rng.integers(2, size=50).repeat(40),
        np.arange(5).repeat(400).astype(str),
        time=1.7e9 + np.arange(2000.0),
    )
    assert "A random split flatters time" in found["time"].finding
    assert not found["time"].leaks


def test_the_audit_is_quiet_on_real_recordings(data):
    for name in ("sphere-a", "flat"):
        dataset = get_task("room").read([data / "rooms" / name])
        candidates = get_task("room").candidates(
            dataset.whole, Plan("room", dataset.layout, make_settings("room", {}))
        )
        assert not [column.name for column in audit(candidates) if column.leaks]


@pytest.fixture(scope="module")
def rows(paper_log):
    dataset = get_task("status").read([paper_log])
    plan = Plan("status", dataset.layout, make_settings("status", {}))
    return get_task("status").examples(dataset.whole, plan), plan


@pytest.mark.parametrize(
    ("split", "kept_apart"), [("group", "group"), ("zone", "node"), ("stratified", "index")]
)
def test_folds_test_every_row_once_and_keep_their_unit_whole(rows, split, kept_apart):
    examples, plan = rows
    folds, units = (
        dividing.folds(examples, split, plan.layout, plan.settings.seed, 10),
        getattr(examples, kept_apart),
    )
    assert (np.sum([fold.test for fold in folds], axis=0) == 1).all()
    assert not any(set(units[fold.test]) & set(units[~fold.test]) for fold in folds)


@pytest.mark.parametrize(("partition", "clients", "fixed"), [("dirichlet", 3, True), ("redrawn-9", 9, False)])
def test_dirichlet_deals_every_row_once_and_each_client_both_classes(rows, partition, clients, fixed):
    first, second = (dividing.deal(rows[0], partition, 0.3, rows[1], 0, number) for number in (0, 1))
    assert sorted(np.concatenate([share.index for share in first.values()])) == list(range(900))
    assert [set(share.label) for share in first.values()] == [{0, 1}] * clients
    assert np.array_equal(first["Z1.a"].index, second["Z1.a"].index) == fixed


def test_statistics_against_values_worked_by_hand():
    # Mean 2 and deviation 1, so t = 2 * sqrt(3) on 2 degrees, and p = 1 - t / sqrt(t^2 + 2).
    assert paired(np.array([[1.0, 2, 3]])) == pytest.approx(Paired(1 - (12 / 14) ** 0.5, 2 / 8, 2))
    truth = np.zeros(20, int)
    assert mcnemar_p(Decisions(truth, truth), Decisions(truth, np.arange(20) < 5)) == pytest.approx(2 / 32)
    assert Contrast(0.1, (0.01, 0.2), Paired(0.07), 0.001).words == "within noise"
    assert Contrast(-0.1, (-0.2, -0.01), Paired(0.01), 0.001).words == "worse"

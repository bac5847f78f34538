import csv
import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import BIN, cli, eventually

import mibes_lab
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.scoring import Decisions
from mibes.learning.study_hints import Candidates
from mibes_lab.reports.formatting import commonest_mistakes
from mibes_lab.reports.leak_audit import audit
from mibes_lab.reports.table_files import latex
from mibes_lab.studies import folds as dividing
from mibes_lab.studies.design import SECTIONS
from mibes_lab.studies.figures import method_lines
from mibes_lab.studies.statistics import Contrast, Paired, holm, mcnemar_p, paired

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


def test_holms_correction_and_the_spread_between_seeds_by_hand():
    assert holm({"a": 0.04, "b": 0.01, "c": 0.03}) == pytest.approx({"a": 0.06, "b": 0.03, "c": 0.06})
    assert Contrast(0.1, (0.01, 0.2), Paired(0.02), 0.001, holm_p=0.06).words == "within noise"
    # The units' means and the seeds' are both 1, 2 and 3, so t = 2 / sqrt(2 / 3) on 4 degrees.
    assert paired(np.add.outer([-1.0, 0, 1], [1, 2, 3])).t_p == pytest.approx(0.070484, abs=1e-6)


def test_a_smaller_alpha_makes_clients_differ_more(rows):
    def unevenness(alpha):
        shares = dividing.deal(rows[0], "dirichlet-9", alpha, rows[1], 0, 0).values()
        return np.std([share.label.mean() for share in shares])

    assert unevenness(0.1) > 3 * unevenness(100)


def test_names_stay_text_in_latex_and_a_small_p_is_not_nought():
    text = latex(pd.DataFrame({"name": [r"50% & \input{x}", "ε = 3"], "t_p": [1e-9, None]}))
    assert r"50\% \& \textbackslash{}input\{x\} & $<$0.001" in text
    assert r"$\varepsilon$ = 3 & --" in text


def test_a_method_keeps_its_line_whatever_else_is_compared():
    few, many = method_lines({"scaffold": None}), method_lines(dict.fromkeys(["mine", "fedavg", "scaffold"]))
    assert few["plain scaffold"] == many["plain scaffold"]
    assert len(set(map(str, many.values()))) == len(many)


def test_a_class_is_listed_with_what_it_is_most_often_taken_for():
    assert commonest_mistakes([[6, 1, 0, 3]], 0) == [(3, 0.3), (1, 0.1)]


@pytest.mark.slow
def test_each_seed_that_is_given_is_run_and_another_studys_report_is_kept(paper_log, tmp_path):
    command = ("study", "status", "--data", paper_log, "--out", tmp_path, *SHORT, "--only", "comparison")
    cli(*command, "--method", "fine-tuned", "--seed", 1, "--seed", 5)
    first = json.loads((tmp_path / "result.json").read_text())
    scores = {row["seed"]: row["mcc"] for row in first["tables"]["seeds"] if row["name"] == "federated"}
    assert list(scores) == [1, 5]
    assert first["methods"]["federated"]["mcc"] == pytest.approx(np.mean(list(scores.values())))
    assert first["spreads"]["federated"]["mcc"] == pytest.approx(abs(scores[1] - scores[5]) / 2**0.5)

    options = {"quick": True, "rounds": 2, "epochs": 1, "only": "comparison", "methods": ["fine-tuned"]}
    alone = mibes_lab.study("status", paper_log, tmp_path, seed=1, **options)
    assert alone.methods["federated"]["mcc"] == scores[1]
    assert alone.compare("local", "rule")["difference"] == -alone.compare("rule", "local")["difference"]
    assert [json.loads(path.read_text()) for path in tmp_path.glob("earlier/*/result.json")] == [first]
    assert "Give one --seed" in cli("train", *command[1:4], "--seed", 1, "--seed", 5, ok=False).stderr

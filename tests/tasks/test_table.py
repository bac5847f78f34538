"""Any table: how it is read, what the nodes agree on, and that no column goes without a word."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import cli
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, matthews_corrcoef, roc_auc_score
from tapped import Tapped, live_homes

import mibes_lab
from mibes.core.errors import MibesError
from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task, make_settings, read_dataset
from mibes.learning.plan import Plan
from mibes.learning.release.run_record import Run
from mibes.learning.scoring import softmax
from mibes.privacy import name_sums
from mibes_lab.federation.baselines import held_out_examples, logits_of
from server_app.rounds import federate

task = get_task("table")


def patients(count=600):
    rng = np.random.default_rng(0)
    weight = rng.normal(70_000, 9000, count).round()  # in grams, so that it needs scaling
    ward = rng.choice(["Ortho", "Cardio", "None"], count)
    is_heavy = weight + rng.normal(0, 2000, count) > 75_000
    return pd.DataFrame(
        {
            "site": rng.choice(["St Mary's", "North", "South"], count),
            "weight": weight,
            "dose": np.where(rng.random(count) < 0.3, np.nan, rng.random(count).round(2)),
            "ward": ward,
            "label": np.select([ward == "Cardio", is_heavy], ["icu", "ward"], "home"),
        }
    )


def saved(frame, folder, **options):
    frame.to_csv(folder / "table.csv", index=False, **options)
    return folder / "table.csv"


def trained(path, *, masked=False, **changes):
    settings = make_settings("table", {"rounds": 2, "steps": 5, "round_timeout_s": 5} | changes)
    dataset = read_dataset("table", [path], settings)
    grid = Tapped(dataset, lambda *_: None, homes=live_homes(dataset.nodes))
    plan = dataset.plan("table", settings, None if settings.epsilon else tuple(dataset.groups[-100:]))
    run = Run(plan={}, simulated=True)
    return dataset, federate(
        grid, plan, list(dataset.nodes), run, masking=lambda _: "" if masked else "a test"
    )


@given(
    st.lists(st.sets(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=40)), max_size=5)
)
def test_a_sum_of_sets_of_names_gives_their_union(sets):
    total = sum((name_sums.encode(names, 100) for names in sets), np.zeros(name_sums.shape(100)))
    assert name_sums.decode(total) == set().union(*sets)


def test_too_many_names_are_not_taken_for_fewer():
    assert name_sums.decode(name_sums.encode(map(str, range(100)), 10)) is None


def test_numbers_categories_and_blanks_are_learned_under_masks(tmp_path):
    dataset, state = trained(saved(patients(), tmp_path), masked=True, rounds=6, steps=40, severe_class="ICU")
    assert state.run.masked
    assert state.plan.facts["schema"] == {
        "numbers": ["dose", "weight"],
        "with_blanks": ["dose"],
        "categories": {"ward": ["cardio", "none", "ortho"]},
        "unused": [],
    }
    assert state.run.metrics["accuracy"] > 0.85
    examples = task.examples(dataset.whole, state.plan)
    assert examples.severe.tolist() == (patients()["label"] == "icu").tolist()


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda text: "\ufeffExport of 3 May\n\n" + text + ",,,,\n\n", id="title and empty rows"),
        pytest.param(lambda text: text.replace(",", ";").replace(".", ","), id="decimal commas"),
        pytest.param(lambda text: text.replace(",", "\t").replace("\n", "\r\n"), id="tabs"),
        pytest.param(
            lambda text: text.replace("label", " Label ").replace("Cardio", "cardio ", 50), id="case"
        ),
        pytest.param(lambda text: text.replace("home", "ｈｏｍｅ.", 30), id="width and a full stop"),  # noqa: RUF001
        pytest.param(lambda text: text.replace(",,", ",N/A,"), id="blanks in words"),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_model(tmp_path, spoil):
    path = saved(patients(), tmp_path)
    _, clean = trained(path)
    path.write_text(spoil(path.read_text()))
    np.testing.assert_array_equal(trained(path)[1].weights, clean.weights)


def test_every_column_that_is_left_out_is_named_and_no_id_leaves_a_node(tmp_path):
    frame = patients().assign(nhs=[f"id-{row}" for row in range(600)], empty=np.nan, constant=7, secret=1.5)
    _, state = trained(saved(frame, tmp_path), ignore_columns="secret")
    notes = " ".join(task.notes(state.plan))
    assert all(name in notes for name in ("nhs", "empty", "constant", "secret"))
    assert "id-" not in json.dumps(state.plan.as_dict()["facts"])


@pytest.mark.parametrize("heading", ["row id", "patient_id", "PatientID", "ID", "MRN", "Unnamed: 0"])
def test_ids_and_dates_are_not_learned_from(tmp_path, heading):
    frame = patients().assign(lipid=range(600), admitted=["03/05/2026", "2026-05-04 10:00"] * 300)
    frame[heading] = range(600)
    schema = trained(saved(frame, tmp_path))[1].plan.facts["schema"]
    assert set(schema["unused"]) == {"admitted", heading.lower()}
    assert "lipid" in schema["numbers"]


def test_codes_are_the_same_however_the_file_spells_their_numbers(tmp_path):
    frame = patients().assign(ward_id=[1.0, 2.0, 2.5] * 200)
    for options in ({}, {"sep": ";", "decimal": ","}):
        _, state = trained(saved(frame, tmp_path, **options), category_columns="ward_id")
        assert state.plan.facts["schema"]["categories"]["ward_id"] == ["1", "2", "2.5"]


def test_a_misspelt_site_or_class_is_pointed_out(tmp_path):
    frame = patients()
    frame.loc[:3, "site"] = "Nroth"
    frame.loc[9, "label"] = "hmoe"
    notes = " ".join(read_dataset("table", [saved(frame, tmp_path)], make_settings("table", {})).notes)
    assert "'Nroth' has only 4" in notes
    assert "'hmoe' has only 1" in notes


@pytest.mark.parametrize(
    ("change", "settings", "words"),
    [
        (lambda frame: frame.drop(columns="label"), {}, "Set label_column to one of: site, weight"),
        (lambda frame: frame.assign(label="home"), {}, "2 to 50 classes"),
        (lambda frame: frame, {"severe_class": "dead"}, "not one of the classes"),
        (lambda frame: frame.assign(weight=[*frame["weight"][1:], "7O"]), {}, r"csv:601: weight .* '7O'"),
        (lambda frame: frame.assign(weight=frame["weight"].map("{} g".format)), {}, "only a number"),
        (lambda frame: frame, {"label_col": "label"}, "Did you mean label_column"),
        (lambda frame: frame.assign(weight=np.inf), {}, "is infinite"),
        (lambda frame: frame.assign(Ward=1), {}, "two columns named"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(tmp_path, change, settings, words):
    with pytest.raises(MibesError, match=words):
        trained(saved(change(patients()), tmp_path), **settings)


def test_with_noise_it_still_learns_and_names_no_category(tmp_path):
    dataset, state = trained(saved(patients(9000), tmp_path), masked=True, epsilon=3, rounds=10, steps=6)
    examples = held_out_examples(dataset, state.plan)
    tally = task.scoring.tally(examples, logits_of(state, examples), state.plan)
    assert task.scoring.metrics(tally, state.plan)["accuracy"] > 0.8
    assert state.plan.facts["schema"]["categories"] == {"ward": []}


@pytest.mark.parametrize("classes", [2, 4])
def test_scores_from_counts_equal_scikit_learns(classes):
    rng = np.random.default_rng(classes)
    truth = rng.integers(classes, size=3000)
    logits = (rng.normal(size=(3000, classes)) + np.eye(classes)[truth]).astype(np.float32)
    plan = Plan("table", None, None, facts={"classes": list(range(classes))})
    examples = Examples(truth, np.arange(3000), truth, *[truth] * 5)
    scores = task.scoring.metrics(task.scoring.tally(examples, logits, plan), plan)
    answer = logits.argmax(axis=1)
    shares = softmax(logits)[:, 1] if classes == 2 else softmax(logits)
    assert scores["mcc"] == pytest.approx(matthews_corrcoef(truth, answer))
    assert scores["f1"] == pytest.approx(
        f1_score(truth, answer, average="binary" if classes == 2 else "macro")
    )
    assert scores["auroc"] == pytest.approx(roc_auc_score(truth, shares, multi_class="ovr"), abs=1e-3)


@pytest.mark.slow
def test_the_command_finds_a_leak_and_predicts_as_python_does(tmp_path):
    frame = patients().assign(bill=lambda frame: frame["label"].map({"home": 1, "ward": 20, "icu": 300}))
    path = saved(frame.rename(columns={"label": "Went to", "site": "Hospital"}), tmp_path)
    columns = ("--set", "label_column=Went to", "--set", "node_column=hospital")
    printed = cli("train", "table", "--data", path, "--out", tmp_path, "--rounds", 2, *columns).stdout
    assert "bill gives the label away" in printed
    unlabelled = frame.drop(columns=["label", "site"]).iloc[:, ::-1]
    lines = cli("predict", tmp_path, "--data", saved(unlabelled, tmp_path)).stdout.splitlines()
    answers = mibes_lab.predict(tmp_path, frame)
    assert lines == answers.to_csv(index=False, float_format="%.6f").splitlines()
    assert (lines[0], len(lines)) == ("row,prediction,probability", 601)

    shuffled = frame.sample(frac=1, random_state=0)
    shuffled["answer"] = mibes_lab.predict(tmp_path, shuffled)["prediction"]
    assert shuffled["answer"].sort_index().tolist() == answers["prediction"].tolist()
    with pytest.raises(MibesError, match=r"^Row 2 of the DataFrame, counting from 1: dose"):
        mibes_lab.predict(tmp_path, frame.head(2).assign(dose=["1", "<0.5"]))
    with pytest.raises(MibesError, match="Give the model first"):
        mibes_lab.predict(frame, tmp_path)


@pytest.mark.slow
def test_pythons_notes_name_a_leak_and_no_patient(tmp_path):
    frame = patients().assign(
        bill=lambda frame: frame["label"].factorize()[0], who=[f"p-{row}" for row in range(600)]
    )
    notes = mibes_lab.train("table", frame, tmp_path, rounds=1, steps=1, group_column="who").notes
    assert notes[0].startswith("bill gives the label away")
    assert "p-" not in " ".join(notes)

"""The three forms of vitals, and their cleaning."""

import gzip
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mibes.core.errors import MibesError
from mibes.learning.lookup import get_task
from mibes.readers import table_files
from mibes.tasks.vitals.files import gather
from mibes.tasks.vitals.measures import COLUMN

task = get_task("vitals")
PATIENTS = "patient_id,site,age,male,onset_hour\na,A-MICU,70,1,4\nb,B,50,0,\n"
VITALS = "patient_id,hour,hr,temp_c\na,1,80,36.5\na,2,,20.9\na,4,90,\nb,1,,\nb,2,60,37\n"


def folder(path, **texts):
    for name, text in ({"patients": PATIENTS, "vitals": VITALS} | texts).items():
        (path / f"{name}.csv").write_text(text)
    return path


def every_hour(cohort):
    index = np.arange(len(cohort.hours.rows))
    facts = [cohort.hours.rows[name] for name in ("age", "male", "hour", "to_onset_h")]
    return np.column_stack([cohort.hours.values(index), cohort.hours.ages_h(index), *facts])


def column(cohort, name, field="value"):
    return every_hour(cohort)[:, COLUMN[name] + (field == "since_h") * len(COLUMN)].tolist()


def test_gaps_are_carried_forward_with_their_age_and_never_from_another_patient(tmp_path):
    dataset = task.read([folder(tmp_path, labs="patient_id,hour,FiO2\na,2.5,40\n")])
    assert column(dataset.whole, "hr") == pytest.approx([80, 80, 80, 90, np.nan, 60], nan_ok=True)
    assert column(dataset.whole, "temp_c", "since_h") == [0, 1, 2, 3, 255, 0]
    assert column(dataset.whole, "FiO2")[:4] == pytest.approx([np.nan, np.nan, 0.4, 0.4], nan_ok=True)
    assert dataset.notes == ("Set aside 1 impossible values: temp_c 1.",)
    assert (dataset.layout.nodes, dataset.layout.zones) == (["A.MICU", "B"], ["A", "B"])


@given(st.permutations(VITALS.splitlines()[1:]), st.sampled_from(",;\t"), st.integers(30, 90))
def test_order_separators_and_chunks_change_nothing(tmp_path_factory, lines, separator, chunk):
    clean = gather([folder(tmp_path_factory.mktemp("clean"))]).cohort()
    text = "\n".join(["Ward 3", "Patient ID,Hour,HR,Temp", *lines, ",,,"]).replace(",", separator)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_files, "CHUNK_CHARACTERS", chunk)
        messy = gather(
            [
                folder(
                    tmp_path_factory.mktemp("messy"),
                    vitals=text.replace(".", ",") if separator == ";" else text,
                )
            ]
        ).cohort()
    np.testing.assert_array_equal(every_hour(messy), every_hour(clean))


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        ({"vitals": VITALS + "b,3,high,37\n"}, r"vitals.csv:7: hr 'high' is not a plain number"),
        ({"vitals": "patient_id,hour,temp\n" + "".join(f"a,{h},98.6\n" for h in range(30))}, "another unit"),
        ({"vitals": VITALS + "b,90000,60,37\n"}, "Are its times in hours"),
        ({"patients": PATIENTS + "A,B,1,1,\n"}, "listed twice"),
        ({"labs": "patient_id,hour,Lactate (g/L)\na,1,2\n"}, r"labs.csv:1: 'Lactate \(g/L\)' is in a unit"),
        ({"vitals_old": VITALS.replace("80", "85")}, "vitals.csv and vitals_old.csv both have patient 'a'"),
        ({"patients": "patient_id,site,age\na,A,70\nb,B,50\n"}, "scored but not trained on"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, texts, words):
    with pytest.raises(MibesError, match=words):
        task.read([folder(tmp_path, **texts)])


def test_units_in_headings_are_converted_and_an_unused_column_is_named_once(tmp_path, caplog):
    labs = "patient_id,hour,Lactate (mmol/L),WBC (10^9/L),Creatinine [µmol/L],Notes\n{},1,6.5,22,88.4,x\n"
    texts = {
        "patients": PATIENTS.replace("age", "Age (years)").replace("site", "hospital"),
        "vitals": "patient_id,hour,Temp (°F)\na,1,98.6\nb,1,\n",
        "labs-a": labs.format("a"),
        "labs-b": labs.format("b"),
    }
    cohort = gather([folder(tmp_path, **texts)]).cohort()
    values = [column(cohort, name)[0] for name in ("Lactate", "WBC", "Creatinine", "temp_c")]
    assert values == pytest.approx([6.5, 22, 1, 37], abs=1e-3)
    assert (cohort.patients[0].age, cohort.patients[0].node) == (70, "A.MICU")
    assert caplog.text.count("'Notes'") == 1


def test_a_lab_result_is_carried_for_72_hours_whatever_other_labs_are_taken(tmp_path):
    labs = "patient_id,hour,WBC,Lactate\na,1,9,\na,40,,2\na,400,,\n"
    cohort = gather([folder(tmp_path, labs=labs)]).cohort()
    assert column(cohort, "WBC", "since_h")[:400] == [*range(73), *[255] * 327]
    assert column(cohort, "WBC")[71:74] == pytest.approx([9, 9, np.nan], nan_ok=True)


def test_a_row_of_totals_is_no_patient_and_an_id_may_have_gained_a_point(tmp_path):
    texts = {
        "patients": "patient_id,onset_hour\n7.0,4\n",
        "vitals": "patient_id,hour,hr\n7,1,80\n7,2,90\nTotal,3,170\n",
    }
    patients = gather([folder(tmp_path, **texts)]).cohort().patients
    assert [(patient.name, patient.onset_hour) for patient in patients] == [("7", 4)]


def test_a_site_is_one_node_however_its_accents_are_encoded(tmp_path):
    patients = "patient_id,site,onset_hour\na,H\u00f4pital,4\nb,Ho\u0302pital,\n"
    assert len(task.read([folder(tmp_path, patients=patients)]).nodes) == 1


def test_a_bad_cell_in_one_of_many_psv_files_names_that_file(tmp_path):
    for name, rate in (("p1", "80"), ("p2", "high"), ("p3", "70")):
        (tmp_path / f"{name}.psv").write_text(f"HR|ICULOS\n75|1\n{rate}|2\n")
    with pytest.raises(MibesError, match=r"p2.psv:3: hr 'high'"):
        gather([tmp_path])


def test_the_published_psv_files_equal_the_same_patients_in_our_format(data, tmp_path):
    published = gather([data / "vitals/cinc2019-psv"]).cohort()
    names = {patient.name for patient in published.patients}
    for path in (data / "vitals/cinc2019").glob("*.gz"):
        with gzip.open(path, "rt") as file:
            (tmp_path / path.stem).write_text(
                next(file) + "".join(line for line in file if line[:7] in names)
            )
    ours = gather([tmp_path]).cohort()
    assert [(p.name, p.node, p.onset_hour) for p in published.patients] == [
        (p.name, p.node, p.onset_hour) for p in ours.patients
    ]
    assert np.isfinite([patient.onset_hour for patient in ours.patients]).any()
    np.testing.assert_allclose(every_hour(published), every_hour(ours), rtol=1e-5)


def test_mimic_is_converted_and_needs_a_labels_file_to_be_trained_on(data, tmp_path):
    source = data / "vitals/mimic-iv-demo"
    cohort = gather([source]).cohort()
    place = [patient.name for patient in cohort.patients].index("39553978")
    patient, first = cohort.patients[place], cohort.hours.rows[cohort.starts[place]]
    assert (patient.node, patient.age, patient.male, first["hour"]) == ("MIMIC.MICU", 52, 0, 1)
    assert first["value"][COLUMN["temp_c"]] == pytest.approx((98.7 - 32) / 1.8)
    with pytest.raises(MibesError, match="scored but not trained on"):
        task.read([source])

    labels = "".join(f"{p.name},{'' if at % 4 else 20}\n" for at, p in enumerate(cohort.patients[:40]))
    (tmp_path / "onsets.csv").write_text("stay_id,onset_hour\n" + labels)
    dataset = task.read([source, tmp_path / "onsets.csv"])
    onsets = np.array([patient.onset_hour for patient in dataset.whole.patients])
    assert ((onsets == 20).sum(), np.isinf(onsets).sum(), len(dataset.groups)) == (
        10,
        30,
        100,
    )  # by person, not stay


def test_chartevents_with_all_its_published_columns(data, tmp_path):
    shutil.copy(data / "vitals/mimic-iv-demo/icu/icustays.csv.gz", tmp_path)
    (tmp_path / "chartevents.csv").write_text(
        "subject_id,hadm_id,stay_id,caregiver_id,charttime,storetime,itemid,value,valuenum,valueuom,warning\n"
        '1,2,39553978,7,2180-07-23 15:50:00,2180-07-23 16:00:00,220048,"SR, with ectopy",,,0\n'
        "1,2,39553978,7,2180-07-23 15:55:00,2180-07-23 16:00:00,220045,91,91,bpm,0\n"
        "1,2,39553978,7,2180-07-23 15:10:00,2180-07-23 16:00:00,220045,70,70,bpm,0\n"
        "1,2,39553978,7,2180-07-23 15:10:00,2180-07-23 16:00:00,225309,118,118,mmHg,0\n"
        "1,2,39553978,7,2180-07-23 15:10:00,2180-07-23 16:00:00,225310,61,61,mmHg,0\n"
        "1,2,39553978,7,2180-07-23 15:10:00,2180-07-23 16:00:00,225312,80,80,mmHg,0\n"
    )
    cohort = gather([tmp_path / "chartevents.csv"]).cohort()
    assert (cohort.hours.rows["hour"].tolist(), column(cohort, "hr")) == ([2], [91])
    assert [column(cohort, name) for name in ("sbp", "dbp", "map")] == [[118], [61], [80]]

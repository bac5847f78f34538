"""Motion as phones export it."""

import numpy as np
import pytest

from mibes.core.errors import MibesError
from mibes.tasks.fall.files import read_trials

TIMES = np.arange(100) / 50
IN_G = np.column_stack([TIMES, 0.1 + 0 * TIMES, 0.2 + 0 * TIMES, 1 + 0.1 * np.sin(9 * TIMES)])
IN_METRES = IN_G * (1, 9.80665, 9.80665, 9.80665)
PHYPHOX = '"Time (s)",' + ",".join(f'"Acceleration {axis} (m/s^2)"' for axis in "xyz") + ',"Absolute (m/s^2)"'


def write(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        pytest.param(PHYPHOX, [(*(f"{value:.9E}" for value in row), 9.9) for row in IN_METRES], id="phyphox"),
        pytest.param(
            "time,seconds_elapsed,z,y,x",
            [(1767600000 * 10**9 + round(time_s * 1e9), time_s, z, y, x) for time_s, x, y, z in IN_METRES],
            id="sensor-logger",
        ),
        pytest.param("Time (ms),X (mg),Y (mg),Z (mg)", IN_G * 1000, id="milli"),
    ],
)
@pytest.mark.parametrize("given", ["folder", "file"])
def test_a_file_with_no_trial_column_is_one_trial_read_by_its_headings(tmp_path, header, rows, given):
    path = write(tmp_path / "motion-ada.csv", header, rows)
    (trial,) = read_trials([tmp_path if given == "folder" else path], labelled=False)
    assert trial.name == "ada"
    np.testing.assert_allclose(trial.samples - (trial.samples[0, 0], 0, 0, 0), IN_G, atol=1e-6)


def test_one_trial_in_another_unit_is_named(tmp_path):
    rows = [(name, *row) for name, samples in (("a", IN_G), ("b", IN_METRES), ("c", IN_G)) for row in samples]
    write(tmp_path / "motion.csv", "trial,time_s,x,y,z", rows)
    with pytest.raises(MibesError, match=r"motion.csv:102: the typical acceleration of trial 'b' is 10"):
        read_trials([tmp_path], labelled=False)


def test_an_unknown_header_is_never_read_by_position(tmp_path):
    write(tmp_path / "motion.csv", "Zeit,ax,ay,az,Betrag", [(*row, 1) for row in IN_G])
    with pytest.raises(MibesError, match=r"motion.csv:1: the header 'Zeit.* does not name the columns"):
        read_trials([tmp_path], labelled=False)


def test_a_stray_copy_is_named(tmp_path):
    for name in ("motion.csv", "motion - Copy.csv"):
        write(tmp_path / name, "trial,time_s,x,y,z", [("a", *row) for row in IN_G])
    with pytest.raises(MibesError, match=r"motion - Copy.csv and motion.csv both have trial 'a'"):
        read_trials([tmp_path], labelled=False)

import os
from pathlib import Path

import pytest
from helpers import Mosquitto, Ward, need
from hypothesis import settings

from mibes_lab import simulate

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The real recordings, which are not part of the project. MIBES_DATA says where they are."""
    path = Path(os.environ.get("MIBES_DATA", Path(__file__).parents[2] / "shared" / "data"))
    need(path.is_dir(), f"no real recordings at {path}; set MIBES_DATA")
    return path


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    simulate.write_recording(folder, simulate.simulate_walks(seed=1, walks=4, minutes=8))
    return folder


@pytest.fixture(scope="session")
def paper_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("paper") / "log.csv"
    simulate.write_paper_log(path, seed=1, rows=900)
    return path


@pytest.fixture
def broker(tmp_path):
    mosquitto = Mosquitto(tmp_path)
    mosquitto.start()
    yield mosquitto
    mosquitto.stop()


@pytest.fixture
def ward(tmp_path):
    with Ward(tmp_path / "site") as made:
        yield made

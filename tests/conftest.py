import os
from pathlib import Path

import pytest
from harms import Receiver
from helpers import Listener, Mosquitto, Ward, need, program
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright
from rigs.slow_disk import SlowDisk

from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.tasks.radio.simulation import walks as simulate
from mibes_cli.demo.quick_models import quick_models
from mibes_lab.federation.baselines import run_in_process
from server_app.checkpoints import save_model

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--autoplay-policy=document-user-activation-required",
]
SLOW_FOLDERS = {"system", "console"}
SLOW_FIXTURES = {"broker", "data", "demo_models", "page", "room_model", "slow_disk", "trained"}
expect.set_options(timeout=20_000)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """A test that starts real processes is left out of `make test-quick`. So is one that waits for a trained model."""
    for item in items:
        if item.path.parent.name in SLOW_FOLDERS or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # The longest files go first, so that no worker is left with one of them at the end.
    items.sort(key=lambda item: item.path.parent.name != "system")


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
def listener(broker):
    made = Listener(broker.port)
    yield made
    made.client.loop_stop()


@pytest.fixture(scope="session")
def room_model(recording, tmp_path_factory):
    """The file of a model of the simulated ward."""
    dataset, out = get_task("room").read([recording]), tmp_path_factory.mktemp("model")
    save_model(
        run_in_process(
            dataset.nodes,
            Plan("room", dataset.layout, make_settings("room", {}), hold_out=()),
        ),
        out,
    )
    return out / "model.onnx"


@pytest.fixture
def ward(tmp_path):
    with Ward(tmp_path / "site") as made:
        yield made


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)
        page = browser.new_context(has_touch=True).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


@pytest.fixture(scope="session")
def demo_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extras")
    for task, contents in quick_models(["fall", "door"], 42).items():
        (folder / f"{task}.onnx").write_bytes(contents)
    return folder


@pytest.fixture
def fall_model(demo_models):
    return demo_models / "fall.onnx"


@pytest.fixture
def door_model(demo_models):
    return demo_models / "door.onnx"


@pytest.fixture
def receiver():
    made = Receiver()
    yield made
    made.close()


@pytest.fixture
def slow_disk(tmp_path):
    program("g++")
    disk = SlowDisk(tmp_path)
    yield disk
    disk.set_delay(0)

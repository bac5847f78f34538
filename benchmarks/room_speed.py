"""`mibes train room` and the live demo, beside the last release, and with ten times the survey.

Usage: python benchmarks/room_speed.py ROOMS [PART ...], where a part is home, mall, survey or demo.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from rigs.common import finish, mibes_command, released_code, target
from safetensors import safe_open

from mibes.tasks.radio.simulation.buildings import HOME
from mibes.tasks.radio.simulation.walks import simulate_walks, write_recording

RELEASED_ROUNDS = 2 * 12  # the last release trains twice, the second time with no walk held back


def seconds(*command: object) -> float:
    started_s = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
    return time.perf_counter() - started_s


def training_s(data: Path, out: Path, code: Path | None = None) -> float:
    return seconds(*mibes_command(code), "train", "room", "--data", data, "--out", out)


def home(rooms: Path, folder: Path, released: Path) -> None:
    ours_s = training_s(rooms / "simulated-home", folder / "ours")
    theirs_s = training_s(rooms / "simulated-home", folder / "theirs", released)
    target(f"The home, {ours_s:.1f} s against {theirs_s:.0f} s", theirs_s / ours_s, at_least=5)


def mall(rooms: Path, folder: Path, released: Path) -> None:
    """The last release would take most of an hour, so two of its rounds are timed, and scaled."""
    ours_s = training_s(rooms / "mall-b1", folder / "ours")
    last_walk = json.loads((folder / "ours/run.json").read_text())["plan"]["hold_out"][-1]
    options = ["--data", rooms / "mall-b1", "--out", folder / "theirs", "--hold-out", last_walk]
    second = folder / "theirs/checkpoints/round-002.safetensors"
    with subprocess.Popen([*mibes_command(released), "train", "room", *options], cwd=folder) as process:
        while not second.exists() and process.poll() is None:
            time.sleep(1)
        process.terminate()
    with safe_open(second, "numpy") as checkpoint:
        rounds = json.loads(checkpoint.metadata()["run"])["rounds"]
    theirs_s = RELEASED_ROUNDS * fmean(done["seconds"] for done in rounds)
    target(f"The mall, {ours_s:.1f} s against {theirs_s:.0f} s (scaled)", theirs_s / ours_s, at_least=20)


def survey(rooms: Path, folder: Path, released: Path) -> None:
    times_s = []
    for walks in (4, 40):
        write_recording(folder / f"{walks}", simulate_walks(7, walks=walks, floor=HOME))
        times_s.append(training_s(folder / f"{walks}", folder / "ours"))
    small_s, large_s = times_s
    target(f"Ten times the survey, {large_s:.0f} s against {small_s:.1f} s", large_s / small_s, at_most=10)


def demo(rooms: Path, folder: Path, released: Path) -> None:
    def demo_and_round_s(out: Path, code: Path | None) -> tuple[float, float]:
        whole_s = seconds(*mibes_command(code), "demo", "--recording", rooms / "sphere-a", "--out", out)
        rounds = json.loads((out / "run.json").read_text())["rounds"]
        return whole_s, fmean(done["seconds"] for done in rounds)

    ours_s, our_round_s = demo_and_round_s(folder / "ours", None)
    theirs_s, their_round_s = demo_and_round_s(folder / "theirs", released)
    target(f"The demo, {ours_s:.0f} s against {theirs_s:.0f} s", ours_s / theirs_s, at_most=0.4)
    name = f"A live round, {our_round_s:.1f} s against {their_round_s:.1f} s"
    target(name, our_round_s / their_round_s, at_most=0.65)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (home, mall, survey, demo)}
    with tempfile.TemporaryDirectory() as code:
        released_code(Path(code))
        for name in sys.argv[2:] or parts:
            with tempfile.TemporaryDirectory() as made:
                parts[name](Path(sys.argv[1]).resolve(), Path(made), Path(code))
    finish()

"""Time each command that ends by itself, and the Python API, on a small input and on a large one.

The baseline is a Python that only imports pandas, which any script of the user's own would have to do.
`train` on real data, `demo` and the programs that keep running have benchmarks of their own.
"""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import tomli_w
from rigs.bridges import free_ports
from rigs.common import finish, mibes_command, target
from rigs.lived_in import home_settings, write_past_calls

import mibes_lab
from mibes.tasks.radio.simulation.buildings import HOME
from mibes_cli.demo.example_home import move_in
from mibes_cli.provisioning.new_site import init_site


class Size(NamedTuple):
    residents: int
    calls: int
    rows: int
    people: int
    walks: int


SIZES = {"small": Size(10, 100, 1000, 100, 3), "large": Size(200, 100_000, 100_000, 5000, 12)}
# Staff wait for these.
AT_THE_DESK = (
    "--help",
    "people import list.csv",
    "people admit Example --tag 900",
    "people swap Example --tag 901",
    "people",
    "alarms",
    "logins set nurse",
    "models",
    "privacy",
    "decode 40001D01643A01",
    "init site",
    "doctor site",
)
BY_THE_SIZE = (
    "people export Example",
    "people erase Example --yes",
    "alarms export",
    "history --csv",
    "backup site.tar.gz",
    "restore site.tar.gz --site restored",
    "provision site",
    "simulate log.csv --paper-rows {rows} --seed 5",
    "inspect log.csv",
    "simulate walks --home --walks {walks} --seed 5",
    "labels import walks --start 2026-01-05T08:00Z",
    "train room --data walks --out room",
    "predict room --data walks",
    "models add room",
    "simulate stays --task vitals --people {people} --seed 5",
    "simulate table.csv --task table --people {people} --seed 5",
    "train table --data table.csv --out table",
    "predict table --data table.csv",
    "study table --data table.csv --quick --only comparison --out study",
    "tune table --data table.csv --budget 12 --out tuned",
)


def seconds_of(command: list[str], folder: Path) -> float:
    started_s = time.perf_counter()
    done = subprocess.run(["env", "MIBES_SITE=site", *command], cwd=folder, capture_output=True, text=True)
    if done.returncode and "doctor" not in command:  # it finds that the site has no labels yet
        sys.exit(f"{shlex.join(command)}: {done.stderr}")
    return time.perf_counter() - started_s


def time_commands(folder: Path, size: Size) -> dict[str, float]:
    site = init_site(folder / "site", tomli_w.dumps(free_ports() | home_settings() | {"simulated": True}))
    move_in(site, HOME, size.residents)
    write_past_calls(site, size.calls, days=90)
    tags = range(1000, 1000 + size.residents)
    pd.DataFrame({"name": [f"Example {tag}" for tag in tags], "tag": tags}).to_csv(
        folder / "list.csv", index=False
    )
    return {
        line: seconds_of([*mibes_command(), *line.format(**size._asdict()).split()], folder)
        for line in (*AT_THE_DESK, *BY_THE_SIZE)
    }


def time_python(folder: Path) -> dict[str, float]:
    table = pd.read_csv(folder / "table.csv")
    calls = {
        "mibes_lab.train": lambda: mibes_lab.train("table", table, folder / "api"),
        "mibes_lab.predict": lambda: mibes_lab.predict(folder / "api", table),
        "mibes_lab.study": lambda: mibes_lab.study(
            "table", table, folder / "api-study", quick=True, only="comparison"
        ),
    }
    times_s = {}
    for name, call in calls.items():
        started_s = time.perf_counter()
        call()
        times_s[name] = time.perf_counter() - started_s
    return times_s


def main(scratch: Path) -> None:
    times_s = {}
    for name, size in SIZES.items():
        (scratch / name).mkdir()
        times_s[name] = time_commands(scratch / name, size) | time_python(scratch / name)
    table = pd.DataFrame(times_s)
    print(table.round(1).to_string())
    baseline_s = min(seconds_of([sys.executable, "-c", "import pandas"], scratch) for _ in range(3))
    slowest_s = table.loc[list(AT_THE_DESK), "large"].max()
    target(
        f"The slowest at the desk, over the {baseline_s:.2f} s of importing pandas",
        slowest_s / baseline_s,
        at_most=5,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
    finish()

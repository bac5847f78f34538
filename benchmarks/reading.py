"""How fast motion, packets and vitals are read, beside the last release, and the memory that 250 MB needs.

Larger inputs are copies of the real ones under new names. Times leave out Python's imports, and pandas's.

Usage: python benchmarks/reading.py DATA
"""

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from rigs.common import finish, released_code, target

LARGEST_BYTES = 250 * 10**6


class Kind(NamedTuple):
    source: str
    word: str
    call: str
    module: str
    released_module: str


KINDS = {
    "motion": Kind(
        "falls/daily-wear", "motion", "read_trials([path], labelled=False)", "tasks.fall.files", "motion"
    ),
    "packets": Kind(
        "rooms/sphere-a",
        "packets",
        "read_recording([path], labelled=False)",
        "readers.recording",
        "recording",
    ),
    "vitals": Kind(
        "vitals/cinc2019", "vitals", "gather([path]).cohort()", "tasks.vitals.files", "tasks.vitals.files"
    ),
}
TIMING = """
import pathlib, resource, sys, time, pandas
from mibes.{module} import *
path = pathlib.Path(sys.argv[1])
times_s = []
while len(times_s) < 3 and sum(times_s) < 5:
    started_s = time.perf_counter()
    {call}
    times_s.append(time.perf_counter() - started_s)
print(min(times_s), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def write_copies(source: Path, word: str, folder: Path, copies: int | None) -> int:
    """With None, as many as make 250 MB. Returns the size in bytes."""
    folder.mkdir()
    for anchors in source.glob("anchors*"):
        shutil.copy(anchors, folder)
    header, *rows = gzip.decompress(min(source.glob(f"{word}*")).read_bytes()).splitlines(keepends=True)
    if copies is None:
        copies = LARGEST_BYTES // sum(len(row) + 3 for row in rows) + 1
    with (folder / f"{word}.csv").open("wb") as file:
        file.write(header)
        for copy in range(copies):
            file.writelines(b"%03d%s" % (copy, row) for row in rows)
        return file.tell()


def measure(module: str, call: str, folder: Path, code: Path | None = None) -> tuple[float, float]:
    """Seconds, and the most megabytes in use."""
    command = [sys.executable, "-P", "-c", TIMING.format(module=module, call=call), folder]
    env = os.environ | ({"PYTHONPATH": str(code)} if code else {})
    seconds, megabytes = subprocess.check_output(command, env=env).split()
    return float(seconds), float(megabytes)


def main(data: Path, scratch: Path) -> None:
    code = released_code(scratch / "code")
    for name, kind in KINDS.items():
        for copies in (1, 10, None):
            folder = scratch / f"{name}-{copies}"
            size_mb = write_copies(data / kind.source, kind.word, folder, copies) / 1e6
            seconds, megabytes = measure(kind.module, kind.call, folder)
            title = f"{name}, {size_mb:.0f} MB in {seconds:.2f} s"
            if copies:
                released_s, _ = measure(kind.released_module, kind.call, folder, code)
                target(f"{title}, times as fast as the last release", released_s / seconds, at_least=4)
            else:
                target(f"{title}, MB of memory", megabytes, at_most=2000)
            shutil.rmtree(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        main(Path(sys.argv[1]), Path(made))
    finish()

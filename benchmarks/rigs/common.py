"""What benchmarks share: a figure beside its target, a failing status if any is missed, and the last release."""

import io
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

RELEASE = "20c7e42"  # 0.2.0

missed: list[str] = []


def target(name: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    bound = f"at least {at_least:g}" if at_least is not None else f"at most {at_most:g}"
    print(f"{name}: {value:.4g} ({bound}{'' if met else ', MISSED'})", flush=True)
    if not met:
        missed.append(name)


def released_code(folder: Path) -> Path:
    """With this on PYTHONPATH, a process runs the last release."""
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[2])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def mibes_command(code: Path | None = None) -> list[str]:
    """What runs `mibes`, from the installed code or from that folder."""
    command = str(Path(sys.executable).with_name("mibes"))
    return ["env", f"PYTHONPATH={code}", command] if code else [command]


def measured(*command: object) -> tuple[float, float]:
    """Seconds, and the most megabytes that the command and its children held together."""
    started_s, most = time.monotonic(), 0
    with psutil.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                most = max(
                    most, sum(p.memory_info().rss for p in (process, *process.children(recursive=True)))
                )
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"{command} failed")
    return time.monotonic() - started_s, most / 2**20


def finish() -> None:
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)

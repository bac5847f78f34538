"""Train on a site's live federation."""

import fcntl
import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mibes.core.errors import MibesError
from mibes.learning.release import run_record as runs
from mibes.site import Site
from mibes_cli.flower.bundle import site_bundle
from mibes_cli.flower.control_api import Control

log = logging.getLogger(__name__)

ATTEMPTS = 4
POLL_S = 0.5
SERVER_AWAY_S = 120.0


def train_live(
    site: Site,
    task: str,
    out: Path,
    changes: Mapping[str, Any],
    hold_out: Sequence[str],
    on_poll: Callable[[runs.Run | None], None],
) -> runs.Run:
    out.mkdir(parents=True, exist_ok=True)
    # JSON's strings, numbers and arrays are also TOML's.
    config = {
        "site": str(site.root),
        "out": str(out.resolve()),
        "task": task,
        "settings": ", ".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in changes.items()
        ),
        "hold-out": ", ".join(json.dumps(group, ensure_ascii=False) for group in hold_out),
    }
    with Control(site) as control, _only_run(site, task):
        control.nodes()  # fails if there is no server, before an earlier run's account is cleared
        for _ in range(ATTEMPTS):
            (out / runs.FILE_NAME).unlink(missing_ok=True)
            run_id = control.start(site_bundle(site), config)
            try:
                ending = _follow(control, run_id, out, on_poll)
            except BaseException:
                control.stop(run_id)
                raise
            on_poll(run := runs.load_run(out))
            if run and run.state == "finished":
                return run
            if (run and run.state == "failed") or ending.startswith("stopped"):
                break
            log.warning("The run was interrupted (%s). It resumes from its last checkpoint.", ending)
            _wait_for_server(control)
            control.stop(run_id)
    raise MibesError(f"The run failed. {(run and run.failure) or f'Flower says: {ending}'}")


def _follow(control: Control, run_id: int, out: Path, on_poll: Callable[[runs.Run | None], None]) -> str:
    """Until the run ends. Whatever Flower calls the ending, `run.json` decides whether it went well."""
    while True:
        on_poll(run := runs.load_run(out))
        if run and run.state in ("finished", "failed"):  # "interrupted" may be an earlier attempt's last word
            return run.state
        try:
            if ending := control.ending(run_id):
                return ending
        except MibesError:
            return "the SuperLink went away"
        time.sleep(POLL_S)


def _wait_for_server(control: Control) -> None:
    deadline_s = time.monotonic() + SERVER_AWAY_S
    while time.monotonic() < deadline_s:
        with suppress(MibesError):
            control.nodes()
            return
        time.sleep(1)
    control.nodes()


@contextmanager
def _only_run(site: Site, task: str) -> Iterator[None]:
    with (site.state / f"{task}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MibesError(f"This site is already training {task}.") from None
        yield

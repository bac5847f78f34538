"""Train on a site's live federation."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mibes import runs
from mibes.site import Site
from mibes_cli.control import Control, bundle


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
    with Control(site) as control:
        control.nodes()  # fails if there is no server, before an earlier run's account is cleared
        (out / runs.FILE_NAME).unlink(missing_ok=True)
        return control.follow(control.start(bundle(), config), out, on_poll)

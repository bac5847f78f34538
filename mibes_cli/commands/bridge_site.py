"""Find the site for a command that is about what the bridge keeps."""

import sys
from pathlib import Path

from mibes.core.errors import MibesError
from mibes.site import Site
from mibes.site.last_good import working_site


def bridge_site(path: Path, subject: str) -> Site:
    site = working_site(path)
    if site.file.kit in ("server", "node"):
        raise MibesError(f"{subject} are kept on the bridge. Run this there.")
    if not site.file.kit and (site.root / "kits" / "bridge").exists():
        print(
            "WARNING: This folder has been made into kits, and a bridge that is installed from one keeps its own "
            f"{subject.lower()}. To reach those, use its console, or run this on its machine.",
            file=sys.stderr,
        )
    return site

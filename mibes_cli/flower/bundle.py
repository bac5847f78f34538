"""The Flower app, as the one file that the server sends to every node."""

from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import tomli_w

from mibes.site import Site
from mibes_cli.flower.children import BUNDLED

KIT_APP = "app.fab"  # in the server's kit and in each node's

# An installed package has no pyproject.toml to bundle. A test holds this equal to the one in the source.
APP = {
    "publisher": "mibes",
    "fab-include": [f"{package}/**/*.py" for package in BUNDLED],
    "components": {"serverapp": "server_app.main:app", "clientapp": "client_app.main:app"},
    "config": {"site": "", "out": "", "task": "room", "rounds": 0, "settings": "", "hold-out": ""},
}


def bundle() -> bytes:
    """The Flower app, from the installed packages."""
    from flwr.cli.build import build_fab_from_files

    project = {"project": {"name": "mibes", "version": version("mibes")}, "tool": {"flwr": {"app": APP}}}
    files: dict[str, bytes | Path] = {"pyproject.toml": tomli_w.dumps(project).encode()}
    for package in BUNDLED:
        spec = find_spec(package)
        folder = Path(spec.origin if spec and spec.origin else package).parent
        files |= {path.relative_to(folder.parent).as_posix(): path for path in folder.rglob("*.py")}
    return build_fab_from_files(files)[0]


def site_bundle(site: Site) -> bytes:
    """A kit's server sends the very file that its nodes have approved."""
    return (site.root / KIT_APP).read_bytes() if site.file.kit else bundle()

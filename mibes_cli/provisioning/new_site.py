"""`mibes init`: a commented site that runs as it is."""

from importlib.resources import files
from pathlib import Path
from uuid import uuid4

import tomli_w

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.site import Site, load_site
from mibes_cli.provisioning.certificates import ca_file, make_missing_keys


def init_site(root: Path, text: str | None = None) -> Site:
    """An existing site keeps its file and its keys, and gains whatever keys it lacks."""
    path = root / "site.toml"
    if not path.exists():
        text = text or files("mibes_cli.provisioning").joinpath("templates/site.toml").read_text().replace(
            "NEW-UUID", str(uuid4())
        )
        write_atomically(path, text.encode(), mode=0o600)
    site = load_site(root)
    if site.file.kit:
        raise MibesError(
            f"{root}: is a kit. Change the site that it came from, and run `mibes provision` again."
        )
    make_missing_keys(site)
    site.state.mkdir(mode=0o700, exist_ok=True)
    flower_home(site)
    return site


def flower_home(site: Site) -> Path:
    """With FLWR_HOME set to this, plain `flwr` commands reach the site's SuperLink."""
    home = site.state / "flower"
    connection = {"address": f"127.0.0.1:{site.file.server.port}", "root-certificates": str(ca_file(site))}
    write_atomically(
        home / "config.toml", tomli_w.dumps({"superlink": {"default": "site", "site": connection}}).encode()
    )
    return home

"""`mibes init`: a commented site that runs as it is."""

from importlib.resources import files
from pathlib import Path

from mibes.files import write_atomically
from mibes.site import Site, load_site
from mibes_cli.keys import make_missing_keys


def init_site(root: Path, text: str | None = None) -> Site:
    """An existing site keeps its file and its keys, and gains whatever keys it lacks."""
    path = root / "site.toml"
    if not path.exists():
        text = text or files("mibes_cli").joinpath("templates/site.toml").read_text()
        write_atomically(path, text.encode(), mode=0o600)
    site = load_site(root)
    make_missing_keys(site)
    site.state.mkdir(mode=0o700, exist_ok=True)
    return site

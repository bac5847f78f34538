"""A site: its `site.toml`, its folder and its topics."""

from mibes.site.folder import Site, load_site

__all__ = ["Site", "load_site"]

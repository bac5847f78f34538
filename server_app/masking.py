"""Whether a run's sums are masked. That is settled when it starts, and never changes while it goes on."""

from collections.abc import Callable

from mibes.privacy import FEWEST_NODES
from mibes.site import Site

# From the number of connected nodes to why nothing is masked, which is empty if everything is
Masking = Callable[[int], str]


def in_one_process(connected: int) -> str:
    return "the federation ran in one process, where masks would give the same numbers"


def at_site(site: Site, connected: int) -> str:
    nodes = len(site.layout.nodes)
    if not site.file.privacy.masks:
        return "the site file turns masks off"
    if nodes < FEWEST_NODES:
        return f"masks need {FEWEST_NODES} nodes, and the site has {nodes}"
    if connected < FEWEST_NODES and not site.always_masks:
        return f"masks need {FEWEST_NODES} nodes, and only {connected} had connected"
    return ""

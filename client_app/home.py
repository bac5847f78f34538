"""What a node goes by besides its records. None of it comes from the server."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from flwr.app import Context

from client_app.memory import Memory, MemoryInProcess, MemoryOnDisk
from mibes.core.errors import MibesError
from mibes.learning import own_code
from mibes.privacy.keyring import Keyring, load_keyring
from mibes.site import load_site
from mibes.site.schema import PrivacySection


@dataclass(frozen=True)
class Home:
    """The defaults suit a federation in one process, whose user holds all the records anyway."""

    memory: Memory = field(default_factory=MemoryInProcess)
    privacy: PrivacySection = field(default_factory=PrivacySection)
    hides_small_groups: bool = False
    needs_masks: bool = False
    keyring: Keyring | None = None
    only_code: Path | None = None  # on a kit: the one folder from which the server may name a network


def store_path(context: Context) -> Path:
    if "store" not in context.node_config:
        raise MibesError("""Start the SuperNode with --node-config 'store="SITE/state/zones/NODE.db"'.""")
    return Path(str(context.node_config["store"]))


def home_on_disk(context: Context) -> Home:
    """A store lies in its site's `state/zones`, and is named after its node."""
    store = store_path(context).absolute()
    root = store.parent.parent.parent
    if store.parent.name != "zones":
        return Home(MemoryOnDisk(store), hides_small_groups=True)
    site = load_site(root)
    own_code.look_in(site.root / own_code.FOLDER)
    return Home(
        MemoryOnDisk(store),
        site.file.privacy,
        hides_small_groups=True,
        needs_masks=site.always_masks,
        keyring=load_keyring(site.secrets, store.stem, site.layout.nodes),
        only_code=site.root / own_code.FOLDER if site.file.kit else None,
    )


def homes_in_process() -> Callable[[Context], Home]:
    homes: defaultdict[int, Home] = defaultdict(Home)
    return lambda context: homes[context.node_id]

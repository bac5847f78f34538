"""The keys from which nodes derive their masks. They come from `mibes init` and the kits, never from the server."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from mibes.core.files import write_atomically

FOLDER = "masks"  # in a site's secrets


@dataclass(frozen=True)
class Keyring:
    node: str
    private: X25519PrivateKey
    public: Mapping[str, X25519PublicKey]  # of every node of the site

    @property
    def fingerprint(self) -> str:
        """It differs at a node whose kit is out of date."""
        keys = {**self.public, self.node: self.private.public_key()}
        listing = "".join(f"{node} {keys[node].public_bytes_raw().hex()}\n" for node in sorted(keys))
        return sha256(listing).hex()


def sha256(text: str) -> bytes:
    digest = hashes.Hash(hashes.SHA256())
    digest.update(text.encode())
    return digest.finalize()


def private_name(node: str) -> str:
    return f"{FOLDER}/{node}.key"


def public_name(node: str) -> str:
    return f"{FOLDER}/{node}.pub"


def make_missing_mask_keys(secrets: Path, nodes: Iterable[str]) -> None:
    for node in nodes:
        if not (secrets / public_name(node)).exists():
            key = X25519PrivateKey.generate()
            write_atomically(secrets / private_name(node), key.private_bytes_raw().hex().encode(), mode=0o600)
            write_atomically(secrets / public_name(node), key.public_key().public_bytes_raw().hex().encode())


def load_keyring(secrets: Path, node: str, nodes: Iterable[str]) -> Keyring | None:
    """None if a key is missing or damaged."""

    def read(name: str) -> bytes:
        return bytes.fromhex((secrets / name).read_text())

    try:
        private = X25519PrivateKey.from_private_bytes(read(private_name(node)))
        public = {peer: X25519PublicKey.from_public_bytes(read(public_name(peer))) for peer in nodes}
    except (OSError, ValueError):
        return None
    return Keyring(node, private, public)

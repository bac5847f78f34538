"""Masks that cancel in the total of all nodes, after Bonawitz et al. (2017). docs/federation.md has the three steps.

Each pair of nodes derives a mask, which one adds and the other subtracts. It depends on their lasting keys, on keys
that they made for this one answer, and on the whole crowd. So no mask is used twice, and if the server tells two
nodes of different crowds, nothing cancels.

The first two nodes also share a seal, which is a mask that cancels with nothing. Either gives it up once the server
has every node's words. Words that arrive after the server has given up on them therefore open nothing.
"""

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import BaseModel, Field

from mibes.core.errors import Rejected
from mibes.privacy import FEWEST_NODES
from mibes.privacy.fixed_point import Words
from mibes.privacy.keyring import Keyring, sha256

BAD_CROWD = "bad-crowd"
SEAL_KEEPERS = 2
SEED_BYTES = 32
BLOCK_WORDS = 2**14  # small enough to stay in a processor's cache


class Member(BaseModel):
    node: str
    offer: str  # the public half of the key that the node made for this answer, in hex
    weight: float = Field(ge=0, le=1)
    people: dict[str, int]


class Crowd(BaseModel):
    """The nodes whose answers go into one total."""

    members: list[Member]

    @property
    def nodes(self) -> list[str]:
        return [member.node for member in self.members]


class Masker:
    """One node's masks, for one answer."""

    def __init__(self, keyring: Keyring, one_time_key: X25519PrivateKey, crowd: Crowd) -> None:
        nodes = crowd.nodes
        if len(set(nodes)) < max(len(nodes), FEWEST_NODES) or not set(nodes) <= keyring.public.keys():
            raise Rejected(BAD_CROWD, f"the crowd must be {FEWEST_NODES} or more of the site's own nodes")
        offers = {member.node: member.offer for member in crowd.members}
        if offers.get(keyring.node) != offer_of(one_time_key):
            raise Rejected(BAD_CROWD, "the crowd is not for this node's latest answer")
        self._keyring = keyring
        self._one_time_key = one_time_key
        self._members = crowd.members
        self._place = nodes.index(keyring.node)
        self._salt = sha256(crowd.model_dump_json())

    @property
    def member(self) -> Member:
        return self._members[self._place]

    @property
    def seal(self) -> bytes | None:
        if self._place >= SEAL_KEEPERS:
            return None
        return self._seed(self._members[1 - self._place], b"mibes seal 1")

    def masked(self, words: Words) -> Words:
        """With one more word, whose total is 0 only if the masks have cancelled."""
        words = np.append(words, np.uint64(0))
        for place, peer in enumerate(self._members):
            if place != self._place:
                _apply(
                    words, self._seed(peer, b"mibes mask 1"), np.add if place > self._place else np.subtract
                )
        if self._place == 0 and self.seal:
            _apply(words, self.seal, np.add)
        return words

    def _seed(self, peer: Member, purpose: bytes) -> bytes:
        lasting = self._keyring.private.exchange(self._keyring.public[peer.node])
        one_time = self._one_time_key.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(peer.offer)))
        return HKDF(hashes.SHA256(), SEED_BYTES, self._salt, purpose).derive(lasting + one_time)


def offer_of(one_time_key: X25519PrivateKey) -> str:
    return one_time_key.public_key().public_bytes_raw().hex()


def opened(total: Words, seal: bytes) -> Words:
    """From the sum of all the crowd's masked words."""
    words = total.copy()
    _apply(words, seal, np.subtract)
    if words[-1]:
        raise Rejected("masks", "sent masks that do not cancel")
    return words[:-1]


def _apply(words: Words, seed: bytes, operation: np.ufunc) -> None:
    """In place. Each seed is used once, so the cipher needs no nonce."""
    stream = Cipher(algorithms.ChaCha20(seed, nonce=bytes(16)), mode=None).encryptor()
    zeros = bytes(8 * BLOCK_WORDS)
    for start in range(0, len(words), BLOCK_WORDS):
        block = words[start : start + BLOCK_WORDS]
        operation(block, np.frombuffer(stream.update(zeros), "<u8", len(block)), out=block)

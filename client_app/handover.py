"""A node's three steps in a masked question: keep the sums, hand them over once, and give up the seal."""

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from client_app.few_people import without
from client_app.home import Home
from client_app.request import Answer, Note
from mibes.core.errors import Rejected
from mibes.learning.lookup import get_task
from mibes.learning.messages import flower_keys as keys
from mibes.learning.messages.packing import pack, weighted
from mibes.learning.privacy.small_groups import PARTS, small_parts
from mibes.privacy.fixed_point import Words
from mibes.privacy.keyring import Keyring
from mibes.privacy.masks import BAD_CROWD, Crowd, Masker, offer_of

# Kept with the sums. No sum's name has a space in it.
ONE_TIME_KEY = "one-time key"
OWN_PEOPLE = "own people"


class Handover:
    def __init__(self, home: Home, task: str) -> None:
        if home.keyring is None:
            raise Rejected(keys.NO_MASK_KEYS)
        self._keyring: Keyring = home.keyring
        self._memory = home.memory
        self._task = get_task(task)
        self._answer_name = f"{task}-answer"
        self._seal_name = f"{task}-seal"

    def keep(self, answer: Answer) -> Note:
        """Returns what the server needs to name the crowd. The seal of any earlier answer is lost for good."""
        one_time_key = X25519PrivateKey.generate()
        extras = {
            ONE_TIME_KEY: np.frombuffer(one_time_key.private_bytes_raw(), np.uint8),
            OWN_PEOPLE: np.array([answer.people.get(part, 0) for part in PARTS]),
        }
        self._memory.take(self._seal_name)
        self._memory.keep(self._answer_name, answer.sums | extras)
        return {keys.OFFER: offer_of(one_time_key), keys.KEYRING: self._keyring.fingerprint}

    def hand_over(self, crowd: Crowd) -> Words:
        sums = self._memory.take(self._answer_name)
        if not sums:
            raise Rejected(BAD_CROWD, "this node has no answer that it has not handed over already")
        one_time_key = X25519PrivateKey.from_private_bytes(sums.pop(ONE_TIME_KEY).tobytes())
        masker = Masker(self._keyring, one_time_key, crowd)
        if sums.pop(OWN_PEOPLE).tolist() != [masker.member.people.get(part, 0) for part in PARTS]:
            raise Rejected(BAD_CROWD, "the crowd misstates this node's count of people")
        if masker.seal:
            self._memory.keep(self._seal_name, {keys.SEAL: np.frombuffer(masker.seal, np.uint8)})
        sums = without(small_parts(member.people for member in crowd.members), sums, self._task)
        return masker.masked(pack(weighted(sums, masker.member.weight)))

    def unseal(self) -> Note:
        kept = self._memory.take(self._seal_name)
        if not kept:
            raise Rejected(BAD_CROWD, "this node holds no seal")
        return {keys.SEAL: kept[keys.SEAL].tobytes().hex()}

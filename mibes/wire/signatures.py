"""What ends a device's line: a signature over the network, or a checksum over a cable. See docs/wire.md."""

import binascii
import hmac

from mibes.core.errors import Rejected

MARK = ",*"


def anchor_key(site_key: bytes, anchor: str) -> bytes:
    return hmac.digest(site_key, f"anchor:{anchor}".encode(), "sha256")


def signed(body: str, key: bytes) -> bytes:
    return f"{body}{MARK}{hmac.digest(key, body.encode(), 'sha256')[:16].hex()}\n".encode()


def with_checksum(body: str) -> bytes:
    return f"{body}{MARK}{binascii.crc_hqx(body.encode(), 0xFFFF):04x}\n".encode()


def verified(line: str, key: bytes) -> str:
    body = line.rpartition(MARK)[0]
    if not hmac.compare_digest(signed(body, key), f"{line}\n".encode()):
        raise Rejected("bad_signature", "its signature is not from this site's key")
    return body


def checked(line: str) -> str:
    body = line.rpartition(MARK)[0]
    if with_checksum(body) != f"{line}\n".encode():
        raise Rejected("bad_checksum", "its checksum is wrong")
    return body

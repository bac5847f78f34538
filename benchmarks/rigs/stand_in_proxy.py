"""A stand-in for an ESPHome Bluetooth proxy, on loopback, and the adverts that it may hear.

It speaks the native API's encrypted framing, with aioesphomeapi's own messages. As on a board, the newest
subscriber takes the adverts over, and an earlier one stays connected and hears nothing.
"""

import base64
import secrets
import socket
import struct
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, BinaryIO
from uuid import UUID

from aioesphomeapi import api_pb2 as api
from aioesphomeapi.core import MESSAGE_TYPE_TO_PROTO
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESCCM
from noise.connection import NoiseConnection

NUMBERS = {kind: number for number, kind in MESSAGE_TYPE_TO_PROTO.items()}
FLAGS = bytes.fromhex("020106")
BATCH = 16

RawAdvert = tuple[int, int, bytes]  # address, RSSI and data


def ibeacon(uuid: UUID, major: int, minor: int) -> bytes:
    return FLAGS + bytes.fromhex("1aff4c000215") + uuid.bytes + struct.pack(">HHb", major, minor, -59)


def bthome(service_data: bytes) -> bytes:
    return FLAGS + bytes([len(service_data) + 3]) + bytes.fromhex("16d2fc") + service_data


def shelly(packet_id: int, event: int = 1, battery: int = 100) -> bytes:
    return bthome(bytes([0x44, 0x00, packet_id, 0x01, battery, 0x3A, event]))


def encrypted_shelly(address: int, key: bytes, counter: int, event: int = 1) -> bytes:
    count = counter.to_bytes(4, "little")
    nonce = address.to_bytes(6) + bytes.fromhex("d2fc45") + count
    sealed = AESCCM(key, 4).encrypt(nonce, bytes([0x00, counter % 256, 0x01, 100, 0x3A, event]), None)
    return bthome(b"\x45" + sealed[:-4] + count + sealed[-4:])


class _Client:
    def __init__(self, connection: socket.socket, key: bytes) -> None:
        self.connection = connection
        self._reader: BinaryIO = connection.makefile("rb")
        self._writing = threading.Lock()
        self._noise = NoiseConnection.from_name(b"Noise_NNpsk0_25519_ChaChaPoly_SHA256")
        self._noise.set_as_responder()
        self._noise.set_psks(key)
        self._noise.set_prologue(b"NoiseAPIInit\0\0")
        self._noise.start_handshake()

    def shake_hands(self) -> None:
        self._read_frame()  # the client's hello, which is empty
        self._write_frame(b"\x01stand-in\0")
        try:
            self._noise.read_message(self._read_frame()[1:])
        except InvalidTag:
            self._write_frame(b"\x01Handshake MAC failure")
            raise ConnectionError from None
        self._write_frame(b"\0" + self._noise.write_message())

    def receive(self) -> Any:
        return MESSAGE_TYPE_TO_PROTO[
            int.from_bytes((plain := self._noise.decrypt(self._read_frame()))[:2])
        ].FromString(plain[4:])

    def send(self, message: Any) -> None:
        body = message.SerializeToString()
        with self._writing:
            self._write_frame(
                self._noise.encrypt(struct.pack(">HH", NUMBERS[type(message)], len(body)) + body)
            )

    def _read_frame(self) -> bytes:
        header = self._reader.read(3)
        if len(header) < 3 or header[0] != 1:
            raise ConnectionError
        return self._reader.read(int.from_bytes(header[1:]))

    def _write_frame(self, frame: bytes) -> None:
        self.connection.sendall(struct.pack(">BH", 1, len(frame)) + frame)


class StandInProxy:
    def __init__(self) -> None:
        self.subscriber: _Client | None = None
        self._key = secrets.token_bytes(32)
        self._listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def settings(self) -> dict[str, Any]:
        """For its anchor in a site file."""
        port = self._listener.getsockname()[1]
        return {
            "link": "esphome",
            "host": "127.0.0.1",
            "port": port,
            "key": base64.b64encode(self._key).decode(),
        }

    def hear(self, adverts: Iterable[RawAdvert]) -> None:
        raw = [
            api.BluetoothLERawAdvertisement(address=each[0], rssi=each[1], data=each[2]) for each in adverts
        ]
        for start in range(0, len(raw), BATCH):
            if subscriber := self.subscriber:
                with suppress(OSError):
                    subscriber.send(
                        api.BluetoothLERawAdvertisementsResponse(advertisements=raw[start : start + BATCH])
                    )

    def reboot(self) -> None:
        subscriber, self.subscriber = self.subscriber, None
        if subscriber:
            subscriber.connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._serve, args=[_Client(connection, self._key)], daemon=True).start()

    def _serve(self, client: _Client) -> None:
        with client.connection, suppress(OSError):
            client.shake_hands()
            while True:
                match client.receive():
                    case api.HelloRequest():
                        client.send(
                            api.HelloResponse(api_version_major=1, api_version_minor=10, name="stand-in")
                        )
                    case api.PingRequest():
                        client.send(api.PingResponse())
                    case api.SubscribeBluetoothLEAdvertisementsRequest(flags=1):
                        self.subscriber = client
        if self.subscriber is client:
            self.subscriber = None

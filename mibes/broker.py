"""A connection to the site's MQTT broker that looks after itself."""

import logging
import queue
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from mibes.errors import MibesError
from mibes.site import Site

log = logging.getLogger(__name__)

MAX_PAYLOAD = 8 * 2**20
MAX_WAITING = 256


class BrokerLink:
    """Messages are handed over through a queue, because an exception in a callback would kill paho's thread.

    A message may be lost when a queue is full, so senders repeat what matters until they have a receipt.
    """

    def __init__(self, site: Site, topics: Sequence[str]) -> None:
        broker = site.file.broker
        if broker is None:
            raise MibesError(f"{site.root / 'site.toml'}: has no [broker] section.")
        self._address = f"{broker.host}:{broker.port}"
        self._topics = topics
        self._complaint = ""
        self._inbox: queue.Queue[tuple[str, bytes]] = queue.Queue(MAX_WAITING)
        self._client = mqtt.Client(CallbackAPIVersion.VERSION2)
        self._client.reconnect_delay_set(1, 2)
        self._client.max_queued_messages_set(MAX_WAITING)
        if broker.username:
            self._client.username_pw_set(
                broker.username, broker.password.get_secret_value() if broker.password else None
            )
        if broker.ca_file:
            try:
                self._client.tls_set(str(site.root / broker.ca_file))
            except OSError as error:
                raise MibesError(
                    f"{site.root / broker.ca_file}: not a usable CA certificate: {error}"
                ) from None
        self._client.on_connect = self._on_connect
        self._client.on_connect_fail = lambda *_: self._complain("cannot be reached")
        self._client.on_message = self._on_message
        self._client.connect_async(broker.host, broker.port, keepalive=10)

    def __enter__(self) -> Self:
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    @property
    def connected(self) -> bool:
        return self._client.is_connected()

    def publish(self, topic: str, payload: bytes) -> None:
        self._client.publish(topic, payload, qos=1)

    def receive(self, timeout_s: float) -> tuple[str, bytes] | None:
        try:
            return self._inbox.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            log.warning("The broker at %s %s. Trying again.", self._address, complaint)
        self._complaint = complaint

    def _on_connect(
        self, client: mqtt.Client, _data: Any, _flags: Any, reason: Any, _properties: Any
    ) -> None:
        if reason.is_failure:
            self._complain(f"refused the connection ({reason})")
            return
        self._complaint = ""
        log.info("Connected to the broker at %s.", self._address)
        for topic in self._topics:
            client.subscribe(topic, qos=1)

    def _on_message(self, _client: mqtt.Client, _data: Any, message: mqtt.MQTTMessage) -> None:
        if len(message.payload) <= MAX_PAYLOAD:
            with suppress(queue.Full):
                self._inbox.put_nowait((message.topic, bytes(message.payload)))

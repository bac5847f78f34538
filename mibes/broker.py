"""A connection to the site's MQTT broker that looks after itself."""

import logging
import queue
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, Self

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from mibes.errors import MibesError
from mibes.site import Site

log = logging.getLogger(__name__)

MAX_PAYLOAD = 16 * 2**20
MAX_WAITING = 2048


class Link(AbstractContextManager["Link"]):
    """Messages are handed over through a queue, because an exception in a callback would kill paho's thread.

    A message may be lost when a queue is full, so senders repeat what matters until they have a receipt.
    """

    def __init__(self) -> None:
        self.connected = False
        self.connections = 0  # when this rises, the broker may have forgotten what was retained
        self.complaint = ""
        self._inbox: queue.Queue[tuple[str, bytes]] = queue.Queue(MAX_WAITING)

    @abstractmethod
    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        """Never waits."""

    def receive(self, timeout_s: float) -> tuple[str, bytes] | None:
        try:
            return self._inbox.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def arrived(self, topic: str, payload: bytes) -> None:
        if len(payload) <= MAX_PAYLOAD:
            with suppress(queue.Full):
                self._inbox.put_nowait((topic, payload))

    def complain(self, complaint: str) -> None:
        if complaint != self.complaint:
            log.warning("%s. Trying again.", complaint)
        self.complaint = complaint


class BrokerLink(Link):
    def __init__(self, site: Site, topics: Sequence[str], will: tuple[str, bytes] | None = None) -> None:
        super().__init__()
        broker = site.file.broker
        if broker is None:
            raise MibesError(f"{site.root / 'site.toml'}: has no [broker] section.")
        self._name = f"The broker at {broker.host}:{broker.port}"
        self._topics, self._will = topics, will
        self._client = mqtt.Client(CallbackAPIVersion.VERSION2)
        self._client.reconnect_delay_set(1, 2)
        self._client.max_queued_messages_set(MAX_WAITING)
        if will:
            self._client.will_set(*will, qos=1, retain=True)
        if broker.username:
            password = broker.password.get_secret_value() if broker.password else None
            self._client.username_pw_set(broker.username, password)
        if broker.ca_file:
            try:
                self._client.tls_set(str(site.root / broker.ca_file))
            except OSError as error:
                raise MibesError(
                    f"{site.root / broker.ca_file}: not a usable CA certificate: {error}"
                ) from None
        self._client.on_connect = self._on_connect
        self._client.on_disconnect = lambda *_: setattr(self, "connected", False)
        self._client.on_connect_fail = lambda *_: self.complain(f"{self._name} cannot be reached")
        self._client.on_message = lambda _client, _data, message: self.arrived(
            message.topic, bytes(message.payload)
        )
        self._client.connect_async(broker.host, broker.port, keepalive=10)

    def __enter__(self) -> Self:
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._will and self.connected:  # a broker sends the will only when the connection breaks
            with suppress(RuntimeError, ValueError):
                self._client.publish(*self._will, qos=1, retain=True).wait_for_publish(2)
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        self._client.publish(topic, payload, qos=1, retain=retain)

    def _on_connect(
        self, client: mqtt.Client, _data: Any, _flags: Any, reason: Any, _properties: Any
    ) -> None:
        if reason.is_failure:
            self.complain(f"{self._name} refused the connection ({reason})")
            return
        self.complaint = ""
        log.info("%s is connected.", self._name)
        for topic in self._topics:
            client.subscribe(topic, qos=1)
        self.connections += 1
        self.connected = True

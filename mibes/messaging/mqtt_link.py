"""A connection to the site's MQTT broker that looks after itself."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from mibes.core.errors import MibesError
from mibes.messaging.link import MAX_UNSENT, Link, Message
from mibes.site import Site

log = logging.getLogger(__name__)

KEEPALIVE_S = 10


class BrokerLink(Link):
    def __init__(
        self, site: Site, subscriptions: Sequence[str], will: Message | None = None, session: str = ""
    ) -> None:
        """With the name of a `session`, messages wait at the broker while this link is away."""
        super().__init__(site)
        broker = site.file.broker
        if broker is None:
            raise MibesError(f"{site.root / 'site.toml'}: has no [broker] section.")
        self._name = f"The broker at {broker.host}:{broker.port}"
        self._subscriptions = subscriptions
        self._will = will
        self._network_thread: threading.Thread | None = None

        self._client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            client_id=session,
            clean_session=not session,
            manual_ack=bool(session),
        )
        self._client.reconnect_delay_set(1, 2)
        self._client.max_queued_messages_set(MAX_UNSENT)
        if will:
            self._client.will_set(will.topic, will.payload, qos=1, retain=True)
        if broker.username:
            password = broker.password.get_secret_value() if broker.password else None
            self._client.username_pw_set(broker.username, password)
        if broker.ca_file:
            ca_file = site.root / broker.ca_file
            try:
                self._client.tls_set(str(ca_file))
            except OSError as error:
                raise MibesError(f"{ca_file}: not a usable CA certificate: {error}") from None
        self._client.on_pre_connect = self._on_pre_connect
        self._client.on_connect = self._on_connect
        self._client.on_disconnect = self._on_disconnect
        self._client.on_connect_fail = lambda *_: self.complain(f"{self._name} cannot be reached")
        self._client.on_message = self._on_message
        self._client.connect_async(broker.host, broker.port, keepalive=KEEPALIVE_S)

    def __enter__(self) -> Self:
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._will and self.connected:  # a broker sends the will only when the connection breaks
            with suppress(RuntimeError, ValueError):
                last = self._client.publish(self._will.topic, self._will.payload, qos=1, retain=True)
                last.wait_for_publish(2)
        self.connected = False
        self._client.disconnect()
        # paho's own `loop_stop` has no deadline, and a broker that is frozen would hold it.
        if self._network_thread:
            self._network_thread.join(3)

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        outcome = self._client.publish(topic, payload, qos=1, retain=retain)
        if outcome.rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
            self.count_drop("unsent")
            return False
        return True

    def done(self, message: Message) -> None:
        if message.number:  # one that was sent at QoS 0 has none
            self._client.ack(message.number, qos=1)

    def check_thread(self) -> None:
        if self._network_thread and not self._network_thread.is_alive():
            self.connected = False
            raise RuntimeError("the thread of an MQTT connection has died")

    def _on_pre_connect(self, *_: object) -> None:
        self._network_thread = threading.current_thread()

    def _on_connect(
        self, client: mqtt.Client, _data: Any, _flags: Any, reason: Any, _properties: Any
    ) -> None:
        if reason.is_failure:
            self.complain(f"{self._name} refused the connection ({reason})")
            return
        self.complaint = ""
        log.info("%s is connected.", self._name)
        for topic in self._subscriptions:
            client.subscribe(topic, qos=1)
        self.connections += 1
        self.connected = True

    def _on_disconnect(self, *_: object) -> None:
        self.connected = False

    def _on_message(self, _client: mqtt.Client, _data: Any, message: mqtt.MQTTMessage) -> None:
        self.arrived(Message(message.topic, bytes(message.payload), message.retain, message.mid))

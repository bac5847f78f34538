"""A connection to the site's MQTT broker that looks after itself."""

import logging
import threading
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple, Self

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from mibes.core.errors import MibesError
from mibes.site import Site

log = logging.getLogger(__name__)

MAX_WAITING = 10_000  # messages that have arrived and have not been read
MAX_WAITING_BYTES = 64 * 2**20
MAX_UNSENT = 2048
KEEPALIVE_S = 10


class Message(NamedTuple):
    topic: str
    payload: bytes
    from_store: bool = False  # it was retained, and comes because of a new subscription


class Link(AbstractContextManager["Link"]):
    """Messages are handed over through a bounded queue, so that a slow reader never holds up the connection.

    Whatever cannot be queued, in either direction, is counted in `dropped`. Senders repeat what matters until
    they have a receipt.
    """

    def __init__(self, site: Site) -> None:
        self.connected = False
        self.connections = 0  # when this rises, the broker may have forgotten what was retained
        self.complaint = ""
        self.dropped: Counter[str] = Counter()  # by reason
        self._topics = site.topics
        self._inbox: deque[Message] = deque()
        self._inbox_bytes = 0
        self._arrival = threading.Condition()

    @abstractmethod
    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        """Never waits. False if the message was dropped."""

    @abstractmethod
    def check_thread(self) -> None:
        """Raise if the link's own thread has died. `receive` calls this whenever it has nothing to return."""

    def receive(self, timeout_s: float) -> Message | None:
        with self._arrival:
            if self._arrival.wait_for(lambda: self._inbox, timeout_s):
                message = self._inbox.popleft()
                self._inbox_bytes -= len(message.payload)
                return message
        self.check_thread()
        return None

    def arrived(self, message: Message) -> None:
        size = len(message.payload)
        if size > self._topics.most_bytes(message.topic):
            self.count_drop("too_large")
            return
        with self._arrival:
            if len(self._inbox) >= MAX_WAITING or self._inbox_bytes + size > MAX_WAITING_BYTES:
                self.count_drop("too_many")
                return
            self._inbox.append(message)
            self._inbox_bytes += size
            self._arrival.notify()

    def count_drop(self, reason: str) -> None:
        self.dropped[reason] += 1
        if self.dropped[reason].bit_count() == 1:  # the 1st, 2nd, 4th and so on
            log.warning("Dropped a message: %s (%d so far).", reason.replace("_", " "), self.dropped[reason])

    def complain(self, complaint: str) -> None:
        if complaint != self.complaint:
            log.warning("%s. Trying again.", complaint)
        self.complaint = complaint


class BrokerLink(Link):
    def __init__(self, site: Site, subscriptions: Sequence[str], will: Message | None = None) -> None:
        super().__init__(site)
        broker = site.file.broker
        if broker is None:
            raise MibesError(f"{site.root / 'site.toml'}: has no [broker] section.")
        self._name = f"The broker at {broker.host}:{broker.port}"
        self._subscriptions = subscriptions
        self._will = will
        self._network_thread: threading.Thread | None = None

        self._client = mqtt.Client(CallbackAPIVersion.VERSION2)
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
        self.arrived(Message(message.topic, bytes(message.payload), message.retain))

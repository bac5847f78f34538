"""BlueZ as bleak uses it, on a D-Bus of its own.

Like the real one, it announces a new sender with InterfacesAdded and a known one with PropertiesChanged, and it
reports an advert that has not changed only if `DuplicateData` was asked for.
"""

import asyncio
import subprocess
import threading

from dbus_fast import Message, MessageType, Variant
from dbus_fast.aio import MessageBus
from helpers import program

from mibes.receivers import adverts

ADAPTER = "/org/bluez/hci0"
DEVICE = "org.bluez.Device1"
CONFIG = """<busconfig><listen>unix:tmpdir=/tmp</listen><auth>EXTERNAL</auth><policy context="default">
<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""


class MockBluez:
    def __init__(self, folder):
        (folder / "dbus.conf").write_text(CONFIG)
        command = [program("dbus-daemon"), "--nofork", "--print-address", f"--config-file={folder}/dbus.conf"]
        self._daemon = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.env = {"DBUS_SYSTEM_BUS_ADDRESS": self._daemon.stdout.readline().strip()}
        self.is_discovering = False
        self._wants_duplicates = False
        self._last_data = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._connect(), self._loop).result(10)

    def close(self):
        self._daemon.kill()
        self._daemon.wait()

    def hear(self, raw_adverts):
        for advert in raw_adverts:
            self._loop.call_soon_threadsafe(self._announce, *advert)

    def lose_signal_of(self, address):
        """As when discovery stops. bleak then calls back with the sender's last data."""
        self._loop.call_soon_threadsafe(self._changed, address, {}, ["RSSI"])

    async def _connect(self):
        self._bus = await MessageBus(bus_address=self.env["DBUS_SYSTEM_BUS_ADDRESS"]).connect()
        self._bus.add_message_handler(self._answer)
        await self._bus.request_name("org.bluez")

    def _answer(self, call):
        if call.message_type != MessageType.METHOD_CALL:
            return None
        if call.member == "GetManagedObjects":
            adapter = {"Powered": Variant("b", True), "Roles": Variant("as", ["central"])}
            return Message.new_method_return(
                call, "a{oa{sa{sv}}}", [{ADAPTER: {"org.bluez.Adapter1": adapter}}]
            )
        if call.member == "SetDiscoveryFilter":
            self._wants_duplicates = call.body[0].get("DuplicateData", Variant("b", False)).value
        else:
            self.is_discovering = {"StartDiscovery": True, "StopDiscovery": False}[call.member]
        return Message.new_method_return(call)

    def _announce(self, address, rssi_dbm, data):
        last_data = self._last_data.get(address)
        if not self.is_discovering or (data == last_data and not self._wants_duplicates):
            return
        self._last_data[address] = data
        properties = {"RSSI": Variant("n", rssi_dbm)}
        for kind, value in adverts.structures(data):
            number, rest = int.from_bytes(value[:2], "little"), Variant("ay", value[2:])
            if kind == adverts.MAKERS_DATA:
                properties["ManufacturerData"] = Variant("a{qv}", {number: rest})
            if kind == adverts.SERVICE_DATA:
                properties["ServiceData"] = Variant(
                    "a{sv}", {f"{number:08x}-0000-1000-8000-00805f9b34fb": rest}
                )
        if last_data is not None:
            self._changed(address, properties, [])
            return
        text = adverts.address_text(address)
        properties |= {
            "Address": Variant("s", text),
            "Alias": Variant("s", text),
            "Adapter": Variant("o", ADAPTER),
        }
        body = [_path_of(address), {DEVICE: properties}]
        self._bus.send(
            Message.new_signal(
                "/", "org.freedesktop.DBus.ObjectManager", "InterfacesAdded", "oa{sa{sv}}", body
            )
        )

    def _changed(self, address, properties, invalidated):
        body = [DEVICE, properties, invalidated]
        self._bus.send(
            Message.new_signal(
                _path_of(address), "org.freedesktop.DBus.Properties", "PropertiesChanged", "sa{sv}as", body
            )
        )


def _path_of(address):
    return f"{ADAPTER}/dev_{adverts.address_text(address).replace(':', '_')}"

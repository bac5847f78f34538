// The anchor, on an ESP32 DevKit V1.
#include <NimBLEDevice.h>

#include <atomic>

#include "anchor.h"
#include "board.h"
#include "uplink.h"

namespace {

struct Advert {
  mibes::Beacon beacon;
  int8_t rssi_dbm;
  uint64_t address;
};

Board board;
Uplink uplink;
std::optional<mibes::Anchor> anchor;
std::optional<mibes::ScanWatch> watch;
mibes::Anchor::Saved saved;
mibes::Line report;
QueueHandle_t adverts;
std::atomic<uint32_t> adverts_heard{0};

// Runs in NimBLE's task, which deletes the device afterwards. So it only copies.
class Listener : public NimBLEScanCallbacks {
  void onResult(const NimBLEAdvertisedDevice* device) override {
    ++adverts_heard;
    const std::string data = device->getManufacturerData();
    const auto beacon =
        mibes::decode(board.settings->uuid, reinterpret_cast<const uint8_t*>(data.data()), data.size());
    if (!beacon) return;
    const Advert advert{*beacon, device->getRSSI(), static_cast<uint64_t>(device->getAddress())};
    xQueueSend(adverts, &advert, 0);
  }
} listener;

void exchange_reports(mibes::Ms now, const mibes::Settings& settings) {
  const auto next = [now](mibes::Line& line) { return anchor->next_report(now, adverts_heard, line); };
  if (!settings.ssid.size()) {
    board.read_serial([](mibes::View line) { anchor->on_reply(line); });
    board.write_serial(next);
    return;
  }
  board.answer_serial();
  const bool connected = uplink.connected(now, settings);
  if (connected) {
    if (const mibes::View reply = uplink.receive(); !reply.empty()) anchor->on_reply(reply);
  }
  // One datagram a loop spares the receiver's short queue. With no link, summaries lapse and presses stay.
  const auto& host = settings.host;
  if (next(report) && connected)
    uplink.send(IPAddress(host[0], host[1], host[2], host[3]), settings.port, report);
}

}  // namespace

void setup() {
  board.begin(mibes::Role::kAnchor);
  if (!board.settings) return;
  adverts = xQueueCreate(128, sizeof(Advert));
  if (!NimBLEDevice::init("")) ESP.restart();
  if (board.settings->ssid.size()) uplink.begin(0);

  uint8_t bytes[4 * mibes::Anchor::kMaxPresses];
  const size_t size = board.flash.getBytes("presses", bytes, sizeof bytes);
  for (size_t at = 0; at + 4 <= size; at += 4) {
    saved.add({static_cast<uint16_t>(bytes[at] | bytes[at + 1] << 8), bytes[at + 2], bytes[at + 3]});
  }
  anchor.emplace(*board.settings, esp_random(), saved, millis());  // random only once a radio is on
  watch.emplace(millis());

  NimBLEScan* scan = NimBLEDevice::getScan();
  scan->setScanCallbacks(&listener, true);
  scan->setActiveScan(false);
  scan->setMaxResults(0);  // or every device ever heard stays in memory
  scan->setInterval(100);
  scan->setWindow(board.settings->scan_window_ms);
}

void loop() {
  delay(2);
  if (!anchor) return board.answer_serial();
  const mibes::Ms now = millis();
  for (Advert advert; xQueueReceive(adverts, &advert, 0) == pdTRUE;) {
    anchor->on_advert(now, advert.beacon, advert.rssi_dbm, advert.address);
  }
  exchange_reports(now, *board.settings);
  if (anchor->take_unsaved(saved)) {
    static_assert(sizeof(mibes::Beacon) == 4, "setup() reads these bytes back");
    if (saved.size()) {
      board.flash.putBytes("presses", saved.begin(), 4 * saved.size());
    } else {
      board.flash.remove("presses");  // putBytes() refuses an empty value
    }
  }
  const auto action = watch->check(now, NimBLEDevice::getScan()->isScanning(), adverts_heard);
  if (action == mibes::ScanWatch::Action::kRestartScan) NimBLEDevice::getScan()->start(0, false, true);
  if (action == mibes::ScanWatch::Action::kReboot) ESP.restart();
}

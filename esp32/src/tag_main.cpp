// The tag, on an ESP32 DevKit V1.
#include <NimBLEDevice.h>

#include "board.h"
#include "tag.h"

namespace {

constexpr uint8_t kButtonPin = 4, kLedPin = 2, kBatteryPin = 35;
constexpr int8_t kPowerDbm = 3;

Board board;
std::optional<mibes::Tag> tag;
std::optional<mibes::Payload> on_air;
mibes::Every battery_checks;

void advertise(const mibes::Payload& payload, mibes::Ms interval_ms) {
  NimBLEAdvertising* radio = NimBLEDevice::getAdvertising();
  // Always a new object: NimBLE appends manufacturer data, and would go on sending the old payload.
  NimBLEAdvertisementData data;
  data.setFlags(BLE_HS_ADV_F_DISC_GEN | BLE_HS_ADV_F_BREDR_UNSUP);
  radio->setAdvertisingInterval(static_cast<uint16_t>(interval_ms * 8 / 5));  // in steps of 0.625 ms
  const bool started = data.setManufacturerData(payload.data(), payload.size()) && radio->stop() &&
                       radio->setAdvertisementData(data) && radio->start();
  on_air = started ? std::optional<mibes::Payload>(payload) : std::nullopt;
}

}  // namespace

void setup() {
  pinMode(kButtonPin, INPUT_PULLUP);
  pinMode(kLedPin, OUTPUT);
  board.begin(mibes::Role::kTag);
  if (!board.settings) return;
  tag.emplace(board.settings->tag, board.flash.getUInt("state", 0));
  if (!NimBLEDevice::init("")) ESP.restart();
  NimBLEDevice::setPower(kPowerDbm);
  NimBLEDevice::getAdvertising()->setConnectableMode(BLE_GAP_CONN_MODE_NON);
  NimBLEDevice::getAdvertising()->setDiscoverableMode(BLE_GAP_DISC_MODE_NON);
}

void loop() {
  delay(5);
  board.answer_serial();
  if (!tag) return;
  const mibes::Ms now = millis();
  const uint32_t before = tag->state();
  tag->update(now, digitalRead(kButtonPin) == LOW);
  // Stored before it is sent, as the radio's surge is what browns out a weak battery.
  if (tag->state() != before) board.flash.putUInt("state", tag->state());
  if (board.settings->low_battery_mv && battery_checks.due(now, 10000)) {
    tag->battery(2 * analogReadMilliVolts(kBatteryPin), board.settings->low_battery_mv);
  }
  const mibes::Payload payload = mibes::encode(board.settings->uuid, tag->beacon());
  if (on_air != payload || !NimBLEDevice::getAdvertising()->isAdvertising())
    advertise(payload, tag->advert_interval_ms());
  digitalWrite(kLedPin, tag->led(now) ? HIGH : LOW);
}

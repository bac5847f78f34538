// The calls of NimBLE-Arduino 2.5.1 that the programs use, with its signatures and its traps.
#pragma once

#include <cstdint>
#include <string>

#define BLE_GAP_CONN_MODE_NON 0
#define BLE_GAP_DISC_MODE_NON 0
#define BLE_HS_ADV_F_DISC_GEN 0x02
#define BLE_HS_ADV_F_BREDR_UNSUP 0x04

// Fields are appended, never replaced, and an advert holds 31 bytes.
struct NimBLEAdvertisementData {
  bool setFlags(uint8_t flags) { return add(0x01, &flags, 1); }
  bool setManufacturerData(const uint8_t* data, size_t size) { return add(0xff, data, size); }
  bool add(uint8_t type, const uint8_t* data, size_t size) {
    if (bytes.size() + 2 + size > 31) return false;
    bytes += {static_cast<char>(size + 1), static_cast<char>(type)};
    return bytes.append(data, data + size), true;
  }
  std::string bytes;
};

// The interval takes effect on start(), which does nothing while advertising is on.
struct NimBLEAdvertising {
  bool setConnectableMode(uint8_t mode) { return connectable = mode, true; }
  bool setDiscoverableMode(uint8_t mode) { return scannable = mode, true; }
  void setAdvertisingInterval(uint16_t steps) { wanted_steps = steps; }
  bool setAdvertisementData(const NimBLEAdvertisementData& data) { return bytes = data.bytes, true; }
  bool start() {
    if (!steps && wanted_steps >= 160 && !connectable && !scannable) steps = wanted_steps;
    return steps;
  }
  bool stop() { return steps = 0, true; }
  bool isAdvertising() { return steps; }
  bool connectable = true, scannable = true;
  uint16_t wanted_steps = 0, steps = 0;
  std::string bytes;
};

struct NimBLEAddress {
  operator uint64_t() const { return value; }
  uint64_t value;
};

struct NimBLEAdvertisedDevice {
  const NimBLEAddress& getAddress() const { return address; }
  std::string getManufacturerData(uint8_t = 0) const { return data; }
  int8_t getRSSI() const { return rssi; }
  NimBLEAddress address;
  std::string data;
  int8_t rssi;
};

struct NimBLEScanCallbacks {
  virtual ~NimBLEScanCallbacks() {}
  virtual void onResult(const NimBLEAdvertisedDevice*) {}
};

// It starts only if it is passive, wants duplicates and keeps no results.
struct NimBLEScan {
  void setScanCallbacks(NimBLEScanCallbacks* given, bool duplicates = false) {
    callbacks = duplicates ? given : nullptr;
  }
  void setActiveScan(bool on) { active = on; }
  void setMaxResults(uint8_t most) { kept = most; }
  void setInterval(uint16_t ms) { interval_ms = ms; }
  void setWindow(uint16_t ms) { window_ms = ms; }
  bool start(uint32_t duration, bool = false, bool = true) {
    stalled = false;
    return scanning = callbacks && !duration && !active && !kept && window_ms <= interval_ms;
  }
  bool isScanning() { return scanning; }
  NimBLEScanCallbacks* callbacks = nullptr;
  bool active = true, scanning = false, stalled = false;
  int kept = 0xff, interval_ms = 0, window_ms = 0;
};

struct NimBLEDevice {
  static bool init(const std::string&) { return true; }
  static bool setPower(int8_t) { return true; }
  static NimBLEAdvertising* getAdvertising() { return &advertising; }
  static NimBLEScan* getScan() { return &scan; }
  static inline NimBLEAdvertising advertising;
  static inline NimBLEScan scan;
};

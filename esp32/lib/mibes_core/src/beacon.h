// The tag's advert: an iBeacon whose major is the tag's id, and whose minor is its flags and seq.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace mibes {

using Uuid = std::array<uint8_t, 16>;
using Payload = std::array<uint8_t, 25>;

// A tag sets the first three. An anchor adds the others.
constexpr uint8_t kAlarm = 1, kLowBattery = 2, kStuck = 4, kTwin = 8, kUnconfirmed = 16;
constexpr uint8_t kTagFlags = kAlarm | kLowBattery | kStuck;

struct Beacon {
  uint16_t tag = 0;
  uint8_t flags = 0;
  uint8_t seq = 0;
};

constexpr std::array<uint8_t, 4> kBeaconPrefix = {0x4c, 0x00, 0x02, 0x15};
constexpr int8_t kAtOneMetreDbm = -59;

inline Payload encode(const Uuid& site, Beacon beacon) {
  Payload payload{};
  std::copy(site.begin(), site.end(), std::copy(kBeaconPrefix.begin(), kBeaconPrefix.end(), payload.begin()));
  payload[20] = static_cast<uint8_t>(beacon.tag >> 8);
  payload[21] = static_cast<uint8_t>(beacon.tag);
  payload[22] = beacon.flags;
  payload[23] = beacon.seq;
  payload[24] = static_cast<uint8_t>(kAtOneMetreDbm);
  return payload;
}

// From an advert's manufacturer data. Empty unless it is one of this site's tags.
inline std::optional<Beacon> decode(const Uuid& site, const uint8_t* data, size_t size) {
  if (size != Payload().size() || !std::equal(kBeaconPrefix.begin(), kBeaconPrefix.end(), data) ||
      !std::equal(site.begin(), site.end(), data + kBeaconPrefix.size())) {
    return std::nullopt;
  }
  return Beacon{static_cast<uint16_t>(data[20] << 8 | data[21]), static_cast<uint8_t>(data[22] & kTagFlags),
                data[23]};
}

}  // namespace mibes

// A board's settings, as `mibes device configure` writes them: key=value|key=value, percent-encoded.
#pragma once

#include "reports.h"

namespace mibes {

enum class Role { kTag, kAnchor, kGateway };

struct Settings {
  Uuid uuid{};
  Key key{};  // an anchor's own key, or on the gateway the site's
  uint16_t tag = 0;
  uint16_t low_battery_mv = 0;  // 0 when no divider is fitted
  Name name, zone;
  Text<32> ssid;  // an anchor without one reports over USB
  Text<64> password;
  std::array<uint8_t, 4> host{};
  uint16_t port = 0;
  uint16_t scan_window_ms = 0;
};

// Empty unless everything that the role needs is there and well formed.
std::optional<Settings> parse_settings(View text, Role role);

// The answer to a `get` or `set`. Secrets are left out, but its digest covers them.
void describe_settings(View text, Role role, Line& line);

}  // namespace mibes

#include "settings.h"

namespace mibes {
namespace {

View value_of(View text, View key) {
  while (!text.empty()) {
    View pair = take(text, '|');
    if (take(pair, '=') == key) return pair;
  }
  return {};
}

template <size_t Size>
bool parse_bytes(View hex, std::array<uint8_t, Size>& out) {
  if (hex.size() != 2 * Size) return false;
  for (size_t i = 0; i < Size; ++i) {
    if (!parse(hex.substr(2 * i, 2), out[i], 16)) return false;
  }
  return true;
}

template <size_t Capacity>
bool parse_text(View encoded, Text<Capacity>& out) {
  while (!encoded.empty()) {
    uint8_t byte = static_cast<uint8_t>(encoded[0]);
    const size_t width = byte == '%' ? 3 : 1;
    if (encoded.size() < width || (width == 3 && !parse(encoded.substr(1, 2), byte, 16))) return false;
    if (!byte || out.size() == Capacity) return false;
    out << View(reinterpret_cast<const char*>(&byte), 1);
    encoded.remove_prefix(width);
  }
  return true;
}

}  // namespace

std::optional<Settings> parse_settings(View text, Role role) {
  Settings s;
  const auto get = [text](View key) { return value_of(text, key); };
  const auto wifi = [&] {
    return parse_text(get("ssid"), s.ssid) && s.ssid.size() && parse_text(get("password"), s.password) &&
           parse(get("port"), s.port) && s.port;
  };
  bool ok = get("version") == "1";
  if (role == Role::kTag) {
    ok = ok && parse_bytes(get("uuid"), s.uuid) && parse(get("tag"), s.tag) &&
         parse(get("battery"), s.low_battery_mv);
  } else if (role == Role::kGateway) {
    ok = ok && parse_bytes(get("key"), s.key) && wifi();
  } else {
    ok = ok && parse_bytes(get("uuid"), s.uuid) && parse_bytes(get("key"), s.key) &&
         valid_name(get("name")) && valid_name(get("zone")) && parse(get("window"), s.scan_window_ms) &&
         s.scan_window_ms >= 10 && s.scan_window_ms <= 100 &&
         (get("ssid").empty() || (wifi() && parse_bytes(get("host"), s.host)));
    s.name << get("name");
    s.zone << get("zone");
  }
  return ok ? std::optional<Settings>(s) : std::nullopt;
}

void describe_settings(View text, Role role, Line& line) {
  line.clear() << "#MS1,"
               << (role == Role::kTag      ? "tag"
                   : role == Role::kAnchor ? "anchor"
                                           : "gateway")
               << ",";
  const Key digest = hmac(Key{}, text);
  for (size_t i = 0; i < 4; ++i) line.hex(digest[i], 2);
  line << ",";
  while (!text.empty()) {
    View value = take(text, '|');
    const View key = take(value, '=');
    line << key << "=" << (key == "key" || key == "password" ? "..." : value) << (text.empty() ? "" : "|");
  }
  add_checksum(line);
}

}  // namespace mibes

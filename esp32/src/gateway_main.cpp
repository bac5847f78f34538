// The gateway, on an ESP32-S3 DevKitC-1.
#include <utility>

#include "board.h"
#include "gateway.h"
#include "uplink.h"

namespace {

constexpr int kDatagramsALoop = 32;  // so that a flood cannot starve the serial port

Board board;
Uplink uplink;
std::optional<mibes::Gateway> gateway;
mibes::Line reply;

}  // namespace

void setup() {
  board.begin(mibes::Role::kGateway);
  if (!board.settings) return;
  gateway.emplace(board.settings->key);
  uplink.begin(board.settings->port);
  WiFi.setSleep(false);  // sleep delays datagrams; only a board without BLE may turn it off
  bool first = true;
  board.write_serial([&first](mibes::Line& line) {
    line << mibes::Gateway::kHeader;
    return std::exchange(first, false);
  });
}

void loop() {
  delay(1);
  if (!gateway) return board.answer_serial();
  const mibes::Ms now = millis();
  gateway->update(now);
  board.read_serial([](mibes::View line) { gateway->on_serial_line(line); });
  for (int left = uplink.connected(now, *board.settings) ? kDatagramsALoop : 0; left > 0; --left) {
    const mibes::View datagram = uplink.receive();
    if (datagram.empty()) break;
    if (gateway->on_datagram(now, datagram, esp_random(), reply)) uplink.reply(reply);
  }
  board.write_serial([now](mibes::Line& line) { return gateway->next_line(now, line); });
}

// Wi-Fi and UDP, for the anchor and the gateway.
#pragma once

#include <WiFi.h>
#include <WiFiUdp.h>

#include "settings.h"

class Uplink {
 public:
  // Never waits. Joining takes some seconds, and is begun again until it works.
  bool connected(mibes::Ms now, const mibes::Settings& settings) {
    if (WiFi.status() == WL_CONNECTED) {
      open_ = open_ || udp_.begin(port_);
      attempts_.hurry();
      return open_;
    }
    open_ = false;
    if (attempts_.due(now, 10000)) {
      WiFi.disconnect();
      WiFi.begin(settings.ssid.c_str(), settings.password.c_str());
    }
    return false;
  }

  // Port 0 is any free one.
  void begin(uint16_t port) {
    port_ = port;
    WiFi.persistent(false);
    WiFi.mode(WIFI_STA);
    // Otherwise a board joins the first access point that it finds, which may be far away.
    WiFi.setScanMethod(WIFI_ALL_CHANNEL_SCAN);
    WiFi.setSortMethod(WIFI_CONNECT_AP_BY_SIGNAL);
  }

  // Empty when nothing waits. An oversized datagram is cut short, so it fails its signature.
  mibes::View receive() {
    if (udp_.parsePacket() <= 0) return {};
    const int size = udp_.read(buffer_, sizeof buffer_);
    while (udp_.available()) udp_.read();  // parsePacket() gives nothing more while bytes remain
    return {buffer_, static_cast<size_t>(std::max(size, 0))};
  }

  void send(IPAddress host, uint16_t port, const mibes::Line& line) {
    if (!udp_.beginPacket(host, port)) return;
    udp_.write(reinterpret_cast<const uint8_t*>(line.c_str()), line.size());
    udp_.endPacket();
  }

  void reply(const mibes::Line& line) { send(udp_.remoteIP(), udp_.remotePort(), line); }

 private:
  WiFiUDP udp_;
  mibes::Every attempts_;
  char buffer_[mibes::kMaxLine] = {};
  uint16_t port_ = 0;
  bool open_ = false;
};

// The network is there unless a file named `no-wifi` is. Once lost, it must be joined again.
#pragma once

#include <unistd.h>

#include <cstdint>

enum wl_status_t { WL_CONNECTED = 3, WL_DISCONNECTED = 6 };
enum wifi_mode_t { WIFI_OFF, WIFI_STA };
enum wifi_scan_method_t { WIFI_FAST_SCAN, WIFI_ALL_CHANNEL_SCAN };
enum wifi_sort_method_t { WIFI_CONNECT_AP_BY_SIGNAL, WIFI_CONNECT_AP_BY_SECURITY };

struct IPAddress {
  IPAddress(uint8_t a, uint8_t b, uint8_t c, uint8_t d) : bytes{a, b, c, d} {}
  uint8_t bytes[4];
};

inline class WiFiClass {
 public:
  void persistent(bool) {}
  bool mode(wifi_mode_t mode) { return station_ = mode == WIFI_STA; }
  void setScanMethod(wifi_scan_method_t) {}
  void setSortMethod(wifi_sort_method_t) {}
  bool setSleep(bool) { return true; }
  bool disconnect() { return !(joined_ = false); }
  wl_status_t begin(const char* ssid, const char*) { return joined_ = station_ && *ssid, status(); }
  wl_status_t status() {
    return (joined_ = joined_ && access("no-wifi", F_OK)) ? WL_CONNECTED : WL_DISCONNECTED;
  }

 private:
  bool station_ = false, joined_ = false;
} WiFi;

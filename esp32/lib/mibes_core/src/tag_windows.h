// The gateway's one-second window for each tag.
#pragma once

#include "reports.h"

namespace mibes {

struct Window {
  static constexpr size_t kMaxReadings = 16;
  struct Reading {
    uint8_t anchor = 0;
    int8_t smooth_dbm = 0;
    uint16_t packets = 0;
    int32_t total_tenths = 0;
  };

  Beacon beacon;
  Ms start = 0;
  List<Reading, kMaxReadings> readings;

  // An impossible strength never wins, and a tie goes to the anchor heard first.
  static int rank(int8_t smooth_dbm) { return plausible(smooth_dbm) ? smooth_dbm : -128; }
  const Reading& strongest() const {
    return *std::max_element(readings.begin(), readings.end(), [](const Reading& a, const Reading& b) {
      return rank(a.smooth_dbm) < rank(b.smooth_dbm);
    });
  }
};

class Windows {
 public:
  static constexpr size_t kMaxTags = 128;
  static constexpr Ms kLengthMs = 1000;
  static constexpr Ms kLeadMs = 100;  // keeps the first anchor's later summaries clear of the window's edge

  // False when there is no room.
  bool add(Ms now, uint8_t anchor, const Entry& entry) {
    Window* window = windows_.find([&](const Window& w) { return w.beacon.tag == entry.beacon.tag; });
    if (!window) window = windows_.add({entry.beacon, now - kLeadMs, {}});
    if (!window) return false;
    if (!window->readings.size()) window->beacon.flags = 0;
    if ((entry.beacon.flags & kAlarm) || !(window->beacon.flags & kAlarm))
      window->beacon.seq = entry.beacon.seq;
    window->beacon.flags |= entry.beacon.flags & (kTagFlags | kTwin);

    using Reading = Window::Reading;
    Reading* reading = window->readings.find([&](const Reading& r) { return r.anchor == anchor; });
    if (!reading) {
      const auto weakness = [](const Reading& r) { return -Window::rank(r.smooth_dbm); };
      const auto weaker = [&](const Reading& r) { return weakness(r) > -Window::rank(entry.smooth_dbm); };
      if (window->readings.full() && !window->readings.find(weaker)) return true;
      reading = &window->readings.add_or_replace({anchor}, weakness);
    }
    reading->smooth_dbm = entry.smooth_dbm;
    if (entry.mean_tenths < 0 && entry.mean_tenths >= -1270 && reading->packets + entry.packets <= 1000) {
      reading->packets += entry.packets;
      reading->total_tenths += entry.mean_tenths * entry.packets;
    }
    return true;
  }

  // A tag that stays in earshot gets its windows back to back.
  template <typename OnClose>
  void close_due(Ms now, OnClose on_close) {
    windows_.remove_if(
        [&](const Window& w) { return since(now, w.start) >= kLengthMs && !w.readings.size(); });
    for (Window& window : windows_) {
      if (since(now, window.start) < kLengthMs) continue;
      on_close(window);
      window.readings.clear();
      window.start += kLengthMs;
    }
  }

 private:
  List<Window, kMaxTags> windows_;
};

}  // namespace mibes

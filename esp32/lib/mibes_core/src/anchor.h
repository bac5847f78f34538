// The anchor: adverts and replies in, signed reports out.
#pragma once

#include "settings.h"

namespace mibes {

class Anchor {
 public:
  static constexpr size_t kMaxTags = 128, kMaxPresses = 64;
  static constexpr Ms kSummaryMs = 1000, kForgetMs = 5000;
  static constexpr Ms kEagerMs = 50, kEagerForMs = 2000, kPatientMs = 250;
  // Presses that the bridge has not confirmed, as they are kept through a reboot.
  using Saved = List<Beacon, kMaxPresses>;

  // `boot` is random, and tells this life's reports and replies from any other's.
  Anchor(const Settings& settings, uint32_t boot, const Saved& saved, Ms now);

  void on_advert(Ms now, Beacon beacon, int rssi_dbm, uint64_t address);
  void on_reply(View datagram);
  // Call until it gives false. `adverts` counts everything that the scan has heard.
  bool next_report(Ms now, uint32_t adverts, Line& line);
  // True when `saved` has changed since the last call.
  bool take_unsaved(Saved& saved);

 private:
  struct Heard {
    Beacon beacon;
    uint64_t address = 0;
    Ms at = 0;
    int32_t smooth = 0;  // in 256ths of a dBm, as whole numbers would stick up to 3 dB high
    int32_t total_dbm = 0;
    uint16_t packets = 0;
    bool fresh = false, due = false, queued = false;
  };
  struct Press {
    Entry entry;
    Ms queued_at = 0;  // when it was first heard, which is what its age counts from
    bool due = false;
  };

  void owe(Ms now, Heard& heard);
  bool schedule(Ms now);
  Entry summarise(Ms now, Heard& heard);

  Settings settings_;
  uint32_t boot_, session_ = 0, count_ = 0, answered_ = 0;
  Ms started_at_;
  List<Heard, kMaxTags> tags_;
  List<Press, kMaxPresses> presses_;
  Every summaries_, repeats_;
  bool unsaved_ = false, staggered_ = false;
};

// Scans end on a stack reset, and some stall while claiming to run.
class ScanWatch {
 public:
  enum class Action { kNone, kRestartScan, kReboot };
  static constexpr Ms kStalledMs = 5000, kHopelessMs = 120000;

  explicit ScanWatch(Ms now) : heard_at_(now) {}
  Action check(Ms now, bool scanning, uint32_t adverts);

 private:
  Ms heard_at_;
  uint32_t adverts_ = 0;
  Every restarts_;
};

}  // namespace mibes

// The tag: a button in, a beacon and an LED out.
#pragma once

#include "beacon.h"
#include "clock.h"

namespace mibes {

class Tag {
 public:
  static constexpr Ms kDebounceMs = 40, kHoldMs = 2000, kCoolDownMs = 1500, kStuckMs = 30000;
  // A reset is exactly five quick presses and then a pause, so that neither a hold nor panic can become one.
  static constexpr int kResetTaps = 5;
  static constexpr Ms kTapMs = 600, kPauseMs = 1000;

  // `saved` is the last value of `state()`, or 0.
  Tag(uint16_t id, uint32_t saved) : id_(id), seq_(static_cast<uint8_t>(saved)), alarm_(saved >> 8 & 1) {}

  void update(Ms now, bool pressed);
  void battery(uint32_t level_mv, uint32_t low_mv);

  uint32_t state() const { return static_cast<uint32_t>(alarm_) << 8 | seq_; }
  Beacon beacon() const;
  // Bluetooth 4.2 allows no less than 100 ms for adverts that cannot be connected to.
  Ms advert_interval_ms() const { return alarm_ ? 100 : 250; }
  bool led(Ms now) const;

 private:
  void on_release(Ms at);

  uint16_t id_;
  uint8_t seq_;
  bool alarm_;
  bool low_battery_ = false, stuck_ = false;
  bool contact_ = false, down_ = false, fired_ = false, cooling_ = false;
  Ms contact_at_ = 0, down_at_ = 0, up_at_ = 0, hold_ended_at_ = 0;
  int taps_ = 0;
};

}  // namespace mibes

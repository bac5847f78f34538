#include "tag.h"

namespace mibes {

void Tag::update(Ms now, bool pressed) {
  if (pressed != contact_) {
    contact_ = pressed;
    contact_at_ = now;
  }
  if (contact_ != down_ && since(now, contact_at_) >= kDebounceMs) {
    down_ = contact_;
    if (down_) {
      down_at_ = contact_at_;
    } else {
      on_release(contact_at_);
    }
  }
  if (down_ && contact_ && !fired_ && since(now, down_at_) >= kHoldMs) {
    fired_ = alarm_ = true;
    ++seq_;
  }
  stuck_ = down_ && (stuck_ || since(now, down_at_) >= kStuckMs);
  cooling_ = cooling_ && since(now, hold_ended_at_) < kCoolDownMs;
  if (!down_ && taps_ && since(now, up_at_) >= kPauseMs) {
    if (taps_ == kResetTaps) alarm_ = false;
    taps_ = 0;
  }
}

// The cool-down keeps a trembling hand from resetting the tag. It never holds back a call for help.
void Tag::on_release(Ms at) {
  if (fired_) {
    cooling_ = true;
    hold_ended_at_ = at;
  }
  const bool tap = !cooling_ && since(at, down_at_) <= kTapMs;
  taps_ = tap ? std::min(taps_ + 1, kResetTaps + 1) : kResetTaps + 1;
  fired_ = false;
  up_at_ = at;
}

void Tag::battery(uint32_t level_mv, uint32_t low_mv) {
  constexpr uint32_t kHysteresisMv = 150;
  low_battery_ = level_mv < low_mv + (low_battery_ ? kHysteresisMv : 0);
}

Beacon Tag::beacon() const {
  const int flags = (alarm_ ? kAlarm : 0) | (low_battery_ ? kLowBattery : 0) | (stuck_ ? kStuck : 0);
  return {id_, static_cast<uint8_t>(flags), seq_};
}

bool Tag::led(Ms now) const {
  if (down_ && !fired_) return true;
  if (alarm_) return now % 256 < 128;
  return low_battery_ && now % 4096 < 64;
}

}  // namespace mibes

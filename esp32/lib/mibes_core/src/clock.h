// Time is handed in as millis(). It wraps after 49.7 days, so only differences mean anything.
#pragma once

#include <cstdint>

namespace mibes {

using Ms = uint32_t;

constexpr Ms since(Ms now, Ms then) { return now - then; }

// True at once, and then at most once a period.
class Every {
 public:
  bool due(Ms now, Ms period) {
    if (started_ && since(now, last_) < period) return false;
    // Keep the cadence when only a little late, so that a second's summaries do not drift.
    last_ = started_ && since(now, last_) < 2 * period ? last_ + period : now;
    started_ = true;
    return true;
  }
  void hurry() { started_ = false; }

 private:
  Ms last_ = 0;
  bool started_ = false;
};

}  // namespace mibes

// A receiver's proof that an anchor's report is fresh.
//
// The receiver picks each session's number, and accepts rising counts within it. Any other report is
// answered with a number that has never been used. So neither side needs to remember anything through a
// reboot, and an anchor whose flash was erased is not locked out.
#pragma once

#include "reports.h"

namespace mibes {

class Session {
 public:
  enum class Verdict { kFresh, kReplayed, kChallenge };

  // `unused` must be a random number other than 0.
  Verdict judge(const Report& report, uint32_t unused) {
    if (!challenge_) challenge_ = unused;
    if (report.session == challenge_) {
      // A boot never comes back after another has taken its place, unless two boards share a name.
      if (report.boot != boot_) {
        twin_ = twin_ || (former_boot_ && report.boot == former_boot_);
        former_boot_ = boot_;
      }
      boot_ = report.boot;
      number_ = challenge_;
      challenge_ = 0;
    } else if (!number_ || report.session != number_ || report.boot != boot_) {
      return Verdict::kChallenge;
    } else if (report.count <= count_) {
      return Verdict::kReplayed;
    }
    count_ = report.count;
    return Verdict::kFresh;
  }

  uint32_t challenge() const { return challenge_; }
  bool take_twin() {
    const bool twin = twin_;
    twin_ = false;
    return twin;
  }

 private:
  uint32_t number_ = 0, challenge_ = 0, boot_ = 0, former_boot_ = 0, count_ = 0;
  bool twin_ = false;
};

}  // namespace mibes

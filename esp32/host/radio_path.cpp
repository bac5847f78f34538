// Plays presses through the real core on a simulated clock, for benchmarks/radio_path.py.
//
// Usage: radio_path PRESSES OUTAGES. It prints a line for each event, after the time:
//   press TAG SEQ   a 2 s hold has just been completed
//   paper TAG SEQ   the paper's design would have written its row now
//   line ...        the gateway wrote this on its serial port
#include <cstdio>
#include <cstdlib>
#include <map>

#include "ward.h"

using namespace mibes;

// Each anchor sends a press once, and the gateway groups reports by seq alone for 1,000 ms.
class PaperDesign {
 public:
  explicit PaperDesign(Ward& ward) : ward_(ward) {}

  void on_advert(const Ward::TagBoard& board, size_t anchor) {
    const Beacon beacon = board.tag.beacon();
    const auto [last, first] = last_seq_.try_emplace({anchor, beacon.tag}, -1);
    if (!(beacon.flags & kAlarm) || last->second == beacon.seq) return;
    last->second = beacon.seq;
    if (ward_.anchors[anchor].no_wifi_ms || ward_.gateway_off_ms || ward_.chance(ward_.udp_loss)) return;
    Ms& closes_at = windows_[beacon.seq];
    if (closes_at > ward_.now) return;
    closes_at = ward_.now + 1000;
    if (!ward_.host_deaf_ms) std::printf("%u paper %u %u\n", closes_at, beacon.tag, beacon.seq);
  }

 private:
  Ward& ward_;
  std::map<std::pair<size_t, uint16_t>, int> last_seq_;
  std::map<uint8_t, Ms> windows_;
};

// A resident rests and holds the button. Some 5 to 25 s later a nurse resets the tag, outage or not.
struct Resident {
  Ms began = 0, hold_at = 0, reset_at = 0;

  void plan(Ward& ward) {
    began = ward.now;
    hold_at = 2000 + ward.rng() % 1000 * 10;
    reset_at = hold_at + 7000 + ward.rng() % 2000 * 10;
  }
  bool pressing(Ms at) const {
    return (at >= hold_at && at < hold_at + 2300) ||
           (at >= reset_at && at < reset_at + 1500 && (at - reset_at) % 300 < 150);
  }
};

int main(int count, char** arguments) {
  if (count != 3) return 2;
  long presses = std::atol(arguments[1]);
  const bool outages = std::atoi(arguments[2]);
  Ward ward(20, 3);
  ward.radio_loss = ward.udp_loss = 0.54;
  PaperDesign paper(ward);
  ward.on_advert = [&](const Ward::TagBoard& board, size_t anchor) { paper.on_advert(board, anchor); };
  ward.on_line = [&](View line) {
    std::printf("%u line %.*s", ward.now, static_cast<int>(line.size()), line.data());
  };
  std::vector<Resident> residents(ward.tags.size());
  for (Resident& resident : residents) resident.plan(ward);
  const auto every = [&ward](double seconds) { return ward.chance(Ward::kTickMs / 1000.0 / seconds); };

  while (presses > 0) {
    std::vector<uint8_t> seqs;
    for (size_t i = 0; i < residents.size(); ++i) {
      Ward::TagBoard& board = ward.tags[i];
      if (ward.now - residents[i].began >= residents[i].reset_at + 3000) residents[i].plan(ward);
      board.pressed = residents[i].pressing(ward.now - residents[i].began);
      if (every(600)) ward.reboot(board, 500);
      seqs.push_back(board.tag.beacon().seq);
    }
    for (Ward::AnchorBoard& board : ward.anchors) {
      if (every(600)) ward.reboot(board, 3000);
      if (outages && every(600)) board.no_wifi_ms = 30000;
    }
    if (every(1200)) ward.reboot_gateway(3000);
    if (outages && every(600)) ward.reboot_gateway(30000);
    if (outages && every(600)) ward.host_deaf_ms = 30000;
    ward.run(Ward::kTickMs);
    for (size_t i = 0; i < residents.size(); ++i) {
      const Beacon beacon = ward.tags[i].tag.beacon();
      if (beacon.seq == seqs[i]) continue;
      std::printf("%u press %u %u\n", ward.now, beacon.tag, beacon.seq);
      --presses;
    }
  }
  for (Ward::TagBoard& board : ward.tags) board.pressed = false;
  ward.run(60000);
}

// Tags, anchors and a gateway on a simulated clock, with lossy links. For the tests and the benchmark.
#pragma once

#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "anchor.h"
#include "gateway.h"
#include "tag.h"

namespace mibes {

inline const Key kSiteKey = {1, 2, 3};

inline Settings anchor_settings(const std::string& name) {
  Settings settings;
  settings.name << name;
  settings.zone << "Zone_" << name;
  settings.key = anchor_key(kSiteKey, name);
  return settings;
}

struct Ward {
  static constexpr Ms kTickMs = 10;
  static constexpr size_t kSocketSlots = 6;

  struct TagBoard {
    uint16_t id;
    Tag tag;
    std::vector<int> rssi_dbm;  // at each anchor; 1 is out of range
    bool pressed = false;
    Ms off_ms = 0, advert_in_ms = 0;
  };
  struct AnchorBoard {
    std::string name;
    std::unique_ptr<Anchor> anchor;
    Anchor::Saved flash;
    Ms off_ms = 0, no_wifi_ms = 0;
  };

  Ms now;
  std::mt19937 rng;
  double radio_loss = 0, udp_loss = 0;
  std::vector<TagBoard> tags;
  std::vector<AnchorBoard> anchors;
  std::unique_ptr<Gateway> gateway = std::make_unique<Gateway>(kSiteKey);
  Ms gateway_off_ms = 0, host_deaf_ms = 0;
  bool confirming = true;
  std::function<void(View)> on_line = [](View) {};
  std::function<void(const TagBoard&, size_t)> on_advert = [](const TagBoard&, size_t) {};
  std::vector<std::pair<size_t, std::string>> socket;  // each datagram with its sender

  Ward(size_t tag_count, size_t anchor_count, Ms start = 0, uint32_t seed = 1) : now(start), rng(seed) {
    for (size_t i = 0; i < tag_count; ++i) add_tag(static_cast<uint16_t>(i + 1), anchor_count);
    for (size_t i = 0; i < anchor_count; ++i) {
      anchors.push_back({std::string(1, static_cast<char>('A' + i)), nullptr, {}});
      reboot(anchors.back(), 0);
    }
  }

  void add_tag(uint16_t id, size_t anchor_count) {
    tags.push_back({id, Tag(id, 0), std::vector<int>(anchor_count, -80)});
    tags.back().rssi_dbm[0] = -60;
  }

  bool chance(double probability) { return rng() < probability * 4294967296.0; }

  void reboot(TagBoard& board, Ms off_ms) {
    board.tag = Tag(board.id, board.tag.state());
    board.off_ms = off_ms;
  }
  void reboot(AnchorBoard& board, Ms off_ms) {
    board.anchor = std::make_unique<Anchor>(anchor_settings(board.name), rng(), board.flash, now + off_ms);
    board.off_ms = off_ms;
  }
  void reboot_gateway(Ms off_ms) {
    gateway = std::make_unique<Gateway>(kSiteKey);
    gateway_off_ms = off_ms;
  }

  void run(Ms length_ms) {
    for (Ms done = 0; done < length_ms; done += kTickMs) {
      now += kTickMs;
      for (TagBoard& board : tags) step(board);
      for (size_t i = 0; i < anchors.size(); ++i) step_anchor(i);
      step_gateway();
    }
  }

 private:
  // Counts down, and is true while there was time left.
  static bool waiting(Ms& left_ms) {
    const bool waited = left_ms;
    left_ms -= std::min(left_ms, kTickMs);
    return waited;
  }

  void step(TagBoard& board) {
    if (waiting(board.off_ms)) return;
    const uint32_t before = board.tag.state();
    board.tag.update(now, board.pressed);
    if (board.tag.state() != before) board.advert_in_ms = 0;
    if (waiting(board.advert_in_ms)) return;
    board.advert_in_ms =
        board.tag.advert_interval_ms() - (chance(0.5) ? kTickMs : 0);  // BLE adds up to 10 ms
    for (size_t i = 0; i < anchors.size(); ++i) {
      if (anchors[i].off_ms || board.rssi_dbm[i] == 1 || chance(radio_loss)) continue;
      anchors[i].anchor->on_advert(now, board.tag.beacon(), board.rssi_dbm[i],
                                   static_cast<uint64_t>(&board - &tags[0]));
      on_advert(board, i);
    }
  }

  void step_anchor(size_t i) {
    AnchorBoard& board = anchors[i];
    const bool linked = !waiting(board.no_wifi_ms);
    if (waiting(board.off_ms)) return;
    if (board.anchor->next_report(now, now, line_) && linked && !chance(udp_loss) &&
        socket.size() < kSocketSlots) {
      socket.emplace_back(i, line_.view());
    }
    board.anchor->take_unsaved(board.flash);
  }

  void step_gateway() {
    const bool deaf = waiting(host_deaf_ms);
    if (waiting(gateway_off_ms)) return socket.clear();
    gateway->update(now);
    for (const auto& [sender, datagram] : socket) {
      if (gateway->on_datagram(now, datagram, rng(), line_) && !chance(udp_loss)) {
        anchors[sender].anchor->on_reply(line_.view());
      }
    }
    socket.clear();
    // 115,200 baud is 115 bytes a tick.
    for (serial_room_ = std::min(serial_room_ + 115, 128);
         !deaf && serial_room_ > 0 && gateway->next_line(now, line_);) {
      serial_room_ -= static_cast<int>(line_.size());
      on_line(line_.view());
      if (confirming) confirm(line_.view());
    }
  }

  void confirm(View row) {
    View fields[9];
    for (View& field : fields) field = take(row, ',');
    uint8_t flags = 0;
    if (!parse(fields[8], flags) || !(flags & kUnconfirmed)) return;
    Line answer;
    add_checksum(answer << "#MC1," << fields[1] << "," << fields[5]);
    gateway->on_serial_line(answer.view());
  }

  Line line_;
  int serial_room_ = 0;
};

}  // namespace mibes

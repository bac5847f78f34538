// The gateway: anchors' reports and the bridge's confirmations in; replies and serial lines out.
#pragma once

#include "backlog.h"
#include "session.h"
#include "tag_windows.h"

namespace mibes {

class Gateway {
 public:
  static constexpr size_t kMaxAnchors = 64, kMaxPresses = 128;
  static constexpr Ms kRepeatMs = 1000, kHeartbeatMs = 2000;
  static constexpr View kHeader =
      "\ntimestamp,user,zone,anchor,rssi,seq,status,readings,flags,age_ms,check\n";

  explicit Gateway(const Key& site_key) : site_key_(site_key) {}

  // True if `reply` should go back to the sender. `random` is a new random number on each call.
  bool on_datagram(Ms now, View datagram, uint32_t random, Line& reply);
  void on_serial_line(View line);
  // Call on every loop, whether or not the serial port has room.
  void update(Ms now);
  // Call only when the port has taken the last line, so that an alarm waits behind one line at most.
  bool next_line(Ms now, Line& line);

 private:
  struct Peer {
    Name name, zone;
    Key key{};
    Session session;
    Ms heard_at = 0;
    uint32_t adverts = 0;
    bool unannounced = false;
  };
  struct Press {
    Entry entry;
    uint8_t anchor = 0;
    Ms reported_at = 0, normal_at = 0;
    bool confirmed = false, over = false;  // over: the tag has since been heard at rest
    Every rows;
  };

  bool on_press(Ms now, uint8_t anchor, const Entry& entry);
  void start_row(Line& line, Ms time, Beacon beacon, uint8_t anchor, int8_t rssi_dbm) const;
  void write_window(const Window& window);

  Key site_key_;
  List<Peer, kMaxAnchors> peers_;
  List<Press, kMaxPresses> presses_;
  Windows windows_;
  Backlog backlog_;
  Every heartbeats_;
  Line scratch_;
  uint32_t refused_ = 0, dropped_ = 0;
};

}  // namespace mibes

// An anchor's signed report and its receiver's reply. docs/wire.md describes both.
#pragma once

#include "beacon.h"
#include "clock.h"
#include "fixed_list.h"
#include "seal.h"

namespace mibes {

constexpr size_t kMaxEntries = 24;
constexpr size_t kMaxName = 24;
constexpr Ms kUnknownAge = 0xffffffff;
using Name = Text<kMaxName>;

// Radios report 127 for "not available", and some stacks 0.
constexpr bool plausible(int rssi_dbm) { return rssi_dbm >= -127 && rssi_dbm < 0; }
bool valid_name(View name);

// A second's summary of one tag or, with kUnconfirmed, a press that is still owed to the bridge.
struct Entry {
  Beacon beacon;
  uint16_t packets = 0;
  int16_t mean_tenths = 0;
  int8_t smooth_dbm = 0;  // 0 when unknown
  Ms age_ms = 0;          // since the tag was last heard in this state
};

struct Report {
  View anchor, zone;
  uint32_t boot = 0, session = 0, count = 0;
  Ms sent_ms = 0;
  uint32_t adverts = 0;  // of any kind since boot, which shows that the scan is alive
  List<Entry, kMaxEntries> entries;
};

struct Reply {
  uint32_t boot = 0, session = 0, count = 0;  // boot and count are those of the report it answers
  List<Beacon, kMaxEntries> confirmed;
};

void write(const Report& report, const Key& key, Line& line);
void write(const Reply& reply, const Key& key, Line& line);

// The name that says which key to try. Empty if this is no report.
View claimed_anchor(View datagram);
std::optional<Report> read_report(View datagram, const Key& key);
std::optional<Reply> read_reply(View datagram, const Key& key);

}  // namespace mibes

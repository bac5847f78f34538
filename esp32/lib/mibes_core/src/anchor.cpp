#include "anchor.h"

namespace mibes {
namespace {

bool same_press(Beacon a, Beacon b) { return a.tag == b.tag && a.seq == b.seq; }

int8_t whole_dbm(int32_t smooth) { return static_cast<int8_t>((smooth - 128) / 256); }

}  // namespace

Anchor::Anchor(const Settings& settings, uint32_t boot, const Saved& saved, Ms now)
    : settings_(settings), boot_(boot), started_at_(now) {
  for (const Beacon& beacon : saved) presses_.add({{beacon, 0, 0, 0, kUnknownAge}, now});
}

void Anchor::on_advert(Ms now, Beacon beacon, int rssi_dbm, uint64_t address) {
  // By address too, so that a calm twin cannot hide a tag in alarm.
  Heard* heard =
      tags_.find([&](const Heard& h) { return h.beacon.tag == beacon.tag && h.address == address; });
  if (!heard) {
    if (tags_.full() && !(beacon.flags & kAlarm)) return;
    heard = &tags_.add_or_replace({beacon, address, now}, [now](const Heard& h) {
      return std::make_pair(!(h.beacon.flags & kAlarm), since(now, h.at));
    });
  }
  if (since(now, heard->at) >= kForgetMs) heard->smooth = 0;
  if (plausible(rssi_dbm)) {
    heard->smooth += heard->smooth ? (rssi_dbm * 256 - heard->smooth) / 4 : rssi_dbm * 256;
    if (heard->packets < 1000) {
      heard->total_dbm += rssi_dbm;
      ++heard->packets;
    }
  }
  heard->queued = heard->queued && beacon.seq == heard->beacon.seq && (beacon.flags & kAlarm);
  heard->beacon = beacon;
  heard->at = now;
  heard->fresh = true;
  if (beacon.flags & kAlarm) owe(now, *heard);
}

void Anchor::owe(Ms now, Heard& heard) {
  Press* press = presses_.find([&](const Press& p) { return same_press(p.entry.beacon, heard.beacon); });
  if (!press && !heard.queued) {
    // If the list is full, the tag's next advert tries again, and its summaries carry the alarm meanwhile.
    press = presses_.add({{}, now});
    if (!press) return;
    unsaved_ = true;
    repeats_.hurry();
  }
  if (!press) return;
  heard.queued = true;
  press->entry = {heard.beacon, 0, 0, whole_dbm(heard.smooth), 0};
}

void Anchor::on_reply(View datagram) {
  const auto reply = read_reply(datagram, settings_.key);
  if (!reply || reply->boot != boot_ || reply->count <= answered_) return;
  answered_ = reply->count;
  if (reply->session != session_) repeats_.hurry();
  session_ = reply->session;
  const size_t before = presses_.size();
  for (const Beacon& confirmed : reply->confirmed) {
    presses_.remove_if([&](const Press& press) { return same_press(press.entry.beacon, confirmed); });
  }
  unsaved_ = unsaved_ || presses_.size() != before;
}

// Marks what is due. True if a report must go out even with nothing in it.
bool Anchor::schedule(Ms now) {
  const bool eager =
      presses_.find([now](const Press& press) { return since(now, press.queued_at) < kEagerForMs; });
  const bool repeat = repeats_.due(now, eager ? kEagerMs : kPatientMs);
  for (Press& press : presses_) press.due = press.due || repeat;
  // Each anchor has its own place in the second, as the gateway's socket holds only six datagrams.
  staggered_ = staggered_ || since(now, started_at_) >= boot_ % kSummaryMs;
  const bool summary = staggered_ && summaries_.due(now, kSummaryMs);
  if (summary) {
    tags_.remove_if([now](const Heard& heard) { return since(now, heard.at) >= kForgetMs; });
    for (Heard& heard : tags_) heard.due = heard.fresh;
  }
  return summary || (repeat && !session_);
}

bool Anchor::next_report(Ms now, uint32_t adverts, Line& line) {
  const bool heartbeat = schedule(now);
  Report report{settings_.name.view(), settings_.zone.view(), boot_, session_, count_ + 1, now, adverts, {}};
  for (Press& press : presses_) {
    if (!press.due || report.entries.full()) continue;
    press.due = false;
    Entry& entry = *report.entries.add(press.entry);
    entry.beacon.flags |= kUnconfirmed;
    if (entry.age_ms != kUnknownAge) entry.age_ms = since(now, press.queued_at);
  }
  for (Heard& heard : tags_) {
    if (heard.due && !report.entries.full()) report.entries.add(summarise(now, heard));
  }
  if (!heartbeat && !report.entries.size()) return false;
  ++count_;
  write(report, settings_.key, line);
  return true;
}

Entry Anchor::summarise(Ms now, Heard& heard) {
  const int32_t mean = heard.packets ? (heard.total_dbm * 20 / heard.packets - 1) / 2 : 0;
  Entry entry{heard.beacon, heard.packets, static_cast<int16_t>(mean), whole_dbm(heard.smooth),
              since(now, heard.at)};
  if (tags_.find(
          [&](const Heard& other) { return &other != &heard && other.beacon.tag == heard.beacon.tag; })) {
    entry.beacon.flags |= kTwin;
  }
  heard.total_dbm = heard.packets = 0;
  heard.fresh = heard.due = false;
  return entry;
}

bool Anchor::take_unsaved(Saved& saved) {
  if (!unsaved_) return false;
  unsaved_ = false;
  saved.clear();
  for (const Press& press : presses_) saved.add(press.entry.beacon);
  return true;
}

ScanWatch::Action ScanWatch::check(Ms now, bool scanning, uint32_t adverts) {
  if (adverts != adverts_) heard_at_ = now;
  adverts_ = adverts;
  // An anchor that has never heard anything may just be somewhere quiet, and must not reboot for ever.
  if (adverts && since(now, heard_at_) >= kHopelessMs) return Action::kReboot;
  const bool stalled = !scanning || since(now, heard_at_) >= kStalledMs;
  return stalled && restarts_.due(now, scanning ? kStalledMs : 500) ? Action::kRestartScan : Action::kNone;
}

}  // namespace mibes

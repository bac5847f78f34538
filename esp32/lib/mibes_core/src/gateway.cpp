#include "gateway.h"

namespace mibes {

bool Gateway::on_datagram(Ms now, View datagram, uint32_t random, Line& reply) {
  const View name = claimed_anchor(datagram);
  Peer* peer = peers_.find([name](const Peer& p) { return p.name.view() == name; });
  const Key key = peer ? peer->key : anchor_key(site_key_, name);
  const auto report = read_report(datagram, key);
  if (!report) {
    ++refused_;
    return false;
  }
  if (!peer) {
    peer = &peers_.add_or_replace({{}, {}, key, {}, now},
                                  [now](const Peer& p) { return since(now, p.heard_at); });
    peer->name << name;
  }
  const auto verdict = peer->session.judge(*report, random | 1);
  if (verdict == Session::Verdict::kReplayed) {
    ++refused_;
    return false;
  }
  if (verdict == Session::Verdict::kChallenge) {
    write(Reply{report->boot, peer->session.challenge(), report->count, {}}, key, reply);
    return true;
  }

  peer->zone.clear() << report->zone;
  peer->heard_at = now;
  peer->adverts = report->adverts;
  peer->unannounced = true;
  const auto anchor = static_cast<uint8_t>(peer - peers_.begin());
  Reply answer{report->boot, report->session, report->count, {}};
  for (const Entry& entry : report->entries) {
    if ((entry.beacon.flags & kUnconfirmed) && on_press(now, anchor, entry))
      answer.confirmed.add(entry.beacon);
    // An old press says nothing about where the tag is now.
    if (entry.age_ms <= ((entry.beacon.flags & kUnconfirmed) ? 200 : 1500) &&
        !windows_.add(now, anchor, entry))
      ++dropped_;
    if (entry.beacon.flags & kAlarm) continue;
    for (Press& press : presses_) {
      if (press.entry.beacon.tag != entry.beacon.tag || press.over) continue;
      press.over = true;
      press.normal_at = now;
    }
  }
  if (answer.confirmed.size()) write(answer, key, reply);
  return answer.confirmed.size();
}

// True once the bridge has stored this press.
bool Gateway::on_press(Ms now, uint8_t anchor, const Entry& entry) {
  Press* press = presses_.find([&](const Press& p) {
    return p.entry.beacon.tag == entry.beacon.tag && p.entry.beacon.seq == entry.beacon.seq;
  });
  const Press fresh{entry, anchor, now, 0, false, false, {}};
  if (!press) {
    // With no room the anchor goes unanswered, so it keeps the press and tries again.
    if (presses_.full() && !presses_.find([](const Press& p) { return p.confirmed; })) return false;
    presses_.add_or_replace(
        fresh, [now](const Press& p) { return std::make_pair(p.confirmed, since(now, p.reported_at)); });
    return false;
  }
  // Heard in alarm after it was at rest: a tag that lost its memory has used this seq again.
  if (press->confirmed && press->over && entry.age_ms < since(now, press->normal_at)) *press = fresh;
  if (anchor == press->anchor || Window::rank(entry.smooth_dbm) > Window::rank(press->entry.smooth_dbm)) {
    press->entry = entry;
    press->anchor = anchor;
    press->reported_at = now;
  }
  return press->confirmed;
}

void Gateway::on_serial_line(View line) {
  View rest = checked(line).value_or("");
  Beacon stored;
  if (!take_prefix(rest, "#MC1,") || !parse(take(rest, ','), stored.tag) || !parse(rest, stored.seq)) return;
  for (Press& press : presses_) {
    if (press.entry.beacon.tag == stored.tag && press.entry.beacon.seq == stored.seq) press.confirmed = true;
  }
}

void Gateway::update(Ms now) {
  constexpr Ms kKeepMs = 60000;  // after that, a straggler's report just goes to the bridge again
  presses_.remove_if(
      [now](const Press& press) { return press.confirmed && since(now, press.reported_at) >= kKeepMs; });
  windows_.close_due(now, [this](const Window& window) { write_window(window); });
  if (!heartbeats_.due(now, kHeartbeatMs)) return;
  add_checksum(scratch_.clear() << "#MG1," << now << "," << refused_ << "," << dropped_);
  dropped_ += backlog_.push(scratch_.view());
  for (Peer& peer : peers_) {
    if (!peer.unannounced) continue;
    peer.unannounced = false;
    add_checksum(scratch_.clear() << "#MH1," << peer.name.view() << "," << peer.adverts << ","
                                  << peer.session.take_twin());
    dropped_ += backlog_.push(scratch_.view());
  }
}

bool Gateway::next_line(Ms now, Line& line) {
  for (Press& press : presses_) {
    if (press.confirmed || !press.rows.due(now, kRepeatMs)) continue;
    const Entry& entry = press.entry;
    start_row(line, now, entry.beacon, press.anchor, entry.smooth_dbm);
    line << "," << entry.beacon.flags << ","
         << (entry.age_ms == kUnknownAge ? kUnknownAge : entry.age_ms + since(now, press.reported_at));
    add_checksum(line);
    return true;
  }
  return backlog_.next(line);
}

void Gateway::start_row(Line& line, Ms time, Beacon beacon, uint8_t anchor, int8_t rssi_dbm) const {
  const Peer& peer = peers_.begin()[anchor];
  line.clear() << time << "," << beacon.tag << "," << peer.zone.view() << "," << peer.name.view() << ",";
  if (plausible(rssi_dbm)) line << rssi_dbm;
  line << "," << beacon.seq << "," << (beacon.flags & kAlarm) << ",";
}

void Gateway::write_window(const Window& window) {
  const Window::Reading& best = window.strongest();
  start_row(scratch_, window.start + Windows::kLengthMs, window.beacon, best.anchor, best.smooth_dbm);
  View separator;
  for (const Window::Reading& reading : window.readings) {
    if (!reading.packets) continue;
    const int32_t tenths = -reading.total_tenths / reading.packets;
    scratch_ << separator << peers_.begin()[reading.anchor].name.view() << ":-" << tenths / 10 << "."
             << tenths % 10 << ":" << reading.packets;
    separator = "|";
  }
  add_checksum(scratch_ << "," << window.beacon.flags << ",");
  dropped_ += backlog_.push(scratch_.view());
}

}  // namespace mibes

#include "reports.h"

namespace mibes {

bool valid_name(View name) {
  constexpr View kAllowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
  return !name.empty() && name.size() <= kMaxName && name.find_first_not_of(kAllowed) == View::npos;
}

void write(const Report& report, const Key& key, Line& line) {
  line.clear() << "#MA1," << report.anchor << "," << report.zone << "," << report.boot << ","
               << report.session << "," << report.count << "," << report.sent_ms << "," << report.adverts
               << ",";
  for (const Entry& entry : report.entries) {
    line << (&entry == report.entries.begin() ? "" : "|") << entry.beacon.tag << ":" << entry.beacon.flags
         << ":" << entry.beacon.seq << ":" << entry.packets << ":" << entry.mean_tenths << ":"
         << entry.smooth_dbm << ":" << entry.age_ms;
  }
  sign(line, key);
}

void write(const Reply& reply, const Key& key, Line& line) {
  line.clear() << "#MR1," << reply.boot << "," << reply.session << "," << reply.count << ",";
  for (const Beacon& press : reply.confirmed) {
    line << (&press == reply.confirmed.begin() ? "" : "|") << press.tag << ":" << press.seq;
  }
  sign(line, key);
}

View claimed_anchor(View datagram) {
  const View name = take_prefix(datagram, "#MA1,") ? take(datagram, ',') : View();
  return valid_name(name) ? name : View();
}

std::optional<Report> read_report(View datagram, const Key& key) {
  View rest = verified(datagram, key).value_or("");
  if (!take_prefix(rest, "#MA1,")) return std::nullopt;
  Report report;
  report.anchor = take(rest, ',');
  report.zone = take(rest, ',');
  if (!valid_name(report.anchor) || !valid_name(report.zone)) return std::nullopt;
  for (uint32_t* field : {&report.boot, &report.session, &report.count, &report.sent_ms, &report.adverts}) {
    if (!parse(take(rest, ','), *field)) return std::nullopt;
  }
  while (!rest.empty()) {
    View text = take(rest, '|');
    Entry entry;
    const bool whole = parse(take(text, ':'), entry.beacon.tag) &&
                       parse(take(text, ':'), entry.beacon.flags) &&
                       parse(take(text, ':'), entry.beacon.seq) && parse(take(text, ':'), entry.packets) &&
                       parse(take(text, ':'), entry.mean_tenths) &&
                       parse(take(text, ':'), entry.smooth_dbm) && parse(text, entry.age_ms);
    if (!whole || !report.entries.add(entry)) return std::nullopt;
  }
  return report;
}

std::optional<Reply> read_reply(View datagram, const Key& key) {
  View rest = verified(datagram, key).value_or("");
  if (!take_prefix(rest, "#MR1,")) return std::nullopt;
  Reply reply;
  for (uint32_t* field : {&reply.boot, &reply.session, &reply.count}) {
    if (!parse(take(rest, ','), *field)) return std::nullopt;
  }
  while (!rest.empty()) {
    View text = take(rest, '|');
    Beacon press;
    if (!parse(take(text, ':'), press.tag) || !parse(text, press.seq) || !reply.confirmed.add(press))
      return std::nullopt;
  }
  return reply;
}

}  // namespace mibes

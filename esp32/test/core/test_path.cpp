// From the button to the serial line.
#include <doctest/doctest.h>

#include <set>

#include "ward.h"

using namespace mibes;

namespace {

using Fields = std::vector<std::string>;
enum { kTime, kUser, kZone, kAnchorName, kRssi, kSeq, kStatus, kReadings, kFlags, kAge };

struct Path : Ward {
  std::vector<Fields> rows, others;

  explicit Path(size_t tag_count = 1, size_t anchor_count = 2, Ms start = 0)
      : Ward(tag_count, anchor_count, start) {
    on_line = [this](View line) {
      View rest = checked(line).value();
      Fields fields;
      while (!rest.empty()) fields.emplace_back(take(rest, ','));
      fields.resize(10);
      (line[0] == '#' ? others : rows).push_back(fields);
    };
    run(2000);
  }

  void button(bool pressed, Ms length_ms) {
    for (TagBoard& board : tags) board.pressed = pressed;
    run(length_ms);
  }
  void hold() { button(true, 2020), button(false, 0); }
  void reset() {
    button(false, 2000);
    for (int i = 0; i < 5; ++i) button(true, 150), button(false, 150);
    run(1100);
  }
  std::vector<Fields> notices() const {
    std::vector<Fields> found;
    std::copy_if(rows.begin(), rows.end(), std::back_inserter(found),
                 [](const Fields& row) { return row[kAge].size(); });
    return found;
  }
  size_t presses() const {
    std::set<std::string> seen;
    for (const Fields& row : notices()) seen.insert(row[kUser] + ":" + row[kSeq]);
    return seen.size();
  }
  int refused() {
    run(2100);
    return std::stoi(
        (*std::find_if(others.rbegin(), others.rend(), [](const Fields& f) { return f[0] == "#MG1"; }))[2]);
  }
};

}  // namespace

TEST_CASE("the first report is written at once, and the window refines it") {
  for (const Ms start : {0u, 0xffffffffu - 4000}) {
    Path path(1, 2, start);
    path.anchors[0].no_wifi_ms = 2400;  // the nearest anchor is late
    path.hold();
    REQUIRE(path.notices().size() == 1);
    CHECK(path.notices()[0][kAnchorName] == "B");
    path.run(2000);
    CHECK(path.rows.back()[kAnchorName] == "A");
    CHECK(path.rows.back()[kStatus] == "1");
    CHECK(path.notices().size() == 1);
  }
}

TEST_CASE("a routine row has every anchor's mean and count") {
  Path path;
  path.run(3000);
  const Fields& row = path.rows.back();
  CHECK(Fields(row.begin() + kUser, row.begin() + kReadings) == Fields{"1", "Zone_A", "A", "-60", "0", "0"});
  CHECK(row[kReadings].find("A:-60.0:4") != std::string::npos);
  CHECK(row[kReadings].find("B:-80.0:4") != std::string::npos);
}

TEST_CASE("twenty tags with the same seq, and twenty anchors at a six-slot socket") {
  Path path(20, 20);
  path.hold();
  path.run(1000);
  CHECK(path.presses() == 20);
}

TEST_CASE("ids 0 and 65535 alarm, also when every table is full") {
  Path path(140, 1);
  path.add_tag(0, 1), path.add_tag(65535, 1);
  path.hold();
  path.run(15000);
  CHECK(path.presses() == 142);
}

TEST_CASE("a press arrives through loss and outages") {
  Path path;
  path.radio_loss = path.udp_loss = 0.54;
  SUBCASE("Wi-Fi is down") { path.anchors[0].no_wifi_ms = path.anchors[1].no_wifi_ms = 30000, path.hold(); }
  SUBCASE("the gateway is down") { path.reboot_gateway(30000), path.hold(); }
  SUBCASE("the tag is reset and the anchors reboot meanwhile") {
    path.reboot_gateway(30000), path.hold(), path.reset();
    for (auto& board : path.anchors) path.reboot(board, 1000);
  }
  SUBCASE("the tag is out of range for a minute") {
    path.tags[0].rssi_dbm = {1, 1};
    path.hold(), path.run(60000);
    path.tags[0].rssi_dbm = {1, -90};
  }
  CHECK(path.notices().empty());
  path.run(35000);
  CHECK(path.notices().size() == 1);
  CHECK(path.anchors[0].flash.size() + path.anchors[1].flash.size() == 0);
}

TEST_CASE("a press is repeated until the bridge confirms it, through a reset of the gateway") {
  Path path;
  path.confirming = false;
  path.hold(), path.reset();
  CHECK(path.notices().size() >= 4);
  path.rows.clear(), path.reboot_gateway(500), path.confirming = true;
  path.run(10000);
  REQUIRE(path.notices().size() == 1);
  CHECK(std::stoi(path.notices()[0][kAge]) >= 500);
}

TEST_CASE("the age of a press counts from the press, though its tag is still calling") {
  Path path;
  path.confirming = false;
  path.hold(), path.run(81000);
  CHECK(std::stoi(path.notices().back()[kAge]) == doctest::Approx(81000).epsilon(0.02));
}

TEST_CASE("when the host reads again after 10 s, the alarm comes first") {
  Path path(60, 2);
  path.host_deaf_ms = 10000, path.rows.clear();
  path.run(7000), path.tags[9].pressed = true, path.run(3100);
  CHECK(path.rows[0][kUser] == "10");
  CHECK(path.rows[0][kStatus] == "1");
}

TEST_CASE("one alarm for ten minutes, with an anchor rebooting, is one press") {
  Path path;
  path.hold(), path.run(300000), path.reboot(path.anchors[0], 2000), path.run(300000);
  CHECK(path.presses() == 1);
  CHECK(path.notices().size() <= 2);
}

TEST_CASE("a tag that lost its memory repeats a seq, and is heard again") {
  Path path;
  path.hold(), path.run(3000);
  path.tags[0].tag = Tag(1, 0);
  path.hold(), path.run(500);
  CHECK(path.notices().size() == 2);
}

TEST_CASE("the average reaches a steady -80, and forgets a room after silence") {
  Path path;
  path.tags[0].rssi_dbm = {-80, -90};
  path.run(8000);
  CHECK(path.rows.back()[kRssi] == "-80");
  path.tags[0].rssi_dbm = {1, 1};
  path.button(true, 6000);
  path.tags[0].rssi_dbm = {1, -50};
  path.run(200);
  CHECK(path.notices().at(0)[kAnchorName] == "B");
  CHECK(path.notices().at(0)[kRssi] == "-50");
}

TEST_CASE("an impossible RSSI never wins, and its alarm is still raised") {
  for (const int junk : {0, 127, -128}) {
    Path path;
    path.tags[0].rssi_dbm = {junk, 1};
    path.run(6000), path.hold();
    CHECK(path.presses() == 1);
    path.reboot(path.anchors[0], 0);
    path.tags[0].rssi_dbm = {junk, -95};
    path.run(4000);
    CHECK(path.rows.back()[kAnchorName] == "B");
  }
}

TEST_CASE("two tags with one id are flagged, and the calm one hides nothing") {
  Path path;
  path.add_tag(1, 2);
  path.tags[0].pressed = true, path.run(8000);
  CHECK(path.notices().size() >= 1);
  CHECK(path.rows.back()[kFlags] == std::to_string(kAlarm | kTwin));
}

TEST_CASE("two anchors with one name are flagged, and lose no alarm") {
  Path path;
  path.anchors[1].name = "A", path.reboot(path.anchors[1], 0);
  path.tags[0].rssi_dbm = {1, -70};
  path.run(8000), path.hold(), path.run(500);
  CHECK(path.presses() == 1);
  CHECK(std::any_of(path.others.begin(), path.others.end(),
                    [](const Fields& f) { return f[0] == "#MH1" && f[3] == "1"; }));
}

TEST_CASE("unsigned, forged, oversized and replayed datagrams raise nothing") {
  Path path(1, 1);
  Line line, reply;
  path.anchors[0].anchor->on_advert(path.now, {9, kAlarm, 1}, -60, 9);
  REQUIRE(path.anchors[0].anchor->next_report(path.now, 1, line));
  const std::string real(line.view());
  path.socket = {{0, real}}, path.run(1000), path.rows.clear();

  std::string forged = real;
  forged[forged.rfind(",9:") + 1] = '8';
  path.socket = {{0, "A,Zone_A,9,1,-60,1,5"}, {0, forged}, {0, std::string(1460, 'x')}, {0, real}};
  CHECK(path.refused() == 4);
  SUBCASE("after the anchor reboots") { path.reboot(path.anchors[0], 0); }
  SUBCASE("after the gateway reboots") { path.reboot_gateway(0); }
  for (int i = 0; i < 300; ++i) path.socket = {{0, real}}, path.run(10);
  CHECK(path.notices().empty());
}

TEST_CASE("an old confirmation cannot silence a later life's press") {
  const Settings settings = anchor_settings("A");
  Anchor anchor(settings, 222, {}, 0);
  anchor.on_advert(0, {9, kAlarm, 1}, -60, 9);
  Reply old{111, 5, 1, {}};
  old.confirmed.add({9, 0, 1});
  Line line;
  write(old, settings.key, line);
  anchor.on_reply(line.view());
  Anchor::Saved saved;
  anchor.take_unsaved(saved);
  CHECK(saved.size() == 1);
}

TEST_CASE("a stalled scan is restarted, and at last the board") {
  using Action = ScanWatch::Action;
  ScanWatch watch(0);
  CHECK(watch.check(0, false, 0) == Action::kRestartScan);
  CHECK(watch.check(1000, true, 9) == Action::kNone);
  CHECK(watch.check(5990, true, 9) == Action::kNone);
  CHECK(watch.check(6000, true, 9) == Action::kRestartScan);
  CHECK(watch.check(6010, true, 9) == Action::kNone);
  CHECK(watch.check(121000, true, 9) == Action::kReboot);
}

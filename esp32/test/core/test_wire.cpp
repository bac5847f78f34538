// The bytes in examples.txt, which tests/bridge/test_wire.py checks too, and seeded fuzzing of every parser.
#include <doctest/doctest.h>

#include <fstream>
#include <map>

#include "ward.h"

using namespace mibes;

namespace {

std::string example(const std::string& name) {
  std::ifstream file(EXAMPLES);
  for (std::string line; std::getline(file, line);) {
    if (line.rfind(name + " ", 0) == 0) return line.substr(name.size() + 1) + "\n";
  }
  FAIL("no example named ", name);
  return "";
}

template <typename Bytes>
std::string hex(const Bytes& bytes) {
  Line line;
  for (const uint8_t byte : bytes) line.hex(byte, 2);
  return std::string(line.view()) + "\n";
}

const Uuid kUuid = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

}  // namespace

TEST_CASE("the beacon keeps its zero bytes, and a neighbour's is refused") {
  const Payload payload = encode(kUuid, {256, kAlarm | kLowBattery, 0});
  CHECK(hex(payload) == example("beacon"));
  CHECK(decode(kUuid, payload.data(), 25)->tag == 256);
  CHECK(!decode(kUuid, payload.data(), 24));
  CHECK(!decode(Uuid{}, payload.data(), 25));
}

TEST_CASE("an anchor and a gateway write the examples") {
  const Settings settings = anchor_settings("A");
  CHECK(hex(settings.key) == example("anchor-key"));
  Anchor anchor(settings, 7000, {}, 0);
  const auto gateway = std::make_unique<Gateway>(kSiteKey);
  Line line, reply;
  const auto exchange = [&](Ms now, uint32_t adverts, const char* report, const char* answer) {
    REQUIRE(anchor.next_report(now, adverts, line));
    if (report) CHECK(std::string(line.view()) == example(report));
    CHECK(gateway->on_datagram(now, line.view(), 99, reply) == bool(answer));
    if (answer) CHECK(std::string(reply.view()) == example(answer));
    if (answer) anchor.on_reply(reply.view());
  };
  const auto serial = [&](Ms now) { return gateway->next_line(now, line) ? std::string(line.view()) : ""; };

  exchange(0, 0, "hello", "challenge");
  anchor.on_advert(900, {7, kAlarm, 3}, -60, 1);
  anchor.on_advert(960, {7, kAlarm, 3}, -65, 1);
  exchange(1000, 12, "report", nullptr);
  CHECK(serial(1000) == example("press-row"));
  gateway->on_serial_line(example("stored"));
  exchange(1050, 12, nullptr, "confirmation");
  gateway->update(1900);
  CHECK(serial(1900) == example("window-row"));
  CHECK(serial(1900) == example("gateway-heartbeat"));
  CHECK(serial(1900) == example("anchor-heartbeat"));
  CHECK(serial(9000) == "");
}

TEST_CASE("settings are read whole, and their secrets are not read back") {
  const std::string command = example("set");
  const View text = checked(command)->substr(6);
  const auto settings = parse_settings(text, Role::kAnchor);
  REQUIRE(settings);
  CHECK(std::string(settings->ssid.view()) == "Ward 3|é");
  CHECK(std::string(settings->password.view()) == "p=ss,w%rd");
  CHECK(settings->host == std::array<uint8_t, 4>{10, 0, 0, 2});
  CHECK(!parse_settings(text, Role::kTag));
  Line line;
  describe_settings(text, Role::kAnchor, line);
  CHECK(std::string(line.view()) == example("settings"));
}

TEST_CASE("mangled input, even with a good seal, never breaks a parser or a row") {
  std::mt19937 rng(1);
  const Settings settings = anchor_settings("A");
  const auto gateway = std::make_unique<Gateway>(kSiteKey);
  Anchor anchor(settings, 7000, {}, 0);
  Line line, reply;
  LineReader reader;
  const View symbols("0123456789,:|-=%*#\n\0\xff", 21);
  const std::string seeds[] = {example("report"), example("confirmation"), example("stored"), example("set")};
  gateway->on_datagram(0, example("hello"), 99, reply);
  size_t rows = 0;
  for (Ms now = 0; now < 200000; now += 10) {
    std::string text = seeds[rng() % 4];
    text.resize(text.rfind(",*"));
    if (const size_t at = text.find(",99,2,"); at != text.npos)
      text.replace(at + 4, 1, std::to_string(now + 2));
    for (uint32_t edits = 1 + rng() % 3; edits--;) {
      const size_t at = text.size() - rng() % (rng() % 2 ? 30 : 300) % (text.size() + 1);
      text.replace(at, rng() % 3, rng() % 64 ? rng() % 3 : rng() % 2000, symbols[rng() % symbols.size()]);
    }
    if (const auto parsed = parse_settings(text, Role::kAnchor)) REQUIRE(valid_name(parsed->name.view()));
    describe_settings(text, Role::kAnchor, line);
    decode(kUuid, reinterpret_cast<const uint8_t*>(text.data()), text.size());
    sign(line.clear() << text, settings.key);
    gateway->on_datagram(now, line.view(), 99, reply);
    anchor.on_reply(line.view());
    add_checksum(line.clear() << text);
    for (const char symbol : line.view()) {
      if (reader.feed(symbol)) gateway->on_serial_line(reader.line());
    }
    for (gateway->update(now); gateway->next_line(now, line); ++rows) {
      REQUIRE(checked(line.view()));
      REQUIRE((line.view()[0] == '#' || std::count(line.view().begin(), line.view().end(), ',') == 10));
    }
  }
  CHECK(rows > 500);
}

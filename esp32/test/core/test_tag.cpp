#include <doctest/doctest.h>

#include "tag.h"

using namespace mibes;

namespace {

struct Hand {
  Tag tag{7, 0};
  Ms now = 0;

  void button(bool pressed, Ms length_ms) {
    for (Ms done = 0; done < length_ms; done += 5) tag.update(now += 5, pressed);
  }
  void hold() { button(true, 2100), button(false, 2000); }
  void taps(int count) {
    while (count--) button(true, 150), button(false, 150);
    button(false, 1100);
  }
  bool alarm() const { return tag.beacon().flags & kAlarm; }
  int seq() const { return tag.beacon().seq; }
};

}  // namespace

TEST_CASE_FIXTURE(Hand, "a hold takes two seconds, straight after boot and across the wrap of millis") {
  SUBCASE("boot") { now = 0; }
  SUBCASE("wrap") { now = 0xffffffff - 1000; }
  button(true, 1990);
  CHECK(!alarm());
  CHECK(tag.led(now));
  CHECK(tag.advert_interval_ms() == 250);
  button(true, 20);
  CHECK(alarm());
  CHECK(tag.advert_interval_ms() == 100);
}

TEST_CASE_FIXTURE(Hand, "shorter presses do not add up") {
  for (int i = 0; i < 5; ++i) button(true, 1900), button(false, 100);
  CHECK(!alarm());
}

TEST_CASE_FIXTURE(Hand, "a 2.5 s hold with 20 ms bounces is one alarm") {
  for (int i = 0; i < 10; ++i) button(true, 230), button(false, 20);
  button(true, 20), button(false, 3000);
  CHECK(alarm());
  CHECK(seq() == 1);
}

TEST_CASE_FIXTURE(Hand, "every hold adds one to seq, in alarm and past 255") {
  tag = Tag(7, 253);
  for (const int expected : {254, 255, 0, 1}) {
    button(true, 2100), button(false, 100);
    CHECK(seq() == expected);
    CHECK(alarm());
  }
}

TEST_CASE_FIXTURE(Hand, "the alarm lasts through a brown-out, until five quick presses") {
  hold();
  tag = Tag(7, tag.state());
  button(false, 600000);
  CHECK(alarm());
  taps(5);
  CHECK(!alarm());
  CHECK(seq() == 1);
}

TEST_CASE_FIXTURE(Hand, "nothing else resets it") {
  SUBCASE("four presses") { hold(), taps(4); }
  SUBCASE("panic") { hold(), taps(12); }
  SUBCASE("trembling in the cool-down") { button(true, 2100), button(false, 100), taps(5); }
  SUBCASE("trembling that outlasts it") { button(true, 2100), button(false, 100), taps(9); }
  CHECK(alarm());
}

TEST_CASE_FIXTURE(Hand, "lying on the button is one alarm, and then a stuck flag") {
  button(true, 600000);
  CHECK(seq() == 1);
  CHECK(tag.beacon().flags == (kAlarm | kStuck));
  button(false, 100);
  CHECK(tag.beacon().flags == kAlarm);
}

TEST_CASE_FIXTURE(Hand, "the low-battery flag does not flicker") {
  for (const auto& [level_mv, low] :
       {std::pair{3600u, false}, {3490u, true}, {3520u, true}, {3700u, false}}) {
    tag.battery(level_mv, 3500);
    CHECK(bool(tag.beacon().flags & kLowBattery) == low);
  }
}

// What the three programs share: stored settings, and a serial port that never blocks.
#pragma once

#include <Arduino.h>
#include <Preferences.h>

#include "settings.h"

class Board {
 public:
  Preferences flash;
  std::optional<mibes::Settings> settings;  // empty until `mibes device configure` has run

  void begin(mibes::Role role) {
    role_ = role;
    Serial.setRxBufferSize(2048);
    Serial.begin(115200);
    flash.begin("mibes", false);
    load();
    settings = mibes::parse_settings(stored(), role);
    enableLoopWDT();  // reboots if loop() stops returning
  }

  // Answers configuration commands, and hands every other line to `on_line`.
  template <typename OnLine>
  void read_serial(OnLine on_line) {
    for (int left = Serial.available(); left > 0; --left) {
      if (!reader_.feed(static_cast<char>(Serial.read()))) continue;
      mibes::View command = mibes::checked(reader_.line()).value_or("");
      if (command == "#MGET") {
        asked_ = true;
      } else if (mibes::take_prefix(command, "#MSET,")) {
        save(command);
      } else {
        on_line(reader_.line());
      }
    }
  }

  // Writes what fits. `next_line` is asked for a line only when the last one has gone.
  template <typename NextLine>
  void write_serial(NextLine next_line) {
    while (Serial.availableForWrite() > 0) {
      if (sent_ == line_.size()) {
        sent_ = 0;
        line_.clear();
        if (asked_) {
          mibes::describe_settings(stored(), role_, line_);
          asked_ = false;
        } else if (!next_line(line_)) {
          line_.clear();
          return;
        }
      }
      const size_t room = std::min(line_.size() - sent_, static_cast<size_t>(Serial.availableForWrite()));
      const size_t written = Serial.write(reinterpret_cast<const uint8_t*>(line_.c_str()) + sent_, room);
      if (!written) return;
      sent_ += written;
    }
  }

  // For a program with nothing of its own to read or write.
  void answer_serial() {
    read_serial([](mibes::View) {});
    write_serial([](mibes::Line&) { return false; });
  }

 private:
  mibes::View stored() const { return {text_, size_}; }
  void load() { size_ = flash.getBytes("settings", text_, sizeof text_); }

  void save(mibes::View text) {
    if (text.size() > sizeof text_ || !mibes::parse_settings(text, role_)) return;
    flash.putBytes("settings", text.data(), text.size());
    ESP.restart();
  }

  mibes::Role role_ = mibes::Role::kTag;
  char text_[640] = {};
  size_t size_ = 0, sent_ = 0;
  mibes::LineReader reader_;
  mibes::Line line_;
  bool asked_ = false;
};
